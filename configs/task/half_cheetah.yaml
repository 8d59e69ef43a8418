summary: Gymnasium's HalfCheetah-v5, batched
class: simreal.tasks.gymnasium_v5:Runner
task:
  model: gymnasium:half_cheetah.xml
  dt: 0.05
  seconds: 50
  sensors: []
  observation: [observation]
  reward: {forward: 1.0, control: -0.1}
tuned:
  ppo:
    steps: 3_000_000
    worlds: 256
    algo: {horizon: 16, clip: 0.3, gamma: 0.97, lam: 0.85, lr: 1.2e-3, critic_lr: 3e-3, initial_std: 0.45, hidden: [128, 128]}
  a2c:
    steps: 4_000_000
    worlds: 256
    algo: {horizon: 16, minibatches: 8, gamma: 0.97, lam: 0.9, value_target: gae, optimizer: adam, lr: 2e-4, critic_lr: 2e-3, final_share: 0.3, entropy_weight: 0, hidden: [128, 128]}
  sac:
    steps: 1_000_000
    algo: {horizon: 8, steps_per_update: 14, warmup_steps: 10_000, replay_size: 300_000, gamma: 0.97, n_step: 1, final_share: 0.25, tau: 0.05, actor_every: 2, temperature: 0.3, target_entropy: -0.5, hidden: [128, 128], critic_hidden: [256, 256], critic_layer_norm: false}
