summary: A planar biped jumps hurdles
class: simreal.tasks.arena:InArena
task:
  model: simreal:walker.xml
  arena: hurdles
  dt: 0.025
  seconds: 25
  encoders: [right_hip, right_knee, right_ankle, left_hip, left_knee, left_ankle]
  external: [pitch, x_rate, height_rate, pitch_rate, left_foot, right_foot]
  observation: [joint_pos, joint_vel, height, pitch, x_rate, height_rate, pitch_rate, left_foot.x, left_foot.z, right_foot.x, right_foot.z, last_action, arena, {term: arena.distance, clip: [0, 2]}]
  reward: {point: 1.0, fall: -1.0}
twin:
  latency: 0.004
  velocity_window: 0.003
  ticks: {"*": 0.0003835}
algo: hierarchy
tuned:
  hierarchy:
    steps: 1_000_000
    worlds: 256
    algo: {atoms: 51, value_range: [-1.3, 4.5], n_step: 6, batch_size: 512, steps_per_update: 48, lr: 1e-3, hidden: [128, 128], critic_hidden: [256, 128, 128], replay_size: 800_000}
  sac:
    steps: 2_000_000
    worlds: 128
    checkpoint_seconds: 60
    algo: {horizon: 10, steps_per_update: 48, warmup_steps: 30_000, lr: 2e-3, final_share: 0.05, tau: 0.04, actor_every: 2, temperature: 0.01, hidden: [128, 128]}
