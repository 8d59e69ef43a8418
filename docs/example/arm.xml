<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <geom type="capsule" size="0.02" fromto="0 0 0 0 0 -0.2" contype="0" conaffinity="0"/>
    <joint axis="0 1 0" range="-1.5 1.5" damping="0.05" armature="0.01"/>
    <position kp="4" kv="0.2" inheritrange="1"/>
  </default>
  <worldbody>
    <body name="upper" pos="0 0 0.5">
      <joint name="shoulder"/>
      <geom/>
      <body name="lower" pos="0 0 -0.2">
        <joint name="elbow"/>
        <geom/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="shoulder" joint="shoulder"/>
    <position name="elbow" joint="elbow"/>
  </actuator>
</mujoco>
