summary: Follow a motion clip with a Unitree G1. The upper body plays it, and a policy keeps the legs to it, and balanced
class: simreal.tasks.tracking.track:Track
task:
  model: simreal:g1.xml
  clip: simreal:g1_exercise.csv
  dt: 0.02
  training_seconds: 4
  training_timestep: 0.01
  training_dry_friction: false
  sensors: [joint_pos, joint_vel, gyro, orientation]
  observation:
    - clip_balance
    - {term: joint_pos_error, elements: &legs ["*_hip_*", "*_knee_*", "*_ankle_*"]}
    - {term: joint_vel_error, elements: *legs}
    - {term: last_action, history: 2}
    - clip_orientation
    - {term: clip_joint_pos, elements: *legs}
    - clip_preview
  action_scale: 0.8
  action_filter_hz: 14
  max_speed: {"*": 15}
  held: ["waist_*", "*_shoulder_*", "*_elbow_joint", "*_wrist_*"]
  feet: {left_foot: 0.0, right_foot: 0.5}
  legs_collide: true
  shove_speed: 0.7
  shove_fall_rate: 0.5
  shove_seconds: 2
  reward:
    joints: 1.5
    lift: 1.5
    stride: 1.0
    velocity: 3.0
    spin: 0.5
    height: 1.0
    tilt: 1.5
    heading: 1.5
    torque: -2e-5
    action_change: -0.05
    limits: -10.0
    fidget: -0.03
  ramp_seconds: 60
  ramped: [torque, action_change, fidget]
randomization: g1
twin:
  latency: 0.012
  ticks: {"*": 0.0003835}  # 14 bits a turn
  velocity_window: 0.005
  collide_all: true
tuned:
  ppo:
    steps: 12_000_000
    worlds: 256
    on_gpu: {steps: 96_000_000, worlds: 2048}
    algo: {horizon: 20, epochs: 4, minibatches: 4, clip: 0.3, gamma: 0.985, lam: 0.9, lr: 4.5e-4, critic_lr: 1.5e-3, final_share: 0.05, hidden: [128, 128], critic_hidden: [256, 128], initial_std: 0.16, advantage_clip: 4, entropy_weight: 0.002, smoothness: 0.04, estimates: 3, imitation: 10, mixed_precision: true}
