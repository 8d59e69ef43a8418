mass: {quantity: mass, range: [0.8, 1.2]}
pendulum_com: {quantity: com, elements: pendulum, axes: 2, range: [-0.008, 0.008]}
# The encoder's cable drags on the arm far more than its bearing does.
arm_damping: {quantity: damping, elements: arm, operation: set, range: [1e-6, 3e-4], distribution: log_uniform}
pendulum_damping: {quantity: damping, elements: pendulum, operation: set, range: [3e-7, 2e-5], distribution: log_uniform}
motor: {quantity: motor_strength, range: [0.8, 1.2]}
action_delay: {quantity: action_delay, range: [0.003, 0.0125]}
# A velocity is estimated from encoder ticks, so it is late and noisy.
velocity_delay: {quantity: sensor_delay, elements: joint_vel, range: [0, 0.0075]}
velocity_noise: {quantity: sensor_noise, elements: joint_vel, range: [0.02, 0.2]}
encoder_offset: {quantity: encoder_offset, range: [-0.01, 0.01]}
encoder_ticks: {quantity: sensor_quantization, elements: joint_pos, range: [0.003068, 0.003068]}
