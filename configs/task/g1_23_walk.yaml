extends: g1_walk
summary: The same walk for a G1 with 23 joints
task:
  welded: [waist_roll_joint, waist_pitch_joint, "*_wrist_pitch_joint", "*_wrist_yaw_joint"]
