summary: A Unitree Go2 ducks under a bar, crosses a step and turns to a goal
class: simreal.tasks.course:Course
task:
  model: simreal:go2.xml
  dt: 0.02
  seconds: 10
  training_timestep: 0.01
  sensors: [joint_pos, joint_vel, gyro, orientation]
  observation: [joint_pos, joint_vel, gyro, gravity.x, gravity.y, velocity, height, last_action, filtered_target, clock, position, heading, to_goal]
  clock_hz: 2.5
  mirror: {swap: {FR: FL, RR: RL}, negate: ["*_hip_joint"]}
  action_scale: {"*_hip_joint": 0.6, "*_thigh_joint": 1.0, "*_calf_joint": 1.0}
  action_filter_hz: 12
  max_speed: {"*": 25, "*_calf_joint": 15}
  feet: [FR_foot, FL_foot, RR_foot, RL_foot]
  shins: ["*_calf"]
  back: [trunk, head, "*_hip"]
  bar_height: 0.31  # the trunk's top is at 0.34 m as it walks
  step_height: 0.05
  reward: {point: 1.0, stay: 0.005, fall: -1.0}
randomization: go2_odometry
twin:
  latency: 0.012
  ticks: {"*": 0.0003835}  # 14 bits a turn
  velocity_window: 0.005
  collide_all: true
algo: hierarchy
tuned:
  hierarchy:
    steps: 4_000_000
    worlds: 256
    algo: {skills: "simreal:go2_skills.pt", interval: 10, horizon: 20, atoms: 51, value_range: [-1.2, 3.5], n_step: 11, batch_size: 256, steps_per_update: 80, lr: 1e-3, critic_hidden: [256, 128], mirror: true, bold_steps: 2_000_000, novelty: {position.x: 5e-4}, persistence: 0.9, persistence_steps: 2_000_000, target_entropy: -0.3, final_share: 0.1, replay_size: 800_000, warmup_steps: 100_000}
  sac:
    steps: 5_000_000
    worlds: 256
    algo: {horizon: 20, atoms: 51, value_range: [-1.2, 3.5], gamma: 0.995, steps_per_update: 256, temperature: 0.01, hidden: [128, 128], warmup_steps: 100_000}
  ppo:
    steps: 5_000_000
    worlds: 256
    algo: {gamma: 0.995, hidden: [128, 128]}
