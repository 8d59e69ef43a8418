mass: {quantity: mass, range: [0.8, 1.2]}
trunk_com: {quantity: com, elements: trunk, range: [-0.02, 0.02]}
friction: {quantity: friction, elements: "*_foot", range: [0.4, 1.2], shared: true}
dry_friction: {quantity: dry_friction, range: [0.3, 2]}
# A policy that counts on heavy rotors chatters on light ones.
armature: {quantity: armature, range: [0.1, 4], distribution: log_uniform, shared: true}
kd: {quantity: kd, range: [0.7, 1.3], shared: true}
motor: {quantity: motor_strength, range: [0.8, 1.2]}
action_delay: {quantity: action_delay, range: [0.002, 0.025]}
encoder_offset: {quantity: encoder_offset, range: [-0.02, 0.02]}
position_noise: {quantity: sensor_noise, elements: joint_pos, range: [0.005, 0.005]}
velocity_noise: {quantity: sensor_noise, elements: joint_vel, range: [0.6, 0.6]}
gyro_noise: {quantity: sensor_noise, elements: gyro, range: [0.1, 0.1]}
tilt_noise: {quantity: sensor_noise, elements: orientation, range: [0.02, 0.02]}
imu_bias: {quantity: sensor_bias, elements: [gyro, orientation], range: [-0.02, 0.02]}
push: {quantity: push, elements: base, range: [0, 0.6], every: 4}
odometry_noise: {quantity: sensor_noise, elements: velocity, range: [0.01, 0.06]}
height_noise: {quantity: sensor_noise, elements: height, range: [0.001, 0.004]}
