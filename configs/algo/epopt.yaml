summary: PPO that learns from its worst episodes (EPOpt)
class: simreal.learners.ppo:PPO
preset_of: ppo
algo: {epopt: 0.5}
