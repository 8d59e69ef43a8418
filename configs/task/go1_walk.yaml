summary: Trot a Unitree Go1 at a commanded velocity, by target angles at 50 Hz
class: simreal.tasks.walk:Walk
task:
  model: simreal:go1.xml
  dt: 0.02
  seconds: 10
  training_timestep: 0.01
  sensors: [joint_pos, joint_vel, gyro, orientation]
  observation: [joint_pos, joint_vel, gyro, gravity, command, last_action, fading_clock]
  history: 2
  clock_hz: 2.5
  mirror: {swap: {FR: FL, RR: RL}, negate: ["*_hip_joint"]}
  action_scale: 1.0
  action_filter_hz: 14
  max_speed: {"*": 30, "*_calf_joint": 20}
  feet: {FR_foot: 0.0, FL_foot: 0.5, RR_foot: 0.5, RL_foot: 0.0}
  swing_height: 0.07
  body_height: 0.285
  fall_degrees: 45
  max_command: [1.0, 0.5, 1.0]
  standing_share: 0.15
  command_change_seconds: 4
  shove_speed: 3.0
  reward:
    velocity: 16.0
    yaw_rate: 3.5
    gait: 10.0
    tilt: -5.0
    height: -40.0
    bounce: -0.5
    wobble: -0.03
    slip: -0.2
    pose: -0.2
    torque: -5e-4
    action_change: -0.03
    power: -0.007
    fidget: -0.08
    landing: -0.3
    crowding: -2.0
  ramp_seconds: 30
  ramped: [slip, torque, action_change, power, fidget, landing]
randomization: go1
twin:
  latency: 0.012
  ticks: {"*": 0.0003835}  # 14 bits a turn
  velocity_window: 0.005
  collide_all: true
tuned:
  ppo:
    steps: 3_000_000
    worlds: 512
    on_gpu: {steps: 24_000_000, worlds: 4096}
    algo: {horizon: 10, epochs: 4, minibatches: 4, clip: 0.3, gamma: 0.97, lam: 0.75, lr: 9e-4, critic_lr: 2e-3, final_share: 0.1, hidden: [128, 128], initial_std: 0.15, estimates: 3, imitation: 2, advantage_clip: 5, entropy_weight: 0.004, smoothness: 0.04, symmetric: true, mixed_precision: true}
  teacher:
    steps: 2_000_000
    algo: {horizon: 12, epochs: 4, minibatches: 4, clip: 0.2, gamma: 0.93, lam: 0.9, final_share: 0.15, lr: 7e-4, critic_lr: 1.5e-3}
  distill:
    steps: 600_000
    worlds: 256
    algo: {lr: 2e-3, hidden: [128, 128], recurrent_size: 64, initial_std: 0.1}
