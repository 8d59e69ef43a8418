"""The other ends of a wiring's sources: they tell an emulator's truth as datagrams, messages or a camera's frames."""

import json
import socket
import threading
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from simreal._util.errors import SimrealError, require_known
from simreal._util.presets import import_class
from simreal.runtime.sources import ros2
from simreal.runtime.sources.base import SourceConfig
from simreal.runtime.sources.camera import opencv
from simreal.runtime.sources.catalog import source_configs
from simreal.runtime.sources.udp import LOOPBACK
from simreal.runtime.wiring import Wiring
from simreal.sim.rendering.onboard import OnboardCamera
from simreal.spec.interface import IMAGE
from simreal.twins.emulators.webcam import film_markers, webcam_pose
from simreal.twins.variation import LOOKS

if TYPE_CHECKING:
    from simreal.twins.emulators.referee import Referee

FAULTS = ("none", "silence", "nonsense")
_PERIOD = 1 / 30
_WRONG_UNIT = 1000


class Feed(ABC):
    address: dict[str, Any]
    """The source's settings that lead here."""

    def __init__(self, referee: "Referee", config: SourceConfig) -> None:
        self.referee, self.config = referee, config

    @abstractmethod
    def send(self, is_nonsense: bool) -> None:
        """It must not wait."""

    @abstractmethod
    def close(self) -> None: ...

    def readings(self, is_nonsense: bool) -> dict[str, list[float]]:
        truth = self.referee.inputs()
        return {name: (truth[name] * (_WRONG_UNIT if is_nonsense else 1)).tolist() for name in self.config.inputs}


class Datagrams(Feed):
    """They also stand in for a user's function."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind((LOOPBACK, 0))
            self.address = {"name": "udp", "port": probe.getsockname()[1]}
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind((LOOPBACK, 0))

    def send(self, is_nonsense: bool) -> None:
        self.socket.sendto(json.dumps(self.readings(is_nonsense)).encode(), (LOOPBACK, self.address["port"]))

    def close(self) -> None:
        self.socket.close()


class Topic(Feed):
    config: ros2.Ros2Config

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.address = {"namespace": f"/simreal_feed_{time.monotonic_ns()}", "topic": "readings", "loopback": True}
        self.ros = ros2.open_node("feed", self.config.model_copy(update=self.address))
        self.type = import_class(ros2.TYPES[self.config.type])
        self.publisher = self.ros.node.create_publisher(self.type, self.address["topic"], 1)

    def send(self, is_nonsense: bool) -> None:
        message, readings = self.type(), list(self.readings(is_nonsense).values())
        if self.config.type == "Float64MultiArray":
            message.data = np.concatenate(readings).tolist()
        else:
            message.header.frame_id, message.header.stamp = (
                self.config.frame or "",
                self.ros.node.get_clock().now().to_msg(),
            )
            parts = (message.pose.position, "xyz"), (message.pose.orientation, "wxyz")
            for (part, fields), values in zip(parts, readings, strict=False):
                for field, value in zip(fields, values, strict=True):
                    setattr(part, field, value)
        self.publisher.publish(message)

    def close(self) -> None:
        self.ros.close()


class Frames(Feed):
    """Each is drawn on a thread, and replaces a file. As nonsense, it has half its height."""

    def __init__(self, referee: "Referee", config: Any, file: Path) -> None:
        super().__init__(referee, config)
        self.cv2, self.file = opencv(), file
        self.address = {"device": str(file)}
        self.thread: threading.Thread | None = None
        spec, camera = referee.spec, referee.observer.interface.camera
        if config.name == "marker":
            pose = config.pose or webcam_pose(spec, config.resolution)
            self.camera = film_markers(spec, config, pose)
            self.address["pose"] = pose.model_dump(mode="json")
        else:
            assert camera
            self.camera = OnboardCamera(spec.compile(), camera.name, camera.resolution, LOOKS, 1, 1)
            self.address["resolution"] = list(camera.resolution)

    def send(self, is_nonsense: bool) -> None:
        if self.thread and self.thread.is_alive():
            return
        plant = self.referee.plant
        looks = [getattr(plant.model, field).reshape(1, -1).copy() for field in self.camera.fields]
        self.thread = threading.Thread(target=self._draw, args=(plant.data.qpos[None].copy(), looks, is_nonsense))
        self.thread.start()

    def _draw(self, qpos: np.ndarray, looks: list[np.ndarray], is_nonsense: bool) -> None:
        frame = self.camera.shoot(qpos, looks).reshape(*self.camera.resolution[::-1], 3)[:: 1 + is_nonsense]
        self.cv2.imwrite(
            str(draft := self.file.with_suffix(".new.bmp")), self.cv2.cvtColor(frame, self.cv2.COLOR_RGB2BGR)
        )
        draft.replace(self.file)

    def close(self) -> None:
        if self.thread:
            self.thread.join()
        self.camera.close()


class Feeds:
    """An input of the task that the wiring has no source for gets one, so that any bundle can be rehearsed."""

    def __init__(self, referee: "Referee | None", wiring: Wiring, scratch: Path) -> None:
        self.feeds: list[Feed] = []
        self.sources: dict[str, dict[str, Any]] = {}
        """For the emulator's own wiring."""
        self.fault, self.fault_at, self.due = "none", 0.0, 0.0
        if referee is None:
            return
        inputs = referee.observer.interface.inputs
        has_camera = bool(referee.observer.interface.camera)
        offered = {name for name, each in inputs.items() if each.role == "external" or (name == IMAGE and has_camera)}
        lacking = offered.difference(
            wiring.driver.get("external", ()), *(each.inputs for each in source_configs(wiring.sources).values())
        )
        added: dict[str, dict[str, Any]] = (
            {"emulated_camera": {"name": "camera"}} if IMAGE in lacking and has_camera else {}
        )
        if numbers := sorted(lacking - ({IMAGE} if has_camera else set())):
            added["emulated_tracker"] = {"name": "udp", "inputs": numbers}
        for label, config in source_configs(wiring.sources | added).items():
            if not offered & {*config.inputs}:
                continue
            require_known(f"input of the task in sources.{label}", config.inputs, offered)
            if config.name in ("camera", "marker"):
                feed: Feed = Frames(referee, config, scratch / f"{len(self.feeds)}.bmp")
            else:
                feed = (Topic if config.name == "ros2" else Datagrams)(referee, config)
            self.feeds.append(feed)
            self.sources[label] = (wiring.sources | added)[label] | feed.address

    def inject(self, fault: str) -> None:
        if not self.feeds:
            raise SimrealError("This emulator serves no source. Give it a task that has external inputs.")
        require_known("fault of a source", [fault], FAULTS)
        self.fault, self.fault_at = fault, time.monotonic()

    def tick(self) -> None:
        if self.fault != "silence" and (now := time.monotonic()) >= self.due:
            self.due = now + _PERIOD
            for feed in self.feeds:
                feed.send(self.fault == "nonsense")

    def close(self) -> None:
        for feed in self.feeds:
            feed.close()
