<!-- A rotary inverted pendulum with the dimensions of Quanser's Qube-Servo 2. The motor takes volts. -->
<mujoco model="furuta">
  <compiler angle="radian"/>
  <option timestep="0.0025" integrator="implicitfast">
    <flag contact="disable" island="disable"/>
  </option>
  <statistic center="0 0 0.16" extent="0.36"/>
  <visual>
    <global azimuth="160" elevation="-15"/>
    <headlight ambient="0.45 0.45 0.45"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.95 0.96 0.98" rgb2="0.7 0.75 0.82" width="32" height="32"/>
  </asset>
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>

  <worldbody>
    <geom name="housing" type="box" size="0.051 0.051 0.07" pos="0 0 0.07" rgba="0.2 0.21 0.24 1"/>
    <body name="arm" pos="0 0 0.16">
      <!-- The Qube's published equations put the arm's centre of mass on its pivot: I = m L^2 / 12. -->
      <inertial pos="0 0 0" mass="0.095" diaginertia="1e-6 5.7198e-5 5.7198e-5"/>
      <joint name="arm" axis="0 0 1" range="-2.356 2.356" damping="5e-6"/>
      <geom name="hub" type="cylinder" size="0.016 0.014" pos="0 0 -0.006" rgba="0.7 0.72 0.75 1"/>
      <geom name="arm" type="capsule" size="0.003" fromto="0 0 0 0.085 0 0" rgba="0.7 0.72 0.75 1"/>
      <body name="pendulum" pos="0.085 0 0">
        <inertial pos="0 0 -0.0645" mass="0.024" diaginertia="3.3282e-5 3.3282e-5 2.7e-7"/>
        <joint name="pendulum" axis="1 0 0" damping="1e-6"/>
        <geom name="pendulum" type="capsule" size="0.0048" fromto="0 0 0 0 0 -0.129" rgba="0.85 0.2 0.15 1"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <dcmotor name="arm" joint="arm" resistance="8.4" motorconst="0.042" ctrlrange="-4.5 4.5"/>
  </actuator>
</mujoco>
