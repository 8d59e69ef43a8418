summary: A planar biped balances a pole on its torso
extends: walker_hurdles
task: {arena: pole_balance}
tuned:
  hierarchy: {algo: {interval: 1, n_step: 3, gamma: 0.99, persistence: 0, temperature: 0.1, temperature_lr: 3e-3}}
  sac: {algo: {temperature: 0.1}}
