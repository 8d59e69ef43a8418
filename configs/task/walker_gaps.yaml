summary: A planar biped leaps gaps
extends: walker_hurdles
task: {arena: gaps}
