summary: A planar biped kicks a ball at a mark on a wall
extends: walker_hurdles
task:
  arena: goal_wall
  seconds: 6.25
  training_seconds: 3.5
  external: [x, pitch, x_rate, height_rate, pitch_rate, left_foot, right_foot]
  observation: [joint_pos, joint_vel, height, pitch, x_rate, height_rate, pitch_rate, left_foot.x, left_foot.z, right_foot.x, right_foot.z, last_action, arena, x, {term: arena.x, clip: [-0.5, 1.5]}]
tuned:
  hierarchy:
    steps: 2_900_000
    algo: {value_range: [-1.1, 1.8], gamma: 0.99, n_step: 11, temperature: 0.003, persistence: 0.9, persistence_steps: 200_000, target_entropy: -0.9, final_share: 0.15, bold_steps: 2_600_000, novelty: {arena.z: 1.2e-3, arena.x_rate: 1e-3}}
