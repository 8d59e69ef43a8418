<!-- A planar arm of two 15 cm links on servos, under a camera. Its target slides, so that a pose holds the whole picture. -->
<mujoco model="reacher">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast">
    <flag contact="disable" island="disable"/>
  </option>
  <statistic center="0.12 0 0" extent="0.4"/>
  <visual>
    <global azimuth="180" elevation="-60"/>
    <headlight ambient="0.3 0.3 0.3" diffuse="0 0 0" specular="0 0 0"/>
    <!-- A software renderer pays for each triangle and sample. -->
    <quality numslices="8" numstacks="2" numquads="1" offsamples="0"/>
  </visual>
  <default>
    <joint damping="0.02" armature="0.001"/>
    <position kp="3" kv="0.15" forcerange="-1.5 1.5"/>
  </default>

  <worldbody>
    <light name="lamp" type="directional" dir="0 0 -1" diffuse="0.6 0.6 0.6" specular="0 0 0" castshadow="false"/>
    <camera name="above" pos="0.17 0 0.5" fovy="45"/>
    <geom name="table" type="plane" size="0.5 0.5 1" rgba="0.5 0.5 0.5 1"/>
    <body name="upper" pos="0 0 0.02">
      <joint name="shoulder" range="-2.2 0.6"/>
      <geom name="upper" type="box" size="0.075 0.01 0.005" pos="0.075 0 0" mass="0.1" rgba="0.2 0.3 0.8 1"/>
      <body name="lower" pos="0.15 0 0">
        <joint name="elbow" range="0.2 2.8"/>
        <geom name="lower" type="box" size="0.075 0.008 0.005" pos="0.075 0 0" mass="0.07" rgba="0.2 0.7 0.3 1"/>
        <site name="tool" pos="0.15 0 0"/>
      </body>
    </body>
    <body name="target" pos="0 0 0.02">
      <joint name="target_x" type="slide" axis="1 0 0"/>
      <joint name="target_y" type="slide" axis="0 1 0"/>
      <geom name="target" type="cylinder" size="0.025 0.002" pos="0 0 -0.012" mass="0.01" rgba="0.85 0.2 0.15 1"/>
    </body>
  </worldbody>

  <actuator>
    <position name="shoulder" joint="shoulder" ctrlrange="-2.2 0.6"/>
    <position name="elbow" joint="elbow" ctrlrange="0.2 2.8"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="-0.8 1.6 0.2 0" ctrl="-0.8 1.6"/>
  </keyframe>
</mujoco>
