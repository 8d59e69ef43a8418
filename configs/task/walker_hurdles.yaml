summary: A planar biped jumps hurdles
class: simreal.tasks.arena:InArena
task:
  model: simreal:walker.xml
  arena: hurdles
  dt: 0.025
  seconds: 25
  encoders: [right_hip, right_knee, right_ankle, left_hip, left_knee, left_ankle]
  external: [pitch, x_rate, height_rate, pitch_rate, left_foot, right_foot]
  observation: [joint_pos, joint_vel, height, pitch, x_rate, height_rate, pitch_rate, left_foot.x, left_foot.z, right_foot.x, right_foot.z, last_action, arena]
  reward: {point: 1.0, fall: -1.0}
twin:
  latency: 0.004
  velocity_window: 0.003
  ticks: {"*": 0.0003835}
algo: hierarchy
tuned:
  sac:
    steps: 2_000_000
    worlds: 128
    checkpoint_seconds: 60
    algo: {horizon: 10, steps_per_update: 48, warmup_steps: 30_000, lr: 2e-3, final_share: 0.05, tau: 0.04, actor_every: 2, temperature: 0.01, hidden: [128, 128]}
