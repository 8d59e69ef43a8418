<!-- Go1 with what a state estimator would add. Velocity and the upward direction are in the trunk's frame. -->
<mujoco model="go1_tracked">
  <include file="go1.xml"/>
  <sensor>
    <framepos name="position" objtype="xbody" objname="trunk"/>
    <framezaxis name="up" objtype="xbody" objname="world" reftype="xbody" refname="trunk"/>
    <velocimeter name="velocity" site="trunk"/>
  </sensor>
</mujoco>
