summary: A planar biped jumps hurdles and ducks under bars, by turns
extends: walker_hurdles
task: {arena: hurdles_limbo}
tuned:
  hierarchy: {steps: 1_500_000}
