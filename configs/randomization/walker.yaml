mass: {quantity: mass, elements: [torso, "*_thigh", "*_shin", "*_foot"], range: [0.85, 1.15]}
friction: {quantity: friction, elements: ["*_foot", "*_shin"], range: [0.8, 1.2], shared: true}
damping: {quantity: damping, elements: ["right_*", "left_*"], range: [0.5, 2]}
motor: {quantity: motor_strength, range: [0.85, 1.15]}
action_delay: {quantity: action_delay, range: [0, 0.005]}
