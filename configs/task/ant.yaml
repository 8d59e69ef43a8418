summary: Gymnasium's Ant-v5, batched
class: simreal.tasks.gymnasium_v5:Ant
task:
  model: gymnasium:ant.xml
  dt: 0.05
  seconds: 50
  sensors: []
  observation: [observation]
  reward: {forward: 1.0, control: -0.5, healthy: 1.0, contact: -5e-4}
tuned:
  ppo:
    steps: 3_000_000
    worlds: 256
    algo: {gamma: 0.98, lr: 5e-4, hidden: [128, 128], initial_std: 0.3}
