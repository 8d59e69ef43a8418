summary: Pick a cube or a cylinder off the table with an SO-101, given its pose by a tracker, and hold it up
class: simreal.tasks.manipulation.lift:Lift
task:
  model: simreal:so101.xml
  dt: 0.04
  seconds: 7
  training_seconds: 5.2
  training_timestep: 0.01
  sensors: [joint_pos]  # the servo's own speed reading is coarse and late
  encoders: [shoulder_pan, shoulder_lift, elbow_flex, wrist_flex, wrist_roll, gripper]
  external: [object_pos, object_orientation]
  observation: [joint_pos, lead, travel, hand_pose, object_from_hand, object_yaw]
  action_mode: delta
  action_scale: {"*": 0.05, gripper: 0.08}  # rad in one step
  max_effort: {gripper: 0.29}  # Nm: 13 % of the stall torque on the kit's 5 V
  output_limits: {gripper: [-0.1, 0.65], wrist_flex: [-1.65, 1.65]}
  gripper: gripper
  home: {shoulder_lift: -0.25, elbow_flex: 0.0, wrist_flex: 1.55, wrist_roll: -1.57, gripper: 0.65}
  area: [[0.16, 0.28], [-0.1, 0.1]]
  reward: {near: 1.0, grasp: 1.0, lift: 2.0, table: -2.0, collision: -1.0, drop: -5.0, shove: -0.2, motion: -0.05, action_change: -0.1}
  ramp_seconds: 40
randomization: so101_objects
twin:
  latency: 0.005
  ticks: {"*": 0.001534}  # 4096 a turn
  sizes: ["object_*"]
  tracker: {}
tuned:
  ppo:
    steps: 600_000
    worlds: 128
    algo: {horizon: 12, minibatches: 4, epochs: 4, gamma: 0.95, lam: 0.85, lr: 2e-3, final_share: 0.03, hidden: [128, 128], initial_std: 0.12, clip: 0.3, imitation: 20}
