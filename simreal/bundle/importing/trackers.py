"""What importing a motion tracker adds: its terms' names, the clip in its graph, and a second way to read that clip."""

from collections.abc import Mapping

import mujoco
import numpy as np
import onnx
import onnxruntime
from scipy.spatial.transform import Rotation

from simreal._util.errors import SimrealError
from simreal.bundle.importing.description import Found, Span
from simreal.bundle.importing.terms import term_of
from simreal.spec.interface import ANCHOR_POSITION
from simreal.tasks.tracking.clip import about_z, yaw_of
from simreal.tasks.tracking.reference import Reference

TIME_STEP = "time_step"
_ARRAYS = ["joint_pos", "body_pos_w", "body_quat_w"]


def motion_terms(
    scale: float | list[float] | None, clip: Span | None, history: int | None, joints: list[str] | None
) -> list[Found]:
    """BeyondMimic's command is the clip's angles, and then their rates."""
    if history and history > 1:
        raise SimrealError("The policy sees a history of its motion command, which cannot be imported.")
    scales = [scale, scale]
    if isinstance(scale, list) and len(scale) > 1:
        scales = [scale[: len(scale) // 2], scale[len(scale) // 2 :]]
    return [
        term_of("joint_vel", each, clip, None, joints) | {"term": term}
        for term, each in zip(("clip_joint_pos", "clip_joint_vel"), scales, strict=True)
    ]


def split_off_clip(model: onnx.ModelProto) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """The network alone, and the arrays that its second input selects a frame of."""
    graph = model.graph
    outputs = [port.name for port in graph.output]
    tensors = [*graph.initializer, *(each.t for node in graph.node for each in node.attribute)]
    lengths = [each.dims[0] for each in tensors if len(each.dims) == 3 and each.dims[2] == 4]
    if not (lengths and {*_ARRAYS} <= {*outputs}):
        raise SimrealError(f"The network has the input {TIME_STEP}, and no clip as mjlab stores one.")
    weights = {each.name for each in graph.initializer}
    observations = [port.name for port in graph.input if port.name not in {TIME_STEP, *weights}]
    extractor = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model))
    tables = extractor.extract_model([TIME_STEP], _ARRAYS).SerializeToString()
    session = onnxruntime.InferenceSession(tables, providers=["CPUExecutionProvider"])
    frames = [session.run(_ARRAYS, {TIME_STEP: np.full((1, 1), frame, np.float32)}) for frame in range(lengths[0])]
    arrays = {name: np.concatenate(rows) for name, rows in zip(_ARRAYS, zip(*frames, strict=True), strict=True)}
    return extractor.extract_model(observations, outputs[:1]), arrays


class ClipReader:
    """The clip's terms for one episode, by MuJoCo's kinematics. It is the check of those in the bundle."""

    def __init__(self, reference: Reference, encoders: list[str]) -> None:
        self.reference = reference
        self.order = [encoders.index(name) for name in reference.skeleton.joints]
        model = reference.skeleton.model
        anchor = reference.recipe.anchor
        self.anchor = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, anchor) if anchor else reference.skeleton.root
        self.steps = 0

    def _anchor_in(self, position: np.ndarray, rotation: Rotation, angles: np.ndarray) -> tuple[np.ndarray, Rotation]:
        skeleton = self.reference.skeleton
        skeleton.pose(position, rotation, angles)
        body = skeleton.data.body(self.anchor)
        return body.xpos.copy(), Rotation.from_quat(body.xquat, scalar_first=True)

    def read(self, readings: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        clip = self.reference.clip
        frame = min(self.steps, clip.frames - 1)
        base = Rotation.from_quat(readings["orientation"], scalar_first=True)
        _, own = self._anchor_in(np.zeros(3), base, readings["joint_pos"][self.order])
        place, wanted = self._anchor_in(clip.position[frame], clip.rotation[frame], clip.angles[frame])
        position = readings.get(ANCHOR_POSITION, np.zeros(3))
        if frame in (0, clip.frames - 1):
            self.turn = about_z(yaw_of(wanted * own.inv())).inv()
            self.shift = (position - self.turn.apply(place)) * [1, 1, 0]
        self.steps += 1
        return {
            "clip_joint_pos": clip.angles[frame],
            "clip_joint_vel": self.reference.joint_vel[frame],
            "clip_orientation": (own.inv() * self.turn * wanted).as_matrix()[:, :2].ravel(),
            "clip_position": own.inv().apply(self.turn.apply(place) + self.shift - position),
        }
