mass: {quantity: mass, range: [0.85, 1.15]}
torso_com: {quantity: com, elements: torso_link, range: [-0.03, 0.03]}
friction: {quantity: friction, elements: "*_foot", range: [0.4, 1.2], shared: true}
armature: {quantity: armature, range: [0.3, 2.5], distribution: log_uniform, shared: true}
kd: {quantity: kd, range: [0.8, 1.2], shared: true}
motor: {quantity: motor_strength, range: [0.8, 1.2]}
action_delay: {quantity: action_delay, range: [0.002, 0.02]}
encoder_offset: {quantity: encoder_offset, range: [-0.01, 0.01]}
position_noise: {quantity: sensor_noise, elements: joint_pos, range: [0.003, 0.003]}
velocity_noise: {quantity: sensor_noise, elements: joint_vel, range: [0.2, 0.2]}
gyro_noise: {quantity: sensor_noise, elements: gyro, range: [0.06, 0.06]}
tilt_noise: {quantity: sensor_noise, elements: orientation, range: [0.01, 0.01]}
imu_bias: {quantity: sensor_bias, elements: [gyro, orientation], range: [-0.015, 0.015]}
push: {quantity: push, elements: base, range: [0, 0.3], every: 4}
