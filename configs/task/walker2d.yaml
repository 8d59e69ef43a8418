summary: Gymnasium's Walker2d-v5, batched
class: simreal.tasks.gymnasium_v5:Walker2d
task:
  model: gymnasium:walker2d_v5.xml
  dt: 0.008
  seconds: 8
  sensors: []
  observation: [observation]
  reward: {forward: 1.0, control: -0.001, healthy: 1.0}
tuned:
  ppo:
    steps: 3_000_000
    worlds: 256
    algo: {horizon: 64, hidden: [128, 128]}
