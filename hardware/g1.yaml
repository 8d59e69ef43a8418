summary: The low-level DDS interface of Unitree's G1 with 29 joints, on a hoist
model: simreal:g1.xml
driver: {name: unitree_hg, interface: eth0, machines: [5, 2, 11, 13, 15]}
accepts: position
stop: damp
hoist: true
imu: {order: wxyz}
guard: {max_temperature: 85, voltage: [40, 58], damping: 8}
every_joint: {zero_tolerance: 1.0}  # its zeros are the factory's
joints:
  # The reference pose: hanging, with the legs and upper arms straight down and the forearms forwards.
  left_hip_pitch_joint: {id: 0, range: [-2.5307, 2.8798], max_speed: 32, max_effort: 88, positive: swings the leg backwards}
  left_hip_roll_joint: {id: 1, range: [-0.5236, 2.9671], max_speed: 20, max_effort: 139, positive: swings the leg to the left}
  left_hip_yaw_joint: {id: 2, range: [-2.7576, 2.7576], max_speed: 32, max_effort: 88, positive: turns the toes to the left}
  left_knee_joint: {id: 3, range: [-0.0873, 2.8798], max_speed: 20, max_effort: 139, link_length: 0.194, positive: bends the knee}
  left_ankle_pitch_joint: {id: 4, range: [-0.8727, 0.5236], max_speed: 37, max_effort: 50, link_length: 0.300, positive: points the toes down}
  left_ankle_roll_joint: {id: 5, range: [-0.2618, 0.2618], max_speed: 37, max_effort: 50, positive: raises the foot's left edge}
  right_hip_pitch_joint: {id: 6, range: [-2.5307, 2.8798], max_speed: 32, max_effort: 88, positive: swings the leg backwards}
  right_hip_roll_joint: {id: 7, range: [-2.9671, 0.5236], max_speed: 20, max_effort: 139, positive: swings the leg to the left}
  right_hip_yaw_joint: {id: 8, range: [-2.7576, 2.7576], max_speed: 32, max_effort: 88, positive: turns the toes to the left}
  right_knee_joint: {id: 9, range: [-0.0873, 2.8798], max_speed: 20, max_effort: 139, link_length: 0.194, positive: bends the knee}
  right_ankle_pitch_joint: {id: 10, range: [-0.8727, 0.5236], max_speed: 37, max_effort: 50, link_length: 0.300, positive: points the toes down}
  right_ankle_roll_joint: {id: 11, range: [-0.2618, 0.2618], max_speed: 37, max_effort: 50, positive: raises the foot's left edge}
  waist_yaw_joint: {id: 12, range: [-2.618, 2.618], max_speed: 32, max_effort: 88, positive: turns the chest to the left}
  waist_roll_joint: {id: 13, range: [-0.52, 0.52], max_speed: 37, max_effort: 50, positive: leans the chest to the right}
  waist_pitch_joint: {id: 14, range: [-0.52, 0.52], max_speed: 37, max_effort: 50, positive: leans the chest forwards}
  left_shoulder_pitch_joint: {id: 15, range: [-3.0892, 2.6704], max_speed: 37, max_effort: 25, positive: swings the arm backwards}
  left_shoulder_roll_joint: {id: 16, range: [-1.5882, 2.2515], max_speed: 37, max_effort: 25, positive: swings the arm to the left}
  left_shoulder_yaw_joint: {id: 17, range: [-2.618, 2.618], max_speed: 37, max_effort: 25, positive: turns the forearm to the left}
  left_elbow_joint: {id: 18, range: [-1.0472, 2.0944], max_speed: 37, max_effort: 25, positive: lowers the forearm}
  left_wrist_roll_joint: {id: 19, range: [-1.9722, 1.9722], max_speed: 37, max_effort: 25, positive: raises the hand's left side}
  left_wrist_pitch_joint: {id: 20, range: [-1.6144, 1.6144], max_speed: 22, max_effort: 5, positive: lowers the fingers}
  left_wrist_yaw_joint: {id: 21, range: [-1.6144, 1.6144], max_speed: 22, max_effort: 5, positive: turns the fingers to the left}
  right_shoulder_pitch_joint: {id: 22, range: [-3.0892, 2.6704], max_speed: 37, max_effort: 25, positive: swings the arm backwards}
  right_shoulder_roll_joint: {id: 23, range: [-2.2515, 1.5882], max_speed: 37, max_effort: 25, positive: swings the arm to the left}
  right_shoulder_yaw_joint: {id: 24, range: [-2.618, 2.618], max_speed: 37, max_effort: 25, positive: turns the forearm to the left}
  right_elbow_joint: {id: 25, range: [-1.0472, 2.0944], max_speed: 37, max_effort: 25, positive: lowers the forearm}
  right_wrist_roll_joint: {id: 26, range: [-1.9722, 1.9722], max_speed: 37, max_effort: 25, positive: raises the hand's left side}
  right_wrist_pitch_joint: {id: 27, range: [-1.6144, 1.6144], max_speed: 22, max_effort: 5, positive: lowers the fingers}
  right_wrist_yaw_joint: {id: 28, range: [-1.6144, 1.6144], max_speed: 22, max_effort: 5, positive: turns the fingers to the left}
