summary: Proximal policy optimization, with a privileged critic
class: simreal.learners.ppo:PPO
