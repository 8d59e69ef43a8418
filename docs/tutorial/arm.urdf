<?xml version="1.0"?>
<!-- A desk arm as a CAD program would give it: links, joints and limits, and nothing to drive them. -->
<robot name="desk_arm">
  <link name="base">
    <inertial><mass value="1"/><inertia ixx="2e-3" iyy="2e-3" izz="3e-3" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0.03"/><geometry><cylinder radius="0.06" length="0.06"/></geometry></collision>
  </link>
  <link name="turret">
    <inertial><mass value="0.3"/><inertia ixx="2e-4" iyy="2e-4" izz="2e-4" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0.025"/><geometry><cylinder radius="0.03" length="0.05"/></geometry></collision>
  </link>
  <link name="upper_arm">
    <inertial><origin xyz="0 0 0.12"/><mass value="0.4"/><inertia ixx="2e-3" iyy="2e-3" izz="1e-4" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0.125"/><geometry><box size="0.03 0.03 0.25"/></geometry></collision>
  </link>
  <link name="forearm">
    <inertial><origin xyz="0.1 0 0"/><mass value="0.3"/><inertia ixx="5e-5" iyy="1e-3" izz="1e-3" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.11 0 0"/><geometry><box size="0.22 0.025 0.025"/></geometry></collision>
  </link>
  <link name="flange"/>

  <joint name="pan" type="revolute">
    <parent link="base"/><child link="turret"/><origin xyz="0 0 0.06"/><axis xyz="0 0 1"/>
    <limit lower="-2" upper="2" effort="6" velocity="6"/>
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="turret"/><child link="upper_arm"/><origin xyz="0 0 0.05"/><axis xyz="0 1 0"/>
    <limit lower="-1.4" upper="1.4" effort="6" velocity="6"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/><origin xyz="0 0 0.25"/><axis xyz="0 1 0"/>
    <limit lower="-1.4" upper="1.4" effort="6" velocity="6"/>
  </joint>
  <joint name="flange" type="fixed"><parent link="forearm"/><child link="flange"/><origin xyz="0.22 0 0"/></joint>
</robot>
