summary: A planar biped jumps hurdles and ducks under bars, by turns
extends: walker_hurdles
task: {arena: hurdles_limbo}
