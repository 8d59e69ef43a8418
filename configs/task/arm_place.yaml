extends: arm_lift
summary: Pick a cube or a cylinder off the table with an SO-101, and put it down at a commanded point
class: simreal.tasks.manipulation.place:Place
task:
  seconds: 10
  training_seconds: 8
  observation: [joint_pos, lead, travel, hand_pose, object_from_hand, object_yaw, command, command_from_hand, command_from_object]
  reward: {lift: 0.5, carry: 2.0, placed: 1.0}
tuned:
  ppo:
    steps: 900_000
