summary: A planar biped ducks under bars
extends: walker_hurdles
task: {arena: limbo}
