# Far wider than any one Qube, and not all of it can be mastered: limits for a sampler to explore.
mass: {quantity: mass, range: [0.4, 2.5], distribution: log_uniform}
pendulum_com: {quantity: com, elements: pendulum, axes: 2, range: [-0.03, 0.03]}
arm_damping: {quantity: damping, elements: arm, operation: set, range: [1e-6, 1e-3], distribution: log_uniform}
pendulum_damping: {quantity: damping, elements: pendulum, operation: set, range: [3e-7, 1e-4], distribution: log_uniform}
motor: {quantity: motor_strength, range: [0.5, 2], distribution: log_uniform}
action_delay: {quantity: action_delay, range: [0, 0.025]}
velocity_delay: {quantity: sensor_delay, elements: joint_vel, range: [0, 0.01]}
velocity_noise: {quantity: sensor_noise, elements: joint_vel, range: [0, 0.5]}
encoder_offset: {quantity: encoder_offset, range: [-0.03, 0.03]}
