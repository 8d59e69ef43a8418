summary: A planar biped kicks a ball at a mark on a wall
extends: walker_hurdles
task: {arena: goal_wall, seconds: 6.25}
