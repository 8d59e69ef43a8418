mass: {quantity: mass, elements: [upper, lower], range: [0.7, 1.3]}
kp: {quantity: kp, range: [0.8, 1.2]}
delay: {quantity: action_delay, range: [0, 0.03]}
colour: {quantity: colour, range: [-0.15, 0.15]}
brightness: {quantity: light, range: [0.6, 1.3]}
light_direction: {quantity: light_direction, range: [-0.4, 0.4]}
camera_position: {quantity: camera_position, range: [-0.005, 0.005]}
camera_angle: {quantity: camera_angle, range: [-0.01, 0.01]}
