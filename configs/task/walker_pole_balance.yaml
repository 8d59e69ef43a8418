summary: A planar biped balances a pole on its torso
extends: walker_hurdles
task:
  arena: pole_balance
  observation: [joint_pos, joint_vel, height, pitch, x_rate, height_rate, pitch_rate, left_foot.x, left_foot.z, right_foot.x, right_foot.z, last_action, arena]
tuned:
  hierarchy: {algo: {atoms: 1, interval: 1, n_step: 3, gamma: 0.99, persistence: 0, temperature: 0.1, temperature_lr: 3e-3}}
  sac: {algo: {temperature: 0.1}}
