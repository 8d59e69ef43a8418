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
    steps: 3_000_000
    worlds: 256
    algo: {horizon: 64}
