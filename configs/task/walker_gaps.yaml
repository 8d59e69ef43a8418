summary: A planar biped leaps gaps
extends: walker_hurdles
task: {arena: gaps}
tuned:
  hierarchy: {algo: {persistence_steps: 1_200_000, target_entropy: 0}}
