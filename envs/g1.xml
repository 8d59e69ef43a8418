<!-- Unitree's G1 with 29 joints (revision 1.0) in primitives. Lengths, limits and inertias are Unitree's figures, and the
     joints are in the order of its bus. Only the feet collide; the twin turns on the rest, but for the show-only group 2. -->
<mujoco model="g1">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" solver="PGS" iterations="10">
    <flag island="disable"/>
  </option>
  <statistic center="0 0 0.7" extent="1.6"/>
  <visual>
    <global azimuth="140" elevation="-15" bvactive="false"/>
    <headlight ambient="0.45 0.45 0.45"/>
  </visual>
  <custom>
    <text name="warp_solver" data="Newton"/>
  </custom>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.95 0.96 0.98" rgb2="0.7 0.75 0.82" width="32" height="32"/>
    <texture name="floor" type="2d" builtin="checker" rgb1="0.78 0.8 0.83" rgb2="0.66 0.69 0.73" width="64" height="64"/>
    <material name="floor" texture="floor" texuniform="true" texrepeat="2 2"/>
  </asset>

  <default>
    <default class="g1">
      <geom type="capsule" contype="0" conaffinity="0" rgba="0.56 0.59 0.64 1"/>
      <joint damping="0.05" frictionloss="0.2"/>
      <position inheritrange="1"/>
      <!-- The motors, by their torque limits. Two 25 Nm motors share each ankle, and the waist's roll and pitch. -->
      <default class="139Nm">
        <joint armature="0.025102"/>
        <position forcerange="-139 139"/>
      </default>
      <default class="88Nm">
        <joint armature="0.010178"/>
        <position forcerange="-88 88"/>
      </default>
      <default class="50Nm">
        <joint armature="0.007219"/>
        <position forcerange="-50 50"/>
      </default>
      <default class="25Nm">
        <joint armature="0.00361"/>
        <position forcerange="-25 25"/>
      </default>
      <default class="5Nm">
        <joint armature="0.00425" frictionloss="0.1"/>
        <position forcerange="-5 5"/>
      </default>
      <default class="foot">
        <!-- A flat sole. The box's x points up, because a gait takes a foot's first size as its height above the ground.
             With priority, a foot's friction is the contact's friction, whatever the floor's is. -->
        <geom type="box" size="0.008 0.03 0.09" pos="0.04 0 -0.027" xyaxes="0 0 1 0 1 0" contype="1" priority="1" friction="0.8" rgba="0.16 0.17 0.2 1"/>
      </default>
      <default class="dark">
        <geom rgba="0.16 0.17 0.2 1"/>
      </default>
      <default class="shell">
        <geom group="2"/>
        <default class="motor">
          <geom type="cylinder" rgba="0.16 0.17 0.2 1"/>
        </default>
        <default class="trim">
          <geom type="ellipsoid" rgba="0.16 0.17 0.2 1"/>
        </default>
        <default class="visor">
          <geom type="ellipsoid" rgba="0.25 0.5 0.85 1"/>
        </default>
      </default>
    </default>
  </default>

  <worldbody>
    <light pos="0 0 4" dir="0.2 0.2 -1" diffuse="0.3 0.3 0.3" mode="trackcom"/>
    <geom name="floor" type="plane" size="0 0 0.05" material="floor"/>
    <body name="pelvis" pos="0 0 0.793" childclass="g1">
      <inertial mass="3.813" pos="0 0 -0.07605" fullinertia="0.01055 0.009309 0.007918 0 2.1e-06 0"/>
      <freejoint name="base"/>
      <site name="imu" pos="0.04525 0 -0.08339" group="5"/>
      <geom name="pelvis" class="dark" size="0.06" fromto="0 -0.012 -0.075 0 0.012 -0.075"/>

      <body name="left_hip_pitch_link" pos="0 0.064452 -0.1027">
        <inertial mass="1.35" pos="0.00274 0.04779 -0.02606" fullinertia="0.001811 0.001419 0.001281 3.68e-05 -3.44e-05 0.000171"/>
        <joint name="left_hip_pitch_joint" class="88Nm" axis="0 1 0" range="-2.5307 2.8798"/>
        <geom class="motor" size="0.046" fromto="0 -0.005 0 0 0.06 0"/>
        <body name="left_hip_roll_link" pos="0 0.052 -0.030465" euler="0 -0.1749 0">
          <inertial mass="1.52" pos="0.02981 -0.00104 -0.08793" fullinertia="0.002377 0.002412 0.001659 -3.8e-06 -0.0003908 1.84e-05"/>
          <joint name="left_hip_roll_joint" class="139Nm" axis="1 0 0" range="-0.5236 2.9671"/>
          <geom name="left_hip" size="0.045" fromto="0.025 0 -0.005 0.025 0 -0.09"/>
          <body name="left_hip_yaw_link" pos="0.025001 0 -0.12412">
            <inertial mass="1.702" pos="-0.05771 -0.01098 -0.15078" fullinertia="0.005777 0.007612 0.003149 -0.0005411 -0.002395 -0.0007072"/>
            <joint name="left_hip_yaw_joint" class="88Nm" axis="0 0 1" range="-2.7576 2.7576"/>
            <geom name="left_thigh" size="0.05" fromto="-0.01 0 -0.03 -0.06 0 -0.15"/>
            <body name="left_knee_link" pos="-0.078273 0.0021489 -0.17734" euler="0 0.1749 0">
              <inertial mass="1.932" pos="0.00546 0.00396 -0.12074" fullinertia="0.01133 0.01128 0.001517 4.82e-05 -4.49e-05 -0.0007146"/>
              <joint name="left_knee_joint" class="139Nm" axis="0 1 0" range="-0.0873 2.8798"/>
              <geom name="left_shin" size="0.042" fromto="0.005 0 -0.02 0.008 0 -0.15"/>
              <geom name="left_ankle" size="0.026" fromto="0.008 0 -0.17 0.003 0 -0.275"/>
              <geom class="motor" size="0.036" fromto="0 -0.045 0 0 0.045 0"/>
              <body name="left_ankle_pitch_link" pos="0 -9.4445e-05 -0.30001">
                <inertial mass="0.074" pos="-0.00727 0 0.01114" fullinertia="8.4e-06 1.89e-05 1.26e-05 0 -2.9e-06 0"/>
                <joint name="left_ankle_pitch_joint" class="50Nm" axis="0 1 0" range="-0.8727 0.5236"/>
                <body name="left_ankle_roll_link" pos="0 0 -0.017558">
                  <inertial mass="0.608" pos="0.0265 0 -0.01642" fullinertia="0.0002231 0.001616 0.001667 2e-07 8.91e-05 -1e-07"/>
                  <joint name="left_ankle_roll_joint" class="50Nm" axis="1 0 0" range="-0.2618 0.2618"/>
                  <geom name="left_foot" class="foot"/>
                  <geom class="trim" size="0.085 0.03 0.022" pos="0.038 0 -0.013"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>

      <body name="right_hip_pitch_link" pos="0 -0.064452 -0.1027">
        <inertial mass="1.35" pos="0.00274 -0.04779 -0.02606" fullinertia="0.001811 0.001419 0.001281 -3.68e-05 -3.44e-05 -0.000171"/>
        <joint name="right_hip_pitch_joint" class="88Nm" axis="0 1 0" range="-2.5307 2.8798"/>
        <geom class="motor" size="0.046" fromto="0 0.005 0 0 -0.06 0"/>
        <body name="right_hip_roll_link" pos="0 -0.052 -0.030465" euler="0 -0.1749 0">
          <inertial mass="1.52" pos="0.02981 0.00104 -0.08793" fullinertia="0.002377 0.002412 0.001659 3.8e-06 -0.0003908 -1.84e-05"/>
          <joint name="right_hip_roll_joint" class="139Nm" axis="1 0 0" range="-2.9671 0.5236"/>
          <geom name="right_hip" size="0.045" fromto="0.025 0 -0.005 0.025 0 -0.09"/>
          <body name="right_hip_yaw_link" pos="0.025001 0 -0.12412">
            <inertial mass="1.702" pos="-0.05771 0.01098 -0.15078" fullinertia="0.005777 0.007612 0.003149 0.0005411 -0.002395 0.0007072"/>
            <joint name="right_hip_yaw_joint" class="88Nm" axis="0 0 1" range="-2.7576 2.7576"/>
            <geom name="right_thigh" size="0.05" fromto="-0.01 0 -0.03 -0.06 0 -0.15"/>
            <body name="right_knee_link" pos="-0.078273 -0.0021489 -0.17734" euler="0 0.1749 0">
              <inertial mass="1.932" pos="0.00546 -0.00396 -0.12074" fullinertia="0.01133 0.01128 0.001517 -4.82e-05 4.49e-05 0.0007146"/>
              <joint name="right_knee_joint" class="139Nm" axis="0 1 0" range="-0.0873 2.8798"/>
              <geom name="right_shin" size="0.042" fromto="0.005 0 -0.02 0.008 0 -0.15"/>
              <geom name="right_ankle" size="0.026" fromto="0.008 0 -0.17 0.003 0 -0.275"/>
              <geom class="motor" size="0.036" fromto="0 0.045 0 0 -0.045 0"/>
              <body name="right_ankle_pitch_link" pos="0 9.4445e-05 -0.30001">
                <inertial mass="0.074" pos="-0.00727 0 0.01114" fullinertia="8.4e-06 1.89e-05 1.26e-05 0 -2.9e-06 0"/>
                <joint name="right_ankle_pitch_joint" class="50Nm" axis="0 1 0" range="-0.8727 0.5236"/>
                <body name="right_ankle_roll_link" pos="0 0 -0.017558">
                  <inertial mass="0.608" pos="0.0265 0 -0.01642" fullinertia="0.0002231 0.001616 0.001667 -2e-07 8.91e-05 1e-07"/>
                  <joint name="right_ankle_roll_joint" class="50Nm" axis="1 0 0" range="-0.2618 0.2618"/>
                  <geom name="right_foot" class="foot"/>
                  <geom class="trim" size="0.085 0.03 0.022" pos="0.038 0 -0.013"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>

      <body name="waist_yaw_link">
        <inertial mass="0.214" pos="0.00349 0.00023 0.01803" fullinertia="0.0001067 0.0001042 0.0001625 2.7e-06 -7.6e-06 -2e-07"/>
        <joint name="waist_yaw_joint" class="88Nm" axis="0 0 1" range="-2.618 2.618"/>
        <geom class="motor" size="0.045" fromto="0 0 -0.03 0 0 0.09"/>
        <body name="waist_roll_link" pos="-0.0039635 0 0.044">
          <inertial mass="0.086" pos="0 2e-05 0" fullinertia="7.1e-06 6.3e-06 8.2e-06 0 0 0"/>
          <joint name="waist_roll_joint" class="50Nm" axis="1 0 0" range="-0.52 0.52"/>
          <body name="torso_link">
            <inertial mass="7.818" pos="0.00203 0.00034 0.18457" fullinertia="0.1217 0.1098 0.02752 3.11e-05 -0.003742 -1.55e-05"/>
            <joint name="waist_pitch_joint" class="50Nm" axis="0 1 0" range="-0.52 0.52"/>
            <geom name="belly" size="0.066" fromto="0.005 -0.02 0.095 0.005 0.02 0.095"/>
            <geom name="chest" size="0.072" fromto="0.004 -0.028 0.235 0.004 0.028 0.235"/>
            <geom name="head" class="dark" size="0.06" fromto="0.008 0 0.395 0.008 0 0.425"/>
            <geom class="shell" type="box" size="0.066 0.086 0.07" pos="0.004 0 0.165"/>
            <geom class="motor" size="0.03" fromto="0 0 0.29 0 0 0.35"/>
            <geom class="visor" size="0.035 0.048 0.045" pos="0.04 0 0.41"/>

            <body name="left_shoulder_pitch_link" pos="0.0039563 0.10022 0.24778" euler="0.2793 0 -0.0002">
              <inertial mass="0.718" pos="0 0.03589 -0.01163" fullinertia="0.0004291 0.000453 0.000423 -9.2e-06 6.4e-06 2.26e-05"/>
              <joint name="left_shoulder_pitch_joint" class="25Nm" axis="0 1 0" range="-3.0892 2.6704"/>
              <geom class="shell" size="0.04" fromto="0 0 0 0 0.038 -0.01"/>
              <body name="left_shoulder_roll_link" pos="0 0.038 -0.013831" euler="-0.2793 0 0">
                <inertial mass="0.643" pos="-0.00023 0.00727 -0.06324" fullinertia="0.0006177 0.0006912 0.0003894 -1e-06 8.7e-06 -5.3e-06"/>
                <joint name="left_shoulder_roll_joint" class="25Nm" axis="1 0 0" range="-1.5882 2.2515"/>
                <body name="left_shoulder_yaw_link" pos="0 0.00624 -0.1032">
                  <inertial mass="0.734" pos="0.01077 -0.00295 -0.07201" fullinertia="0.0009988 0.001061 0.0004354 7.9e-06 0.0001412 -2.86e-05"/>
                  <joint name="left_shoulder_yaw_joint" class="25Nm" axis="0 0 1" range="-2.618 2.618"/>
                  <geom name="left_upper_arm" size="0.032" fromto="0 0 0.06 0.008 0 -0.065"/>
                  <body name="left_elbow_link" pos="0.015783 0 -0.080518">
                    <inertial mass="0.6" pos="0.06496 0.00445 -0.01006" fullinertia="0.0002891 0.0004152 0.0004197 6.53e-05 1.72e-05 -5.6e-06"/>
                    <joint name="left_elbow_joint" class="25Nm" axis="0 1 0" range="-1.0472 2.0944"/>
                    <geom name="left_forearm" size="0.03" fromto="0 0 -0.006 0.09 0 -0.01"/>
                    <geom class="motor" size="0.026" fromto="0 -0.034 0 0 0.034 0"/>
                    <body name="left_wrist_roll_link" pos="0.1 0.00188791 -0.01">
                      <inertial mass="0.08544" pos="0.01714 0.00054 0" fullinertia="4.82e-05 3.72e-05 5.48e-05 -4.2e-06 0 0"/>
                      <joint name="left_wrist_roll_joint" class="25Nm" axis="1 0 0" range="-1.9722 1.9722"/>
                      <body name="left_wrist_pitch_link" pos="0.038 0 0">
                        <inertial mass="0.484" pos="0.023 -0.00112 -0.00112" fullinertia="0.0001658 0.0004295 0.0004295 -1.23e-05 1.23e-05 8e-07"/>
                        <joint name="left_wrist_pitch_joint" class="5Nm" axis="0 1 0" range="-1.6144 1.6144"/>
                        <geom name="left_wrist" size="0.027" fromto="-0.01 0 0 0.05 0 0"/>
                        <body name="left_wrist_yaw_link" pos="0.046 0 0">
                          <inertial mass="0.2546" pos="0.07082 0.00019 0.00162" fullinertia="0.0001504 0.0006431 0.0005601 3.76e-05 -3e-06 3.8e-06"/>
                          <joint name="left_wrist_yaw_joint" class="5Nm" axis="0 0 1" range="-1.6144 1.6144"/>
                          <geom name="left_hand" class="dark" size="0.022" fromto="0.06 0 0 0.145 -0.01 0"/>
                          <geom class="trim" size="0.06 0.018 0.042" pos="0.105 -0.003 0.003"/>
                        </body>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>

            <body name="right_shoulder_pitch_link" pos="0.0039563 -0.10021 0.24778" euler="-0.2793 0 0.0002">
              <inertial mass="0.718" pos="0 -0.03589 -0.01163" fullinertia="0.0004291 0.000453 0.000423 9.2e-06 6.4e-06 -2.26e-05"/>
              <joint name="right_shoulder_pitch_joint" class="25Nm" axis="0 1 0" range="-3.0892 2.6704"/>
              <geom class="shell" size="0.04" fromto="0 0 0 0 -0.038 -0.01"/>
              <body name="right_shoulder_roll_link" pos="0 -0.038 -0.013831" euler="0.2793 0 0">
                <inertial mass="0.643" pos="-0.00023 -0.00727 -0.06324" fullinertia="0.0006177 0.0006912 0.0003894 1e-06 8.7e-06 5.3e-06"/>
                <joint name="right_shoulder_roll_joint" class="25Nm" axis="1 0 0" range="-2.2515 1.5882"/>
                <body name="right_shoulder_yaw_link" pos="0 -0.00624 -0.1032">
                  <inertial mass="0.734" pos="0.01077 0.00295 -0.07201" fullinertia="0.0009988 0.001061 0.0004354 -7.9e-06 0.0001412 2.86e-05"/>
                  <joint name="right_shoulder_yaw_joint" class="25Nm" axis="0 0 1" range="-2.618 2.618"/>
                  <geom name="right_upper_arm" size="0.032" fromto="0 0 0.06 0.008 0 -0.065"/>
                  <body name="right_elbow_link" pos="0.015783 0 -0.080518">
                    <inertial mass="0.6" pos="0.06496 -0.00445 -0.01006" fullinertia="0.0002891 0.0004152 0.0004197 -6.53e-05 1.72e-05 5.6e-06"/>
                    <joint name="right_elbow_joint" class="25Nm" axis="0 1 0" range="-1.0472 2.0944"/>
                    <geom name="right_forearm" size="0.03" fromto="0 0 -0.006 0.09 0 -0.01"/>
                    <geom class="motor" size="0.026" fromto="0 0.034 0 0 -0.034 0"/>
                    <body name="right_wrist_roll_link" pos="0.1 -0.00188791 -0.01">
                      <inertial mass="0.08544" pos="0.01714 -0.00054 0" fullinertia="4.82e-05 3.72e-05 5.48e-05 4.2e-06 0 0"/>
                      <joint name="right_wrist_roll_joint" class="25Nm" axis="1 0 0" range="-1.9722 1.9722"/>
                      <body name="right_wrist_pitch_link" pos="0.038 0 0">
                        <inertial mass="0.484" pos="0.023 0.00112 -0.00112" fullinertia="0.0001658 0.0004295 0.0004295 1.23e-05 1.23e-05 -8e-07"/>
                        <joint name="right_wrist_pitch_joint" class="5Nm" axis="0 1 0" range="-1.6144 1.6144"/>
                        <geom name="right_wrist" size="0.027" fromto="-0.01 0 0 0.05 0 0"/>
                        <body name="right_wrist_yaw_link" pos="0.046 0 0">
                          <inertial mass="0.2546" pos="0.07082 -0.00019 0.00162" fullinertia="0.0001504 0.0006431 0.0005601 -3.76e-05 -3e-06 -3.8e-06"/>
                          <joint name="right_wrist_yaw_joint" class="5Nm" axis="0 0 1" range="-1.6144 1.6144"/>
                          <geom name="right_hand" class="dark" size="0.022" fromto="0.06 0 0 0.145 0.01 0"/>
                          <geom class="trim" size="0.06 0.018 0.042" pos="0.105 0.003 0.003"/>
                        </body>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <!-- These meet at a joint, with a small link between them. -->
  <contact>
    <exclude body1="left_knee_link" body2="left_ankle_roll_link"/>
    <exclude body1="right_knee_link" body2="right_ankle_roll_link"/>
    <exclude body1="left_elbow_link" body2="left_wrist_pitch_link"/>
    <exclude body1="right_elbow_link" body2="right_wrist_pitch_link"/>
    <exclude body1="pelvis" body2="left_hip_roll_link"/>
    <exclude body1="pelvis" body2="right_hip_roll_link"/>
  </contact>

  <!-- The stiffnesses are those that Unitree deploys with a policy of the legs. Hips, knees and waist have more damping. -->
  <actuator>
    <position name="left_hip_pitch_joint" joint="left_hip_pitch_joint" class="88Nm" kp="100" kv="4"/>
    <position name="left_hip_roll_joint" joint="left_hip_roll_joint" class="139Nm" kp="100" kv="4"/>
    <position name="left_hip_yaw_joint" joint="left_hip_yaw_joint" class="88Nm" kp="100" kv="4"/>
    <position name="left_knee_joint" joint="left_knee_joint" class="139Nm" kp="150" kv="5"/>
    <position name="left_ankle_pitch_joint" joint="left_ankle_pitch_joint" class="50Nm" kp="40" kv="2"/>
    <position name="left_ankle_roll_joint" joint="left_ankle_roll_joint" class="50Nm" kp="40" kv="2"/>
    <position name="right_hip_pitch_joint" joint="right_hip_pitch_joint" class="88Nm" kp="100" kv="4"/>
    <position name="right_hip_roll_joint" joint="right_hip_roll_joint" class="139Nm" kp="100" kv="4"/>
    <position name="right_hip_yaw_joint" joint="right_hip_yaw_joint" class="88Nm" kp="100" kv="4"/>
    <position name="right_knee_joint" joint="right_knee_joint" class="139Nm" kp="150" kv="5"/>
    <position name="right_ankle_pitch_joint" joint="right_ankle_pitch_joint" class="50Nm" kp="40" kv="2"/>
    <position name="right_ankle_roll_joint" joint="right_ankle_roll_joint" class="50Nm" kp="40" kv="2"/>
    <position name="waist_yaw_joint" joint="waist_yaw_joint" class="88Nm" kp="300" kv="5"/>
    <position name="waist_roll_joint" joint="waist_roll_joint" class="50Nm" kp="300" kv="5"/>
    <position name="waist_pitch_joint" joint="waist_pitch_joint" class="50Nm" kp="300" kv="5"/>
    <position name="left_shoulder_pitch_joint" joint="left_shoulder_pitch_joint" class="25Nm" kp="100" kv="2"/>
    <position name="left_shoulder_roll_joint" joint="left_shoulder_roll_joint" class="25Nm" kp="100" kv="2"/>
    <position name="left_shoulder_yaw_joint" joint="left_shoulder_yaw_joint" class="25Nm" kp="50" kv="2"/>
    <position name="left_elbow_joint" joint="left_elbow_joint" class="25Nm" kp="50" kv="2"/>
    <position name="left_wrist_roll_joint" joint="left_wrist_roll_joint" class="25Nm" kp="20" kv="1"/>
    <position name="left_wrist_pitch_joint" joint="left_wrist_pitch_joint" class="5Nm" kp="20" kv="1"/>
    <position name="left_wrist_yaw_joint" joint="left_wrist_yaw_joint" class="5Nm" kp="20" kv="1"/>
    <position name="right_shoulder_pitch_joint" joint="right_shoulder_pitch_joint" class="25Nm" kp="100" kv="2"/>
    <position name="right_shoulder_roll_joint" joint="right_shoulder_roll_joint" class="25Nm" kp="100" kv="2"/>
    <position name="right_shoulder_yaw_joint" joint="right_shoulder_yaw_joint" class="25Nm" kp="50" kv="2"/>
    <position name="right_elbow_joint" joint="right_elbow_joint" class="25Nm" kp="50" kv="2"/>
    <position name="right_wrist_roll_joint" joint="right_wrist_roll_joint" class="25Nm" kp="20" kv="1"/>
    <position name="right_wrist_pitch_joint" joint="right_wrist_pitch_joint" class="5Nm" kp="20" kv="1"/>
    <position name="right_wrist_yaw_joint" joint="right_wrist_yaw_joint" class="5Nm" kp="20" kv="1"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0 0.76 1 0 0 0  -0.312 0 0 0.669 -0.363 0  -0.312 0 0 0.669 -0.363 0  0 0 0  0.2 0.2 0 0.6 0 0 0  0.2 -0.2 0 0.6 0 0 0"
         ctrl="-0.312 0 0 0.669 -0.363 0  -0.312 0 0 0.669 -0.363 0  0 0 0  0.2 0.2 0 0.6 0 0 0  0.2 -0.2 0 0.6 0 0 0"/>
  </keyframe>
</mujoco>
