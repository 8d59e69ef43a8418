summary: A planar biped goes up and down a flight of stairs
extends: walker_hurdles
task: {arena: stairs}
