<!-- A 0.546 kg bob on a 0.5 m rod, after DFKI's torque-limited pendulum. The motor takes newton metres.
     Holding it level needs 2.98 Nm and the motor has 0.85, so it must pump its way up. -->
<mujoco model="pendulum">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast">
    <flag contact="disable" island="disable"/>
  </option>
  <statistic center="0 0 0.7" extent="1.1"/>
  <visual>
    <global azimuth="100" elevation="-8"/>
    <headlight ambient="0.45 0.45 0.45"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.95 0.96 0.98" rgb2="0.7 0.75 0.82" width="32" height="32"/>
  </asset>
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>

  <worldbody>
    <geom name="post" type="box" size="0.02 0.02 0.35" pos="0 0.09 0.35" rgba="0.45 0.47 0.5 1"/>
    <geom name="motor" type="cylinder" size="0.049" fromto="0 0.03 0.7 0 0.07 0.7" rgba="0.2 0.21 0.24 1"/>
    <body name="pendulum" pos="0 0 0.7">
      <inertial pos="0 0 -0.45" mass="0.676" diaginertia="0.0104 0.0104 0.0002"/>
      <!-- Armature: a 6.07e-5 kg m^2 rotor behind a 6:1 gear. -->
      <joint name="pendulum" axis="0 -1 0" armature="0.00219" damping="0.005" frictionloss="0.1"/>
      <geom name="rod" type="capsule" size="0.008" fromto="0 0 0 0 0 -0.5" rgba="0.7 0.72 0.75 1"/>
      <geom name="bob" type="sphere" size="0.04" pos="0 0 -0.5" rgba="0.85 0.2 0.15 1"/>
    </body>
  </worldbody>

  <actuator>
    <motor name="pendulum" joint="pendulum" ctrlrange="-0.85 0.85"/>
  </actuator>
</mujoco>
