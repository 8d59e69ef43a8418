summary: A planar biped kicks a ball at a mark on a wall
extends: walker_hurdles
task: {arena: goal_wall, seconds: 6.25}
tuned:
  hierarchy: {algo: {persistence_steps: 1_200_000, target_entropy: 0}}
