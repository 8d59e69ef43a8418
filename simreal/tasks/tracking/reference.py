"""What a tracker follows: its clip, put on the ground and eased in and out, with all that is read off each frame."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from simreal._util.errors import SimrealError, require_known
from simreal.sim.model import load_spec, names, one_axis_joints, weld
from simreal.spec.interface import AnchorLink, ClipTables
from simreal.spec.patterns import matching
from simreal.tasks.tracking.balancing import balanced, find_contacts
from simreal.tasks.tracking.clip import Clip, about_z, joined, yaw_of
from simreal.tasks.tracking.feedforward import ahead, servo_targets, smoothed
from simreal.tasks.tracking.files import read_clip
from simreal.tasks.tracking.linearization import linearize
from simreal.tasks.tracking.skeleton import Skeleton
from simreal.tasks.tracking.stepping import come_to_a_stand

MAX_SECONDS = 300
_STAND_BEFORE, _STAND_AFTER = 0.3, 0.5  # s
_OFF_THE_GROUND = 0.2  # of the robot's height: with its feet usually further off, a clip is not of this robot
_HOVER = 0.06  # of the height: feet that are nearer are meant to touch
_OFF_THE_STOPS = 0.06  # rad: for joints that no policy keeps from them
_PREVIEW_SECONDS = (0.0, 0.1, 0.24)
_PERIODS = np.array([0.6, 1.3, 2.9, 6.1, 13.0])  # s: of clocks, which tell apart moments that look alike


@dataclass(frozen=True)
class Recipe:
    """The settings that a reference is made from. `TrackConfig` explains them."""

    model: Path
    welded: tuple[str, ...]
    feet: tuple[tuple[str, float], ...]
    dt: float
    clip: Path
    clip_hz: float | None
    clip_seconds: tuple[float, float] | None
    ease: bool
    anchor: str | None
    feedforward: bool


def reference_of(recipe: Recipe) -> "Reference":
    """Each twin builds its task anew, so a reference is kept for as long as its files stay the same."""
    stats = [path.stat() for path in (recipe.model, recipe.clip) if path.exists()]
    return _kept(recipe, tuple((each.st_ino, each.st_mtime_ns, each.st_size) for each in stats))


@lru_cache(maxsize=4)
def _kept(recipe: Recipe, _versions: object) -> "Reference":
    return Reference(recipe)


class Reference:
    """Arrays have a row for each control step."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        spec = load_spec(recipe.model)
        weld(spec, matching(recipe.welded, list(one_axis_joints(spec.compile())), "joint in task.welded"))
        self.skeleton = skeleton = Skeleton(spec.compile(), dict(recipe.feet))
        stored = read_clip(recipe.clip, recipe.clip_hz, skeleton)
        own = self._grounded(self._cut(stored))
        before, after = own.part(slice(1)), own.part(slice(-1, None))
        if recipe.ease:
            before, after = come_to_a_stand(skeleton, own.backwards()).backwards(), come_to_a_stand(skeleton, own)
            before = joined(before.part(np.zeros(round(_STAND_BEFORE * own.hz), int)), before)
        after = joined(after, after.part(np.full(max(2, round(_STAND_AFTER * own.hz)), -1)))
        self.clip = joined(before, own, after).from_origin()
        self.own_frames = range(before.frames, before.frames + own.frames)
        """Those of the file, between the easing in and out."""
        self.gravity = self.clip.rotation.inv().apply([0, 0, -1])
        self.stands = find_contacts(skeleton, self.clip)
        self.is_balanced = recipe.feedforward and len(skeleton.feet) == 2
        margin = np.minimum(_OFF_THE_STOPS, (skeleton.high - skeleton.low) / 10) * ~skeleton.is_leg * recipe.feedforward
        plan = self.clip._replace(angles=self.clip.angles.clip(skeleton.low + margin, skeleton.high - margin))
        self.plan = balanced(skeleton, plan, self.stands) if self.is_balanced else plan
        """What the controller aims for. It is judged by `clip`."""
        self.velocity, self.spin, self.joint_vel = self.plan.velocities()
        measured = [(skeleton.foot_positions(), skeleton.centre_of_mass()) for _ in skeleton.through(self.plan)]
        self.feet, self.centre = map(np.array, zip(*measured, strict=True))
        self.lowest = self._lowest(self.plan)

    def _cut(self, clip: Clip) -> Clip:
        path, (start, end) = self.recipe.clip, self.recipe.clip_seconds or (0, clip.seconds)
        if not 0 <= start <= min(end, clip.seconds) - 2 * max(self.recipe.dt, 1 / clip.hz):
            raise SimrealError(f"{path} lasts {clip.seconds:.2f} s, and from {start:g} to {end:g} s it has too little.")
        clip = clip.part(slice(round(start * clip.hz), round(end * clip.hz) + 1))
        if clip.seconds > MAX_SECONDS:
            raise SimrealError(
                f"{path} lasts {clip.seconds:.0f} s, and a clip may last {MAX_SECONDS}. "
                "Choose a part, as in task.clip_seconds=[10,15]."
            )
        return clip.resampled(1 / self.recipe.dt)

    def _lowest(self, clip: Clip) -> np.ndarray:
        return np.array([self.skeleton.soles()[:, 2].min() for _ in self.skeleton.through(clip)])

    def _grounded(self, clip: Clip) -> Clip:
        """A retargeted clip's feet hover and sink a little, and its model may have had other soles."""
        lowest, height = self._lowest(clip), self.skeleton.height
        if abs(usual := np.median(lowest)) > _OFF_THE_GROUND * height:
            seconds = np.abs(lowest - usual).argmin() / clip.hz
            raise SimrealError(
                f"{self.recipe.clip}: its feet are mostly {usual:.2f} m above the ground, as at {seconds:.2f} s. Is it "
                "in metres, on flat ground, and for this robot? A CSV's quaternions are x, y, z, w."
            )
        excess = gaussian_filter1d(lowest.clip(max=usual + _HOVER * height / 2), 0.06 * clip.hz, mode="nearest")
        return clip._replace(position=clip.position - np.outer(excess, [0, 0, 1]))

    @cached_property
    def tables(self) -> ClipTables:
        """The controller's share."""
        skeleton, clip = self.skeleton, self.plan
        anchor, links = self._find_anchor()
        poses = np.array([[*skeleton.data.xpos[anchor], *skeleton.data.xquat[anchor]] for _ in skeleton.through(clip)])
        local_velocity = about_z(-yaw_of(clip.rotation)).apply(clip.hz * np.gradient(self.centre, axis=0))
        outlook = smoothed(np.hstack([local_velocity, self.spin[:, 2:], self.stands]), clip)
        phases = 2 * np.pi * np.outer(np.arange(clip.frames) / clip.hz, 1 / _PERIODS)
        return ClipTables(
            joints=skeleton.joints,
            joint_pos=clip.angles,
            joint_vel=self.joint_vel,
            preview=np.hstack(
                [
                    self.gravity,
                    np.sin(phases),
                    np.cos(phases),
                    *(ahead(outlook, seconds, clip) for seconds in _PREVIEW_SECONDS),
                ]
            ),
            anchor_position=poses[:, :3],
            anchor_orientation=poses[:, 3:],
            anchor_links=links,
            targets=servo_targets(skeleton, clip, self.stands) if self.recipe.feedforward else None,
            balance=linearize(skeleton, clip, self.stands) if self.is_balanced and not links else None,
        )

    def _find_anchor(self) -> tuple[int, list[AnchorLink]]:
        model, root = self.skeleton.model, self.skeleton.root
        bodies = {name: body for body, name in enumerate(names(model, "body")) if model.body_rootid[body] == root}
        require_known("body in task.anchor", filter(None, [self.recipe.anchor]), bodies)
        body = anchor = bodies[self.recipe.anchor] if self.recipe.anchor else root
        links: list[AnchorLink] = []
        while body != root:
            joints = np.flatnonzero((model.jnt_bodyid == body) & (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE))
            hinges = [AnchorLink(model.joint(joint).name, [0.0, *model.jnt_axis[joint]]) for joint in joints]
            is_turned = Rotation.from_quat(model.body_quat[body], scalar_first=True).magnitude() > 0
            links = [AnchorLink(None, model.body_quat[body].tolist())] * int(is_turned) + hinges + links
            body = model.body_parentid[body]
        return anchor, links
