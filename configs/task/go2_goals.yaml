summary: A Unitree Go2 holds goals for its height, tilt, velocity and turning, to learn skills
class: simreal.tasks.gait_goals:GaitGoals
task:
  model: simreal:go2.xml
  dt: 0.02
  seconds: 10
  training_timestep: 0.01
  sensors: [joint_pos, joint_vel, gyro, orientation]
  observation: [joint_pos, joint_vel, gyro, gravity.x, gravity.y, velocity, height, last_action, filtered_target, clock]
  clock_hz: 2.5
  mirror: {swap: {FR: FL, RR: RL}, negate: ["*_hip_joint"]}
  action_scale: {"*_hip_joint": 0.6, "*_thigh_joint": 1.0, "*_calf_joint": 1.0}
  action_filter_hz: 12
  max_speed: {"*": 25, "*_calf_joint": 15}
  feet: {FR_foot: 0.0, FL_foot: 0.5, RR_foot: 0.5, RL_foot: 0.0}
  swing_height: 0.09
  body_height: 0.285
  fall_height: 0.13
  fall_degrees: 45
  standing_share: 0.12
  shove_speed: 1.5
  goals:
    tolerance: 0.2
    steps: 75
    hold: 20  # one stride
    groups:
      height: [{feature: height, range: [0.19, 0.36]}]
      tilt: [{feature: gravity.x, range: [-0.3, 0.3]}, {feature: gravity.y, range: [-0.3, 0.3]}]
      velocity: [{feature: velocity.x, range: [-1, 1]}, {feature: velocity.y, range: [-0.5, 0.5]}]
      turn: [{feature: gyro.z, range: [-1.5, 1.5]}]
  reward:
    velocity: 14.0
    yaw_rate: 4.0
    tilt: 4.0
    height: 5.0
    gait: 12.0
    bounce: -0.5
    wobble: -0.03
    slip: -0.2
    pose: -0.1
    torque: -5e-4
    action_change: -1.5
    power: -0.005
    fidget: -0.2
    landing: -0.3
    crowding: -2.0
    limits: -20.0
    fall: -100.0
  ramp_seconds: 50
randomization: go2_odometry
twin:
  latency: 0.012
  ticks: {"*": 0.0003835}  # 14 bits a turn
  velocity_window: 0.005
  collide_all: true
algo: skills
tuned:
  pretrained: {algo: {skills: "simreal:go2_skills.pt"}}
  skills:
    steps: 5_000_000
    worlds: 256
    algo: {horizon: 16, imitation: 0.2, gamma: 0.95, reward_scale: 0.005, atoms: 101, value_range: [-0.6, 4], temperature: 0.001, target_entropy: -1.5, rest_share: 0, hindsight_share: 0, mirror: true, curriculum: {grow_at: 0, weight_per_group: 1, goals: uniform}}
