<!-- A cart and pole with the dimensions of Quanser's linear servo and its medium pole. The motor takes volts. -->
<mujoco model="cartpole">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast">
    <flag contact="disable" island="disable"/>
  </option>
  <statistic center="0 0 0.45" extent="0.8"/>
  <visual>
    <global azimuth="90" elevation="-8"/>
    <headlight ambient="0.45 0.45 0.45"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.95 0.96 0.98" rgb2="0.7 0.75 0.82" width="32" height="32"/>
  </asset>
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>

  <worldbody>
    <geom name="rail" type="box" size="0.457 0.01 0.008" pos="0 0 0.45" rgba="0.45 0.47 0.5 1"/>
    <body name="cart" pos="0 0 0.45">
      <inertial pos="0 0 0" mass="0.38" diaginertia="2e-4 4e-4 4e-4"/>
      <!-- Armature: the rotor's inertia seen from the rail, eta K^2 J / r^2. -->
      <joint name="cart" type="slide" axis="1 0 0" range="-0.407 0.407" armature="0.1198" damping="5.4"/>
      <geom name="cart" type="box" size="0.05 0.03 0.025" rgba="0.2 0.21 0.24 1"/>
      <body name="pole" pos="0 -0.04 0">
        <inertial pos="0 0 -0.16825" mass="0.127" diaginertia="1.19838e-3 1.19838e-3 2.3e-6"/>
        <joint name="pole" axis="0 -1 0" damping="0.0024"/>
        <geom name="pole" type="capsule" size="0.006" fromto="0 0 0 0 0 -0.3365" rgba="0.85 0.2 0.15 1"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <!-- Motor, gear and pinion with their losses: 1.396 N per volt, less 6.951 N per m/s of back EMF. -->
    <general name="cart" joint="cart" gainprm="1.396" biastype="affine" biasprm="0 0 -6.951" ctrlrange="-8 8"/>
  </actuator>
</mujoco>
