summary: Swing up and balance a rotary pendulum (Quanser Qube), in volts at 100 Hz
class: simreal.tasks.swing_up:SwingUp
task:
  model: simreal:furuta.xml
  dt: 0.01
  seconds: 6
  observation: [joint_pos.arm, angle.pendulum, joint_vel, last_action]
  pendulum: pendulum
  carrier: arm
  carrier_limit: 2.007  # 115 degrees
  reward: {height: 0.2, energy: 0.2, balance: 1.0, off_centre: -0.2, effort: -0.03, action_change: -0.05}
randomization: furuta
twin:
  seconds: 6
  latency: 0.008
  ticks: {"*": 0.003068}  # 2048 a turn
  velocity_window: 0.01
  goal: {upright: pendulum, inside: {arm: 2.007}}
tuned:
  ppo:
    steps: 1_500_000
    worlds: 512
    algo: {horizon: 32, gamma: 0.985, lr: 3e-3}
