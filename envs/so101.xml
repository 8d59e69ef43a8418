<!-- The SO-101 arm in primitives. Joint names, directions, zeros, lengths and masses are the figures of TheRobotStudio's
     model, with zero at the middle of each range but the gripper's. The ranges are the travel from stop to stop that LeRobot's
     calibration finds, which is wider than that model's at four joints.
     The fingers' inner faces are where MuJoCo Menagerie's model has them. -->
<mujoco model="so101">
  <compiler angle="radian"/>
  <!-- With PGS, a pyramidal cone or an impratio of 1, what the fingers hold creeps out of them. -->
  <option timestep="0.005" integrator="implicitfast" solver="Newton" iterations="10" ls_iterations="20" cone="elliptic" impratio="10">
    <flag island="disable"/>
  </option>
  <statistic center="0.18 0 0.14" extent="0.5"/>
  <visual>
    <global azimuth="120" elevation="-20"/>
    <headlight ambient="0.45 0.45 0.45"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.95 0.96 0.98" rgb2="0.7 0.75 0.82" width="32" height="32"/>
  </asset>

  <default>
    <geom type="capsule" size="0.014" rgba="0.95 0.75 0.15 1"/>
    <!-- A 7.4 V Feetech STS3215, by the figures that Rhoban's BAM identified. Its duty is 0.166 P per radian of error, which
         makes kp: that of P = 16 at 7.4 V, or of P = 24 at 5 V. kd is the motor's own back-EMF. The target slews at
         3400 ticks/s, and the duty stops at 0.97 of the kit's 5 V. -->
    <joint axis="0 1 0" armature="0.0284" damping="0.059" frictionloss="0.052"/>
    <dcmotor input="pos" resistance="2.68" motorconst="1.21" controller="8.87 0 0.546 5.2 0 4.85"/>
    <default class="play">
      <!-- A degree of backlash, which the encoder does not see. -->
      <joint range="-0.0087 0.0087" armature="0.005" damping="0.02" frictionloss="0" solreflimit="0.01 1"/>
    </default>
    <default class="finger">
      <geom type="box"/>
    </default>
    <default class="servo">
      <geom type="box" size="0.018 0.02 0.018" rgba="0.15 0.15 0.17 1"/>
    </default>
  </default>

  <worldbody>
    <geom name="table" type="plane" size="0.5 0.5 0.1" rgba="0.78 0.8 0.83 1"/>
    <geom name="base" type="box" size="0.045 0.035 0.031" pos="0.02 0 0.031"/>
    <body name="shoulder" pos="0.0388 0 0.0624">
      <inertial pos="0.0308 0 0.0253" mass="0.1" diaginertia="8.4e-5 8.1e-5 2.4e-5"/>
      <joint name="shoulder_pan" axis="0 0 -1" range="-1.98 1.98"/>
      <joint name="shoulder_pan_play" class="play" axis="0 0 -1"/>
      <geom fromto="0 0 0.016 0.0304 0 0.0542"/>
      <body name="upper_arm" pos="0.0304 0 0.0542">
        <inertial pos="0.0084 0 0.0898" mass="0.103" diaginertia="1.47e-4 1.42e-4 4.1e-5"/>
        <joint name="shoulder_lift" range="-1.91 1.91"/>
        <joint name="shoulder_lift_play" class="play"/>
        <geom class="servo"/>
        <geom fromto="0 0 0 0.028 0 0.1126"/>
        <body name="lower_arm" pos="0.028 0 0.1126">
          <inertial pos="0.0981 0 0.0032" mass="0.104" diaginertia="2.9e-5 1.45e-4 1.6e-4"/>
          <joint name="elbow_flex" range="-1.69 1.69"/>
          <joint name="elbow_flex_play" class="play"/>
          <geom class="servo"/>
          <geom fromto="0 0 0 0.1349 0 0.0052"/>
          <body name="wrist" pos="0.1349 0 0.0052">
            <inertial pos="0.0386 0.0098 0" mass="0.079" diaginertia="2.5e-5 2.1e-5 3.7e-5"/>
            <joint name="wrist_flex" range="-1.79 1.79"/>
            <joint name="wrist_flex_play" class="play"/>
            <geom class="servo"/>
            <geom fromto="0 0 0 0.0611 0 0"/>
            <body name="hand" pos="0.0611 0 0">
              <inertial pos="0.0252 0 0" mass="0.087" diaginertia="3.5e-5 4.3e-5 2.8e-5"/>
              <joint name="wrist_roll" axis="-1 0 0" range="-2.74 2.84"/>
              <geom class="servo" pos="0.022 0 -0.0025" size="0.015 0.015 0.03"/>
              <geom class="finger" pos="0.059 0 -0.0175" size="0.022 0.009 0.006"/>
              <geom class="finger" pos="0.0875 0 -0.0138" size="0.0067 0.005 0.004"/>
              <geom class="finger" pos="0.0982 0 -0.011" size="0.004 0.004 0.003"/>
              <camera name="wrist" pos="0.02 -0.05 0" xyaxes="0 0 -1 0.42 -0.91 0" fovy="90"/>
              <site name="tool" pos="0.0982 0 -0.0079" size="0.006" rgba="0.85 0.2 0.15 1"/>
              <body name="jaw" pos="0.0234 0 0.0211">
                <inertial pos="0.03 0 -0.0026" mass="0.012" diaginertia="1.9e-6 5.3e-6 6.6e-6"/>
                <joint name="gripper" axis="0 -1 0" range="-0.1745 2.04"/>
                <geom class="finger" pos="0.031 0 -0.002" size="0.031 0.008 0.005"/>
                <geom class="finger" pos="0.067 0 -0.0072" size="0.005 0.006 0.004"/>
                <geom class="finger" pos="0.076 0 -0.0102" size="0.004 0.004 0.003"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <dcmotor name="shoulder_pan" joint="shoulder_pan" ctrlrange="-1.98 1.98"/>
    <dcmotor name="shoulder_lift" joint="shoulder_lift" ctrlrange="-1.91 1.91"/>
    <dcmotor name="elbow_flex" joint="elbow_flex" ctrlrange="-1.69 1.69"/>
    <dcmotor name="wrist_flex" joint="wrist_flex" ctrlrange="-1.79 1.79"/>
    <dcmotor name="wrist_roll" joint="wrist_roll" ctrlrange="-2.74 2.84"/>
    <dcmotor name="gripper" joint="gripper" ctrlrange="-0.1745 2.04"/>
  </actuator>
</mujoco>
