summary: Dynamixel XL330-M288, on 5 V
# The motor and its friction are as Rhoban's BAM identified them, in its model M3.
torque_constant: 0.3804
resistance: 3.38
armature: 0.001918
dry_friction: 0.008882
damping: 0.004379
load_friction: 0.1217
volts: 5.0
duty_per_p: 0.002877  # measured: the manual has twice that
p: 400
driver: {name: dynamixel, port: /dev/ttyUSB0, models: [1200]}
