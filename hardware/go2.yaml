summary: The low-level DDS interface of Unitree's Go2, with Go1's model and limits until you give your own
model: simreal:go1.xml
driver: {name: unitree, interface: eth0}
accepts: position
stop: damp
imu: {order: wxyz}
guard: {max_temperature: 75, voltage: [22, 34]}
every_joint: {max_speed: 30, max_effort: 23.7, zero_tolerance: 1.0}  # its zeros are the factory's, and lying hips splay by 0.5
joints:
  # The reference pose: lying on its belly, with the legs folded and the feet under the hips.
  FR_hip_joint: {id: 0, range: [-0.863, 0.863], positive: swings the foot to the left}
  FR_thigh_joint: {id: 1, range: [-0.686, 4.501], reference: 1.36, positive: swings the knee backwards}
  FR_calf_joint: {id: 2, range: [-2.818, -0.888], reference: -2.65, max_effort: 35.5, positive: straightens the knee}
  FL_hip_joint: {id: 3, range: [-0.863, 0.863], positive: swings the foot to the left}
  FL_thigh_joint: {id: 4, range: [-0.686, 4.501], reference: 1.36, positive: swings the knee backwards}
  FL_calf_joint: {id: 5, range: [-2.818, -0.888], reference: -2.65, max_effort: 35.5, positive: straightens the knee}
  RR_hip_joint: {id: 6, range: [-0.863, 0.863], positive: swings the foot to the left}
  RR_thigh_joint: {id: 7, range: [-0.686, 4.501], reference: 1.36, positive: swings the knee backwards}
  RR_calf_joint: {id: 8, range: [-2.818, -0.888], reference: -2.65, max_effort: 35.5, positive: straightens the knee}
  RL_hip_joint: {id: 9, range: [-0.863, 0.863], positive: swings the foot to the left}
  RL_thigh_joint: {id: 10, range: [-0.686, 4.501], reference: 1.36, positive: swings the knee backwards}
  RL_calf_joint: {id: 11, range: [-2.818, -0.888], reference: -2.65, max_effort: 35.5, positive: straightens the knee}
