<!-- A planar biped with the lengths, limits and gears of the DeepMind Control Suite's Walker (Tassa et al., 2018), as the
     bipedal-skills benchmark (Gehring et al., 2021) uses it. The torso's joints come first, and read in the world's frame. -->
<mujoco model="walker">
  <option timestep="0.0025">
    <flag island="disable"/>
  </option>
  <statistic center="0 0 1" extent="3.5"/>
  <visual>
    <global azimuth="90" elevation="-10"/>
    <headlight ambient="0.45 0.45 0.45"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.95 0.96 0.98" rgb2="0.7 0.75 0.82" width="32" height="32"/>
    <texture name="floor" type="2d" builtin="checker" rgb1="0.78 0.8 0.83" rgb2="0.66 0.69 0.73" width="64" height="64"/>
    <material name="floor" texture="floor" texuniform="true"/>
  </asset>

  <default>
    <motor ctrlrange="-1 1"/>
    <default class="walker">
      <!-- With priority, a link's friction is the contact's friction. Links do not collide with each other. -->
      <geom type="capsule" conaffinity="0" priority="1" friction="1" rgba="0.25 0.5 0.85 1"/>
      <default class="leg">
        <joint axis="0 -1 0" damping="0.1" armature="0.01" solimplimit="0 0.99 0.01"/>
        <default class="thigh">
          <joint range="-20 100"/>
          <geom size="0.05" fromto="0 0 0 0 0 -0.45"/>
        </default>
        <default class="shin">
          <joint range="-150 0"/>
          <geom size="0.04" fromto="0 0 0 0 0 -0.5"/>
        </default>
        <default class="foot">
          <joint range="-45 45" pos="-0.06 0 0"/>
          <geom size="0.05" fromto="-0.1 0 0 0.1 0 0"/>
        </default>
      </default>
    </default>
  </default>

  <worldbody>
    <light pos="0 -2 6" dir="0.1 0.4 -1" diffuse="0.3 0.3 0.3" mode="trackcom"/>
    <geom name="floor" type="plane" size="0 0 0.05" material="floor" contype="0"/>
    <body name="torso" pos="0 0 1.3" childclass="walker">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="height" type="slide" axis="0 0 1" ref="1.3"/>
      <joint name="pitch" axis="0 1 0"/>
      <geom name="torso" size="0.07 0.3"/>
      <body name="right_thigh" pos="0 -0.05 -0.3">
        <joint name="right_hip" class="thigh"/>
        <geom name="right_thigh" class="thigh" rgba="0.85 0.35 0.2 1"/>
        <body name="right_shin" pos="0 0 -0.45">
          <joint name="right_knee" class="shin"/>
          <geom name="right_shin" class="shin" rgba="0.85 0.35 0.2 1"/>
          <body name="right_foot" pos="0.06 0 -0.5">
            <joint name="right_ankle" class="foot"/>
            <geom name="right_foot" class="foot" rgba="0.85 0.35 0.2 1"/>
          </body>
        </body>
      </body>
      <body name="left_thigh" pos="0 0.05 -0.3">
        <joint name="left_hip" class="thigh"/>
        <geom name="left_thigh" class="thigh"/>
        <body name="left_shin" pos="0 0 -0.45">
          <joint name="left_knee" class="shin"/>
          <geom name="left_shin" class="shin"/>
          <body name="left_foot" pos="0.06 0 -0.5">
            <joint name="left_ankle" class="foot"/>
            <geom name="left_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="right_hip" joint="right_hip" gear="100"/>
    <motor name="right_knee" joint="right_knee" gear="50"/>
    <motor name="right_ankle" joint="right_ankle" gear="20"/>
    <motor name="left_hip" joint="left_hip" gear="100"/>
    <motor name="left_knee" joint="left_knee" gear="50"/>
    <motor name="left_ankle" joint="left_ankle" gear="20"/>
  </actuator>

  <!-- What a boom's encoders, or a state estimator, would give. -->
  <sensor>
    <jointpos name="x" joint="x"/>
    <jointpos name="height" joint="height"/>
    <jointpos name="pitch" joint="pitch"/>
    <jointvel name="x_rate" joint="x"/>
    <jointvel name="height_rate" joint="height"/>
    <jointvel name="pitch_rate" joint="pitch"/>
    <framepos name="left_foot" objtype="xbody" objname="left_foot" reftype="xbody" refname="torso"/>
    <framepos name="right_foot" objtype="xbody" objname="right_foot" reftype="xbody" refname="torso"/>
  </sensor>
</mujoco>
