extends: g1
summary: A G1 with 29 joints in Unitree's simulator, unitree_mujoco, on this computer
driver: {name: unitree_hg, interface: lo, domain: 1, simulator: true}
guard: {max_temperature: 65, voltage: null}  # the defaults, since it reports neither
# A simulator cannot be calibrated by hand. This confirmation holds for the `driver` line above, and no other.
emulated: true
confirmed: "c071d10a76b3fe8c"
