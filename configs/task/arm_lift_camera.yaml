extends: arm_lift
summary: Lift with an SO-101 that sees only its wrist camera and its encoders, as a student of an arm_lift run
algo: distill
task:
  training_seconds: 3.6  # holding teaches it little
  external: []
  camera: {name: wrist, size: 64}
  observation: [joint_pos, lead, travel, hand_pose]
randomization: so101_camera
twin: {tracker: null}
tuned:
  distill:
    steps: 350_000
    worlds: 256
    # Twice the steps, at a rate that ends low, gain nothing: it then hesitates where it cannot see as well as its teacher.
    algo: {horizon: 1, minibatches: 4, epochs: 2, recurrent: none, hidden: [128, 128], lr: 1.5e-3, final_share: 0.55, initial_std: 0.2, vision: {shift: 0, latent: 64}}
