"""The things in a scene, by name. Every tensor has one row per world, in float64."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from simreal._util.errors import require_known
from simreal.control.rotations import multiply, to_matrix
from simreal.sim.contacts import Contacts
from simreal.sim.model import free_joint, names, one_axis_joints, robot_root
from simreal.sim.worlds import Worlds
from simreal.spec.patterns import matching


class Joint(NamedTuple):
    """Live views of one hinge or slide."""

    position: Tensor
    velocity: Tensor


class Entity:
    """A child of the world with all that hangs from it: a robot, or a loose object.

    Its attributes are live views, so writing them sets the state. Only a body on a free joint has a pose to write.
    """

    def __init__(self, worlds: Worlds, root: int) -> None:
        model = worlds.model
        self.name = names(model, "body")[root]
        base = free_joint(model, root)
        in_tree = np.flatnonzero(model.body_rootid[model.jnt_bodyid] == root).tolist()
        joints = [joint for joint in in_tree if joint != base]
        all_names = names(model, "joint")
        self.joint_names = [all_names[joint] for joint in joints]
        widths = np.diff(model.jnt_qposadr, append=model.nq)
        self.coordinate_names = [all_names[joint] for joint in joints for _ in range(widths[joint])]
        """The joint of each column of `joint_pos`. A ball has four."""
        self.joint_pos = worlds.qpos[:, _columns(joints, model.jnt_qposadr, model.nq)]
        self.joint_vel = worlds.qvel[:, _columns(joints, model.jnt_dofadr, model.nv)]
        if base is None:
            pose = torch.tensor(np.append(model.body_pos[root], model.body_quat[root])).expand(worlds.count, 7)
            twist = torch.zeros(6, dtype=torch.float64).expand(worlds.count, 6)
        else:
            pose = worlds.qpos[:, model.jnt_qposadr[base] :][:, :7]
            twist = worlds.qvel[:, model.jnt_dofadr[base] :][:, :6]
        self.is_floating = base is not None
        self.position = pose[:, :3]
        self.orientation = pose[:, 3:]
        """A quaternion w, x, y, z that turns its own frame into the world's."""
        self.velocity = twist[:, :3]
        """In the world's frame."""
        self.angular_velocity = twist[:, 3:]
        """In its own frame, as a gyro reads it."""

    @property
    def rotation(self) -> Tensor:
        """[worlds, 3, 3], whose columns are its own axes."""
        return to_matrix(self.orientation)

    @property
    def local_velocity(self) -> Tensor:
        return (self.velocity[:, :, None] * self.rotation).sum(1)

    @property
    def up(self) -> Tensor:
        """The world's z axis, in its own frame."""
        return self.rotation[:, 2]

    @property
    def heading(self) -> Tensor:
        rotation = self.rotation
        return torch.atan2(rotation[:, 1, 0], rotation[:, 0, 0])

    def around(self, offsets: Tensor) -> Tensor:
        """[n, 2] metres ahead and to the left -> [worlds, n, 2] in the world's x and y."""
        turned = torch.view_as_complex(offsets.double().contiguous()) * (1j * self.heading).exp()[:, None]
        return self.position[:, None, :2] + torch.view_as_real(turned)

    def face(self, ids: Tensor, heading: Tensor) -> None:
        """Set it level in those worlds, turned by `heading` about z."""
        zeros = torch.zeros_like(heading)
        self.orientation[ids] = torch.stack([(heading / 2).cos(), zeros, zeros, (heading / 2).sin()], 1).double()


class Frames:
    """The pose of a body, geom or site; or of several, with an axis for them after the worlds'."""

    def __init__(self, worlds: Worlds, kind: str, ids: int | list[int]) -> None:
        self.ids = ids
        self.index = ids if isinstance(ids, int) else torch.tensor(ids)
        self.positions = worlds.derived("xpos" if kind == "body" else f"{kind}_xpos")
        self.body_orientations = worlds.derived("xquat")
        model = worlds.model
        bodies = torch.tensor(ids if kind == "body" else getattr(model, f"{kind}_bodyid")[ids]).long()
        self.bodies = bodies if bodies.dim() else int(bodies)
        self.mounting = torch.tensor([1.0, 0, 0, 0] if kind == "body" else getattr(model, f"{kind}_quat")[ids])

    @property
    def position(self) -> Tensor:
        return self.positions[:, self.index]

    @property
    def rotation(self) -> Tensor:
        """Its columns are the frame's own axes."""
        of_bodies = self.body_orientations[:, self.bodies]
        orientation = multiply(of_bodies, self.mounting.to(of_bodies).expand_as(of_bodies))
        return to_matrix(orientation).view(*of_bodies.shape[:-1], 3, 3)


class Scene:
    """Finds things by name. Frames and contacts are one physics step old after a step, as after `mj_step`."""

    def __init__(self, worlds: Worlds) -> None:
        self.worlds = worlds
        self.model = worlds.model
        self.robot = Entity(worlds, robot_root(self.model))

    def entity(self, name: str) -> Entity:
        bodies = names(self.model, "body")
        roots = [bodies[body] for body in range(1, self.model.nbody) if self.model.body_parentid[body] == 0]
        require_known("child of the world", [name], roots)
        return Entity(self.worlds, bodies.index(name))

    def joint(self, name: str) -> Joint:
        joints = one_axis_joints(self.model)
        require_known("joint", [name], joints)
        joint = self.model.joint(joints[name])
        return Joint(self.worlds.qpos[:, joint.qposadr[0]], self.worlds.qvel[:, joint.dofadr[0]])

    def body(self, name: str | list[str]) -> Frames:
        return self._frames("body", name)

    def geom(self, name: str | list[str]) -> Frames:
        return self._frames("geom", name)

    def site(self, name: str | list[str]) -> Frames:
        return self._frames("site", name)

    def contacts(self, name: str) -> Contacts:
        """One of `task.contacts`."""
        return Contacts(self.worlds, name)

    def _frames(self, kind: str, name: str | list[str]) -> Frames:
        known = names(self.model, kind)
        if isinstance(name, list):
            return Frames(self.worlds, kind, [known.index(each) for each in matching(name, known, kind)])
        require_known(kind, [name], known)
        return Frames(self.worlds, kind, known.index(name))


def _columns(joints: list[int], addresses: np.ndarray, size: int) -> slice:
    """MuJoCo numbers a tree's joints one after another."""
    return slice(addresses[joints[0]], np.append(addresses, size)[joints[-1] + 1]) if joints else slice(0)
