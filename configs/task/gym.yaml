summary: Any Gymnasium environment, as task=gym task.id=ID
class: simreal.tasks.foreign:GymEnvironment
tuned:
  ppo:
    steps: 200_000
    worlds: 16
    algo: {horizon: 128, epochs: 8, gamma: 0.98}
