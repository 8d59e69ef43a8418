"""The policy as its own toolkit would run it: the source network, and an observation assembled term by term.

It shares no code with the actor that is traced into the bundle, so that it can be that actor's check.
"""

from collections import deque
from collections.abc import Mapping

import mujoco
import numpy as np

from simreal.bundle.importing.description import BY_JOINT_TERMS, Description, Term
from simreal.bundle.importing.source import Source, State
from simreal.bundle.importing.trackers import ClipReader

Readings = Mapping[str, np.ndarray]
_OPEN = (-np.inf, np.inf)


class Reference:
    """It serves one episode."""

    def __init__(
        self, description: Description, source: Source, elements: dict[str, list[str]], clip: ClipReader | None = None
    ) -> None:
        """`elements` names the numbers of each reading."""
        self.description = description
        self.source = source
        self.clip = clip
        joints = clip.reference.skeleton.joints if clip else []
        self.elements = elements | {"clip_joint_pos": joints, "clip_joint_vel": joints}
        self.pose = description.by_joint("default_pose")
        self.offset, self.scale = np.array([description.in_order(key) for key in ("action_offset", "action_scale")])
        self.limits = np.transpose([description.target_limits.get(name, _OPEN) for name in description.joints])
        self.last_action = np.zeros(len(description.joints))
        self.state: State | None = None
        self.clock_steps = 0
        self.histories: list[deque[np.ndarray]] = [
            deque(maxlen=description.frames(term)) for term in description.observation
        ]

    def step(self, readings: Readings) -> dict[str, float]:
        """The target of each joint that the policy drives."""
        description = self.description
        action, self.state = self.source.run(self._observe(readings), self.state)
        limit = description.action_clip or np.inf
        self.last_action = action.clip(-limit, limit).astype(float)
        targets = (self.offset + self.scale * self.last_action).clip(*self.limits)
        return dict(zip(description.joints, targets.tolist(), strict=True))

    def _observe(self, readings: Readings) -> np.ndarray:
        description = self.description
        known = {**readings, **self._read_clock(readings), "last_action": self.last_action}
        known |= self.clip.read(readings) if self.clip else {}
        for term, history in zip(description.observation, self.histories, strict=True):
            values, clip = self._value(term, known), term.clip or _OPEN
            if description.clip_after_scale:
                values = (values * term.scale).clip(*clip)
            else:
                values = values.clip(*clip) * term.scale
            if not history:
                history.extend([values * (description.history_start == "first_frame")] * description.frames(term))
            history.appendleft(values)
        direction = 1 if description.newest_first else -1
        if description.history_layout == "by_term":
            return np.concatenate([values for history in self.histories for values in list(history)[::direction]])
        ages = range(max(map(len, self.histories)))[::direction]
        return np.concatenate([history[age] for age in ages for history in self.histories if age < len(history)])

    def _value(self, term: Term, known: Readings) -> np.ndarray:
        if term.term == "gravity":
            rotation = np.empty(9)
            mujoco.mju_quat2Mat(rotation, known["orientation"].astype(float))
            return -rotation[6:]
        if term.term in BY_JOINT_TERMS:
            joints = term.joints or self.description.joints
            measured = dict(zip(self.elements[term.term], known[term.term].tolist(), strict=True))
            is_relative = term.term == "joint_pos" and not term.absolute
            return np.array([measured[name] - self.pose[name] * is_relative for name in joints])
        if term.term in known:
            return np.array(known[term.term], float)
        reading, _, element = term.term.partition(".")
        return np.array([known[reading][self.elements[reading].index(element)]], float)

    def _read_clock(self, readings: Readings) -> Readings:
        if not (clock := self.description.clock):
            return {}
        seconds = (self.clock_steps + clock.advances_first) * self.description.dt
        self.clock_steps += 1
        angles = 2 * np.pi * (clock.hz * seconds + np.array(clock.phases))
        stands = clock.standing_below and np.linalg.norm(readings["command"]) < clock.standing_below
        if stands and clock.standing == "half_turn":
            angles[:] = np.pi
            self.clock_steps = 0
        sines, cosines = np.array([np.sin(angles), np.cos(angles)]) * (not (stands and clock.standing == "zeros"))
        return {"sin_phase": sines, "cos_phase": cosines, "clock": np.concatenate([sines, cosines])}
