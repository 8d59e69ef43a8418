extends: so101
summary: An SO-101 with a webcam that finds a cube by its markers, for arm_lift and arm_place
sources:
  tracker: {name: marker, device: 0, width: 0.03}
