mass: {quantity: mass, range: [0.8, 1.2]}
motor: {quantity: motor_strength, range: [0.8, 1.2]}
stiffness: {quantity: kp, range: [0.8, 2.5], distribution: log_uniform, shared: true}
damping: {quantity: damping, elements: [shoulder_pan, shoulder_lift, "*_flex", wrist_roll, gripper], range: [0.7, 13], distribution: log_uniform}  # published models differ tenfold
dry_friction: {quantity: dry_friction, range: [0.6, 1.5]}
armature: {quantity: armature, range: [0.8, 1.2]}
backlash: {quantity: jnt_range, elements: "*_play", range: [0.1, 1.5]}
action_delay: {quantity: action_delay, range: [0, 0.03]}
encoder_offset: {quantity: encoder_offset, range: [-0.008, 0.008]}
encoder_ticks: {quantity: sensor_quantization, elements: joint_pos, range: [0.001534, 0.001534]}
object_size: {quantity: size, elements: "object_*", range: [0.75, 1.35]}
object_mass: {quantity: mass, elements: object, range: [0.25, 2.5], distribution: log_uniform}
object_friction: {quantity: friction, elements: "object_*", range: [0.4, 1.1], shared: true}
colour: {quantity: colour, range: [-0.15, 0.15]}
camera_position: {quantity: camera_position, range: [-0.002, 0.002]}
camera_angle: {quantity: camera_angle, range: [-0.02, 0.02]}
