summary: A planar biped balances a pole on its torso
extends: walker_hurdles
task: {arena: pole_balance}
tuned:
  hierarchy: {algo: {interval: 1}}
