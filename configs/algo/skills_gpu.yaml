summary: Skills with larger networks and batches, for a GPU
class: simreal.learning.algorithms.skills:Skills
preset_of: skills
training: {device: cuda, worlds: 1024, steps: 15_000_000, checkpoint_seconds: 600}
algo:
  hidden: [256, 256, 256]
  critic_hidden: [512, 512, 512]
  horizon: 16
  batch_size: 2048
  replay_size: 2_000_000
  warmup_steps: 30_000
  steps_per_update: 96
  lr: 6e-4
  reachability: {hidden: [256, 256, 256], replay_size: 1_000_000, batch_size: 2048, steps_per_update: 1024}
