extends: go1_walk
summary: Trot a Unitree Go1, blind, over bumps, slopes and steps
task:
  seconds: 12
  training_seconds: 6
  history: 1
  clock_hz: 2.0
  max_speed: {"*_calf_joint": 16}  # a knee overshoots its target's speed
  swing_height: 0.13
  free_lift: true
  body_height: 0.33
  command_seconds: 6
  command_change_seconds: 8
  shove_speed: 0
  standing_share: 0.25  # of the episodes that roam
  terrain: {bumps: 0.05, slope: 15, steps: 0.1}
  shins: ["*_calf"]
  reward: {velocity: 9.0, yaw_rate: 3.0, tilt: -1.0, height: -30.0, bounce: -0.3, pose: -0.1, torque: -3e-4, power: -0.003, landing: -0.15, limits: -30.0}
tuned:
  ppo:
    steps: 2_500_000
    worlds: 256
    on_gpu: {steps: 20_000_000, worlds: 2048}
    algo: {horizon: 20, lam: 0.88, lr: 8e-4, advantage_clip: 2}
