summary: The Furuta pendulum behind a microcontroller of your own, on the serial link
model: simreal:furuta.xml
driver: {name: serial_link, port: /dev/ttyACM0}
accepts: voltage
stop: release
joints:
  # The reference pose: the arm centred, the pendulum hanging still.
  arm: {id: 0, range: [-2.1, 2.1], max_speed: 40, max_effort: 4.5, positive: "turns anticlockwise, seen from above"}
  pendulum: {id: 1, driven: false, max_speed: 60, zero_tolerance: 0, positive: "swings anticlockwise, seen from the arm's tip"}
