"""The robots of example-robot-data, through `new` and `check`: python benchmarks/robots.py SHARE [NAME ...]

SHARE is the folder that holds example-robot-data/. A picture of each task is left beside its result, to be looked at.
Without a display, set MUJOCO_GL=osmesa.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import mujoco
from common import RESULTS, cell
from PIL import Image

import simreal

ROBOTS = {  # one file for each robot
    "walk": "a1 alexander_v1.lowerBodyOnly anymal_b*/*/anymal anymal_c*/*/anymal anymal-kinova b1 b1-z1 "
    "bolt centauro g1_29dof_rev_1_0 go1 go2 human hyq_no_sensors icub_reduced laikago quadruped romeo_small "
    "simple_humanoid solo solo12 talos_reduced",
    "reach": "TwoDofs alex_nub_hands baxter finger_edu kinova panda pr2 so100 so101 talos_left_arm tiago "
    "tiago_pro ur3_robot ur5_robot ur10_robot xarm7 z1",
}


def tried(robot, template, folder):
    began = time.perf_counter()
    try:
        simreal.new(robot, template=template, out=folder)
    except simreal.SimrealError as error:
        return {"outcome": f"refused: {error}"}
    seconds = time.perf_counter() - began
    draw(folder)
    try:
        problems = simreal.check(str(folder)).problems
    except simreal.SimrealError as error:
        problems = [str(error)]
    megabytes = sum(file.stat().st_size for file in folder.rglob("*")) / 1e6
    return {"outcome": f"FAILS: {problems}" if problems else "a task", "seconds": seconds, "MB": megabytes}


def draw(folder):
    model = mujoco.MjModel.from_xml_path(str(folder / "model.xml"))
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)
    with mujoco.Renderer(model, 300, 300) as renderer:
        renderer.update_scene(data)
        Image.fromarray(renderer.render()).save(folder.with_suffix(".png"))


def main(share, *chosen):
    os.environ["ROS_PACKAGE_PATH"] = share
    for template, files in ROBOTS.items():
        for pattern in (each for each in files.split() if not chosen or each in chosen):
            robot = next(Path(share, "example-robot-data").rglob(f"{pattern}.urdf"))
            name = f"robots-{pattern.partition('*')[0].partition('.')[0]}"
            cell(name, partial(tried, robot, template, RESULTS / name))


if __name__ == "__main__":
    main(*sys.argv[1:])
