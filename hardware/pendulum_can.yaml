summary: The pendulum on a CubeMars AK80-6, in MIT mode over CAN
model: simreal:pendulum.xml
driver:
  name: can_mit
  maker: cubemars
  interface: socketcan
  channel: can0
  ranges: {position: 12.5, velocity: 76, torque: 12}  # these depend on the firmware: check yours
accepts: torque
stop: damp
guard: {damping: 0.3}
joints:
  # The reference pose: hanging still. The range keeps it short of where the position code ends.
  pendulum: {id: 1, range: [-12, 12], max_speed: 20, max_effort: 0.85, zero_tolerance: 0, positive: "swings anticlockwise, seen from the bob's side"}
