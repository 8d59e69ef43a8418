summary: Feetech STS3215, the 7.4 V kind
# The motor and its friction are as Rhoban's BAM identified them. It has published no friction by load for this servo.
torque_constant: 1.212
resistance: 2.676
armature: 0.0284
dry_friction: 0.0524
damping: 0.0591
volts: 7.4
duty_per_p: 0.166
most_duty: 0.97
p: 32
slew: 5.216
driver: {name: feetech, port: /dev/ttyACM0}
