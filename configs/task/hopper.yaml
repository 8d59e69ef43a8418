summary: Gymnasium's Hopper-v5, batched
class: simreal.tasks.gymnasium_v5:Hopper
task:
  model: gymnasium:hopper.xml
  dt: 0.008
  seconds: 8
  sensors: []
  observation: [observation]
  reward: {forward: 1.0, control: -0.001, healthy: 1.0}
tuned:
  ppo:
    steps: 1_500_000
    worlds: 64
    algo: {horizon: 64, gamma: 0.995, initial_std: 0.7, lr: 2e-3}
