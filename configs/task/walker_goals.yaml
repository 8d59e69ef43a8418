summary: A planar biped reaches goals for its height, position, pitch and feet, to learn skills
class: simreal.tasks.goals:Goals
task:
  model: simreal:walker.xml
  dt: 0.025
  seconds: 20
  encoders: [right_hip, right_knee, right_ankle, left_hip, left_knee, left_ankle]
  external: [x, height, pitch, x_rate, height_rate, pitch_rate, left_foot, right_foot]
  observation: [joint_pos, joint_vel, height, pitch, x_rate, height_rate, pitch_rate, left_foot.x, left_foot.z, right_foot.x, right_foot.z, last_action]
  goals:
    groups:
      height: [{feature: height, range: [0.95, 1.5]}]
      x: [{feature: x, range: [-3, 3], relative: true}]
      pitch: [{feature: pitch, range: [-1.3, 1.3]}]
      left_foot: [{feature: left_foot.x, range: [-0.72, 0.99]}, {feature: left_foot.z, range: [-1.3, 0]}]
      right_foot: [{feature: right_foot.x, range: [-0.72, 0.99]}, {feature: right_foot.z, range: [-1.3, 0]}]
  standing: {height: [0.9, 100], pitch: [-1.4, 1.4]}
  mirror:
    swap: {left: right}
    signs: {x: [1], height: [1], pitch: [1], x_rate: [1], height_rate: [1], pitch_rate: [1], left_foot: [1, -1, 1], right_foot: [1, -1, 1]}
  progress_weights: {x: 4}
  reward: {progress: 1.0, reached: 0.3, effort: -0.001, action_change: -0.003, fall: -2.2}
randomization: walker
twin:
  latency: 0.004
  velocity_window: 0.003
  ticks: {"*": 0.0003835}
algo: skills
tuned:
  skills:
    steps: 7_500_000
    worlds: 256
    algo: {horizon: 16, steps_per_update: 40, batch_size: 512, replay_size: 700_000, lr: 8e-4, hidden: [256, 256], critic_hidden: [256, 256, 256], mirror: true, hindsight_share: 0.25, curriculum: {grow_at: 0.2, weight_per_group: 0.6}}
