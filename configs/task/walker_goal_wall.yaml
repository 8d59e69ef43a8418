summary: A planar biped kicks a ball at a mark on a wall
extends: walker_hurdles
task:
  arena: goal_wall
  seconds: 6.25
  external: [x, pitch, x_rate, height_rate, pitch_rate, left_foot, right_foot]
  observation: [joint_pos, joint_vel, height, pitch, x_rate, height_rate, pitch_rate, left_foot.x, left_foot.z, right_foot.x, right_foot.z, last_action, arena, x, {term: arena.x, clip: [-0.5, 1.5]}]
tuned:
  hierarchy: {algo: {value_range: [-1.2, 1.2], persistence_steps: 1_200_000, target_entropy: 0}}
