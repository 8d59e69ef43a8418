summary: A planar biped leaps gaps
extends: walker_hurdles
task:
  arena: gaps
  observation: [joint_pos, joint_vel, height, pitch, x_rate, height_rate, pitch_rate, left_foot.x, left_foot.z, right_foot.x, right_foot.z, last_action, arena, {term: arena.gap, clip: [0, 1.5]}, {term: arena.platform, clip: [0, 1.5]}]
tuned:
  hierarchy:
    steps: 2_300_000
    algo: {value_range: [-1.4, 7], bold_steps: 3_000_000}
