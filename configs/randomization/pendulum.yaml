mass: {quantity: mass, range: [0.85, 1.15]}
com: {quantity: com, axes: 2, range: [-0.02, 0.02]}
damping: {quantity: damping, range: [0.5, 2], distribution: log_uniform}
dry_friction: {quantity: dry_friction, range: [0.5, 1.3]}
motor: {quantity: motor_strength, range: [0.85, 1.15]}
action_delay: {quantity: action_delay, range: [0.002, 0.015]}
velocity_noise: {quantity: sensor_noise, elements: joint_vel, range: [0.01, 0.05]}
encoder_offset: {quantity: encoder_offset, range: [-0.01, 0.01]}
