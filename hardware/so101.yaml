summary: An SO-101 arm on its Feetech bus, for arm_reach
model: simreal:so101.xml
driver: {name: feetech, port: /dev/ttyACM0}  # add `calibration:` with the path of LeRobot's file, if you have one
accepts: position
stop: hold
guard: {voltage: [4.5, 8.4]}
every_joint: {max_speed: 6, max_step: 0.5, kd: 0.546}
# The reference pose: the upper arm upright, the forearm and hand level and straight ahead, the moving jaw on top.
joints:
  shoulder_pan: {id: 1, range: [-1.92, 1.92], positive: "turns the arm to its right"}
  shoulder_lift: {id: 2, range: [-1.745, 1.745], positive: "leans the upper arm forward"}
  elbow_flex: {id: 3, range: [-1.69, 1.69], positive: "lowers the forearm"}
  wrist_flex: {id: 4, range: [-1.658, 1.658], positive: "lowers the hand"}
  wrist_roll: {id: 5, range: [-2.74, 2.84], positive: "rolls the top of the hand to its left"}
  gripper: {id: 6, range: [-0.1745, 1.745], offset: -0.785, positive: "opens the jaw"}
