"""Loading an MJCF file, and copying or saving it with everything that it refers to."""

import os
import shutil
import warnings
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from simreal._util.errors import SimrealError, one_line, require_known
from simreal._util.storage import write_atomically

GRAVITY = 9.81
SHOW_ONLY = 2
"""The geom group for what is drawn and never collides, as in MuJoCo's own models."""
HIDDEN = 3
"""The group for what collides and is not drawn."""
WARP_SOLVER = "warp_solver"
"""The custom text in which a model names the solver for MuJoCo Warp, if that lacks its own."""
PLACES = {"geom_pos", "geom_quat", "body_pos", "body_quat"}  # the fields that say where a model's parts are
MODEL_FILE, ASSET_FOLDER = "model.xml", "assets"
_OTHER_LEG = 1 << 20  # a bit of the collision masks
_LINKS_BELOW_THE_KNEE = 3
_FOLDER_ATTRIBUTES = ("meshdir", "texturedir", "assetdir")


def load_spec(path: Path) -> mujoco.MjSpec:
    if not path.is_file():
        raise SimrealError(f"The model {path} does not exist. Check its path.")
    # Gymnasium's models use it, and their users can do nothing about that.
    warnings.filterwarnings("ignore", "compiler attribute 'settotalmass' is deprecated")
    try:
        spec = mujoco.MjSpec.from_file(str(path.absolute()))
        spec.compile()
    except ValueError as error:
        raise SimrealError(f"MuJoCo cannot load {path}: {one_line(error)}.") from None
    spec.option.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)  # a batch has no room for who sleeps
    spec.visual.global_.bvactive = False  # bookkeeping for the viewer, paid for at every step
    return spec


def silence_warnings() -> None:
    """Divergence is counted and reported once; MuJoCo would print it per world and write MUJOCO_LOG.TXT."""
    log = mujoco.MjLogConfig.get()
    log.logto_console = log.logto_file = False
    log.set()


def names(model: mujoco.MjModel, kind: str) -> list[str]:
    """The names of a model's bodies, joints, geoms and so on. One that has no name is called `#index`."""
    object_type = mujoco.mju_str2Type(kind)
    count = getattr(model, {"joint": "njnt", "camera": "ncam", "equality": "neq"}.get(kind, f"n{kind}"))
    return [mujoco.mj_id2name(model, object_type, index) or f"#{index}" for index in range(count)]


def model_files(path: Path) -> set[Path]:
    """A model's own file, and its includes, meshes and textures."""
    load_spec(path)  # refuses, in our words, one that cannot be read
    listed = [_normalized(file) for file in mujoco.mju_getXMLDependencies(str(_normalized(path)))]
    return {_locate(file, _normalized(path), listed) for file in listed}


def copy_model(path: Path, folder: Path) -> Path:
    """Copy a model with its includes, meshes and textures, and return the path of the copy.

    The files themselves are copied because MuJoCo's XML writer drops comments, and its binary format
    belongs to one version of MuJoCo.
    """
    main, files = _normalized(path), model_files(path)
    root = Path(os.path.commonpath([file.parent for file in files]))
    trees = {}
    for file in files:
        target = folder / file.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
        if target.suffix.lower() == ".xml":
            with suppress(ElementTree.ParseError):  # MuJoCo's parser is the more lenient
                trees[target] = ElementTree.parse(target)
    copy = folder / main.relative_to(root)
    _make_paths_relative(trees, root, folder, copy.parent)
    return copy


def save_model(spec: mujoco.MjSpec, folder: Path) -> Path:
    """Write an edited model as one file, with its meshes and textures in a folder beside it."""
    spec.compile()
    spec.compiler.savecompiled = spec.compiler.savecanonical = False  # as it was written, and to all digits
    try:
        root = ElementTree.fromstring(spec.to_xml())
    except mujoco.FatalError as error:
        raise SimrealError(f"MuJoCo cannot write this model as one file: {one_line(error)}.") from None
    copies: dict[Path, str] = {}
    for element in root.iter():
        if element.tag == "compiler":
            element.attrib = {key: value for key, value in element.attrib.items() if key not in _FOLDER_ATTRIBUTES}
        for key in (key for key in element.attrib if key.startswith("file")):
            own_folder = spec.texturedir if element.tag == "texture" else spec.meshdir
            source = Path(spec.modelfiledir, own_folder, element.attrib[key])
            if source not in copies:
                name = f"{ASSET_FOLDER}/{source.name}"
                copies[source] = name if name not in copies.values() else f"{ASSET_FOLDER}/{len(copies)}_{source.name}"
                (folder / ASSET_FOLDER).mkdir(exist_ok=True)
                shutil.copyfile(source, folder / copies[source])
            element.set(key, copies[source])
    write_atomically(folder / MODEL_FILE, ElementTree.tostring(root, encoding="unicode") + "\n")
    return folder / MODEL_FILE


def let_all_collide(spec: mujoco.MjSpec) -> None:
    spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = int(geom.group != SHOW_ONLY)


def let_legs_collide(spec: mujoco.MjSpec, feet: list[str]) -> None:
    """A biped's shins and feet then meet those of its other leg, and nothing else that they did not."""
    model = spec.compile()
    require_known("geom in task.feet", feet, names(model, "geom"))
    if len(feet) != 2:
        raise SimrealError("task.legs_collide is for a robot with two feet. Leave it out.")
    for foot, mask in zip(feet, ("contype", "conaffinity"), strict=True):
        links = [model.body_weldid[model.geom(foot).bodyid[0]]]
        while len(links) < _LINKS_BELOW_THE_KNEE:
            links.append(model.body_weldid[model.body_parentid[links[-1]]])
        for geom in spec.geoms:
            if model.body_weldid[model.geom_bodyid[geom.id]] in {*links} - {0} and geom.group != SHOW_ONLY:
                setattr(geom, mask, getattr(geom, mask) | _OTHER_LEG)


def weld(spec: mujoco.MjSpec, joints: list[str]) -> None:
    """Fix those hinges and slides at zero, and remove their actuators."""
    if not joints:
        return
    model = spec.compile()
    require_known("joint to weld", joints, one_axis_joints(model))
    is_kept = ~np.isin(range(model.nq), [model.joint(name).qposadr[0] for name in joints])
    is_still_driven = np.array([actuator.target not in joints for actuator in spec.actuators], bool)
    actuators = [actuator for actuator in spec.actuators if actuator.target in joints]
    for element in (*spec.keys, *actuators, *map(spec.joint, joints)):
        spec.delete(element)
    for key in map(model.key, range(model.nkey)):
        spec.add_key(name=key.name, qpos=key.qpos[is_kept], ctrl=key.ctrl[is_still_driven])


def on_a_stand(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """A copy whose base is held level, with nothing to touch."""
    spec = spec.copy()
    model = spec.compile()
    is_kept = np.ones(model.nq, bool)
    is_kept[model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE, None] + np.arange(7)] = False
    for element in (*spec.keys, *(joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE)):
        spec.delete(element)
    for key in map(model.key, range(model.nkey)):
        spec.add_key(name=key.name, qpos=key.qpos[is_kept], ctrl=key.ctrl)
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    return spec


def one_axis_joints(model: mujoco.MjModel) -> dict[str, int]:
    """The hinges and slides."""
    kinds = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
    return {name: joint for joint, name in enumerate(names(model, "joint")) if model.jnt_type[joint] in kinds}


def link_lengths(model: mujoco.MjModel) -> dict[str, float]:
    """For each hinge and slide that hangs from another: the distance between the two."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    joints, lengths = one_axis_joints(model), {}
    for name, joint in joints.items():
        before = model.body_jntadr[model.body_weldid[model.body_parentid[model.jnt_bodyid[joint]]]]
        if before in joints.values():
            lengths[name] = round(float(np.linalg.norm(data.xanchor[joint] - data.xanchor[before])), 5)
    return lengths


def robot_root(model: mujoco.MjModel) -> int:
    """The child of the world that the robot hangs from: the one with the most actuators, and then the most joints."""
    transmission, targets = mujoco.mjtTrn, model.actuator_trnid[:, 0]
    on_joints = np.isin(model.actuator_trntype, [int(transmission.mjTRN_JOINT), int(transmission.mjTRN_JOINTINPARENT)])
    on_sites = model.actuator_trntype == transmission.mjTRN_SITE
    driven = np.concatenate([model.jnt_bodyid[targets[on_joints]], model.site_bodyid[targets[on_sites]]])
    actuators = np.bincount(model.body_rootid[driven], minlength=model.nbody)
    joints = np.bincount(model.body_rootid[model.jnt_bodyid], minlength=model.nbody)
    return max(range(model.nbody), key=lambda root: (actuators[root], joints[root]))


def free_joint(model: mujoco.MjModel, body: int) -> int | None:
    joint = int(model.body_jntadr[body])
    return joint if joint >= 0 and model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE else None


def floating_base(model: mujoco.MjModel) -> int | None:
    """The robot's free joint, if it has one. A loose object's does not count."""
    return free_joint(model, robot_root(model))


def imu_joint(model: mujoco.MjModel) -> int | None:
    """The free joint that `gyro` and `orientation` are of. Beside a fixed robot, it can only be a loose object's."""
    free = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE).tolist()
    return next((joint for joint in (floating_base(model), *free) if joint is not None), None)


def is_floating(model: mujoco.MjModel) -> bool:
    """Whether the robot has a floating base that carries further joints, as a legged one does."""
    root = robot_root(model)
    return free_joint(model, root) is not None and (model.body_rootid[model.jnt_bodyid] == root).sum() > 1


def _normalized(path: str | Path) -> Path:
    """Without `..`, but with links left as they are, since other paths are relative to those."""
    return Path(os.path.normpath(Path(path).absolute()))


def _locate(file: Path, main: Path, listed: list[Path]) -> Path:
    """MuJoCo also finds an asset beside the included file that names it, but lists it as beside the main one."""
    beside_others = (_normalized(other.parent / os.path.relpath(file, main.parent)) for other in listed)
    return next((candidate for candidate in (file, *beside_others) if candidate.is_file()), file)


def _make_paths_relative(
    trees: dict[Path, "ElementTree.ElementTree[ElementTree.Element]"], root: Path, folder: Path, home: Path
) -> None:
    """Point absolute paths into the copy, or it would still depend on the user's files."""

    def moved(value: str) -> Path:
        return folder / os.path.relpath(value, root) if Path(value).is_absolute() else home / value

    folders: dict[str, str] = {}
    for tree in trees.values():
        for compiler in tree.iter("compiler"):
            folders |= compiler.attrib
    for file, tree in trees.items():
        changed = False
        for element in tree.iter():
            own_folder = {"mesh": "meshdir", "hfield": "meshdir", "texture": "texturedir"}.get(element.tag)
            base = moved(folders.get(own_folder, folders.get("assetdir", ""))) if own_folder else home
            for key, value in element.attrib.items():
                if (key.startswith("file") or key in _FOLDER_ATTRIBUTES) and Path(value).is_absolute():
                    element.set(key, os.path.relpath(moved(value), base))
                    changed = True
        if changed:
            tree.write(file, encoding="utf-8")
