summary: A planar biped ducks under bars
extends: walker_hurdles
task: {arena: limbo}
tuned:
  hierarchy: {steps: 1_500_000}
