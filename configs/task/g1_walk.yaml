summary: Walk a Unitree G1 at a commanded velocity, by its legs' target angles at 50 Hz
class: simreal.tasks.walk:Walk
task:
  model: simreal:g1.xml
  dt: 0.02
  seconds: 10
  training_timestep: 0.01
  training_dry_friction: false
  sensors: [joint_pos, joint_vel, gyro, orientation]
  observation:
    - {term: joint_pos, elements: &legs ["*_hip_*", "*_knee_*", "*_ankle_*"]}
    - {term: joint_vel, elements: *legs}
    - gyro
    - gravity
    - command
    - last_action
    - fading_clock
  history: 2
  clock_hz: 1.8
  wake_degrees: 5
  mirror: {swap: {left: right}, negate: ["*_roll_joint", "*_yaw_joint"]}
  action_scale: 0.8
  action_filter_hz: 8
  max_speed: {"*": 20}
  held: ["waist_*", "*_shoulder_*", "*_elbow_joint", "*_wrist_*"]
  feet: {left_foot: 0.0, right_foot: 0.5}
  legs_collide: true
  swing_height: 0.06
  body_height: 0.75
  fall_height: 0.55  # on its knees
  fall_degrees: 45
  fall_overrun: 0.05
  least_foot_gap: 0.75
  pose_weights: {"*": 0, "*_hip_roll_joint": 1, "*_hip_yaw_joint": 5, "*_hip_pitch_joint": 0.1, "waist_*": 2}
  max_command: [0.8, 0.4, 0.8]
  standing_share: 0.2
  command_change_seconds: 5
  sway_seconds: 0.18
  shove_speed: 1.4
  shove_fall_rate: 0.4
  shove_sideways: 0.7
  reward:
    velocity: 14.0
    yaw_rate: 7.0
    gait: 7.0
    tilt: -25.0
    height: -100.0
    bounce: -0.5
    wobble: -0.1
    slip: -0.3
    pose: -3.0
    torque: -3e-5
    action_change: -0.05
    action: -0.4
    power: -0.002
    fidget: -0.1
    landing: -0.3
    crowding: -8.0
    limits: -10.0
    foot_tilt: -4.0
  ramp_seconds: 60
  ramped: [slip, torque, action_change, power, fidget, landing]
randomization: g1
twin:
  latency: 0.012
  ticks: {"*": 0.0003835}  # 14 bits a turn
  velocity_window: 0.005
  collide_all: true
tuned:
  ppo:
    steps: 10_000_000
    worlds: 256
    on_gpu: {steps: 80_000_000, worlds: 2048}
    algo: {horizon: 16, epochs: 4, minibatches: 4, clip: 0.3, gamma: 0.975, lam: 0.85, lr: 6.0e-4, critic_lr: 2e-3, final_share: 0.05, hidden: [128, 128], initial_std: 0.16, advantage_clip: 4, entropy_weight: 0.002, smoothness: 0.35, symmetric: true, estimates: 3, imitation: 40, mixed_precision: true}
