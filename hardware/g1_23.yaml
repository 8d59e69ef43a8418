extends: g1
summary: Unitree's G1 with 23 joints, on a hoist. It keeps the slots of the one with 29
driver: {name: unitree_hg, machines: [4, 1, 10]}
welded: [waist_roll_joint, waist_pitch_joint, left_wrist_pitch_joint, left_wrist_yaw_joint, right_wrist_pitch_joint, right_wrist_yaw_joint]
