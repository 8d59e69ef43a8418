summary: A Unitree Go1 reaches goals for its base's pose and velocity, to learn skills
class: simreal.tasks.goals:Goals
task:
  model: simreal:go1_tracked.xml
  dt: 0.02
  seconds: 10
  sensors: [joint_pos, joint_vel, gyro]
  external: [position, up, velocity]
  observation: [joint_pos, joint_vel, gyro, position.z, up, velocity, last_action]
  action_scale: 0.8
  goals:
    steps: 50
    groups:
      height: [{feature: position.z, range: [0.18, 0.36]}]
      tilt: [{feature: up.x, range: [-0.35, 0.35]}, {feature: up.y, range: [-0.35, 0.35]}]
      velocity: [{feature: velocity.x, range: [-1, 1]}, {feature: velocity.y, range: [-0.5, 0.5]}]
      turn: [{feature: gyro.z, range: [-1.5, 1.5]}]
  standing: {position.z: [0.14, 1], up.z: [0.6, 2]}
  reward: {progress: 1.0, reached: 0.3, effort: -0.0003, fall: -1.0}
randomization: go1_tracked
twin:
  latency: 0.012
  ticks: {"*": 0.0003835}  # 14 bits a turn
  velocity_window: 0.005
  collide_all: true
algo: skills
tuned:
  skills:
    steps: 1_700_000
    algo: {reachability: {calibration_share: 0.4, replay_size: 800_000, steps_per_update: 200, batch_size: 512, n_step: 16}}
