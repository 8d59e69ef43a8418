mass: {quantity: mass, range: [0.8, 1.2]}
pole_com: {quantity: com, elements: pole, axes: 2, range: [-0.015, 0.015]}
damping: {quantity: damping, range: [0.7, 1.3]}
armature: {quantity: armature, elements: cart, range: [0.8, 1.2]}
motor: {quantity: motor_strength, range: [0.8, 1.2]}
action_delay: {quantity: action_delay, range: [0.002, 0.02]}
cart_noise: {quantity: sensor_noise, elements: joint_vel.cart, range: [0.002, 0.01]}
pole_noise: {quantity: sensor_noise, elements: joint_vel.pole, range: [0.02, 0.1]}
encoder_offset: {quantity: encoder_offset, range: [-0.005, 0.005]}
