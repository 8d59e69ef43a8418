"""A ROS 2 topic: a PoseStamped for a position and an orientation, or a Float64MultiArray for any inputs end to end."""

from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

from simreal._util.errors import SimrealError
from simreal._util.presets import import_class
from simreal.runtime.sources.base import WAIT_SECONDS, Message, Source, SourceConfig

TYPES = {"PoseStamped": "geometry_msgs.msg:PoseStamped", "Float64MultiArray": "std_msgs.msg:Float64MultiArray"}


class Ros2Config(SourceConfig):
    topic: str
    type: Literal["PoseStamped", "Float64MultiArray"] = "PoseStamped"
    frame: str | None = None
    """The frame_id that poses must have. None is transformed."""
    namespace: str = "/"
    loopback: bool = False


def open_node(name: str, config: Ros2Config) -> Any:
    if not find_spec("rclpy"):
        raise SimrealError("it needs rclpy. Source your ROS 2 setup file, and use its Python")
    from simreal.runtime.drivers.ros_node import IsolatedNode

    return IsolatedNode(name, config.namespace, config.loopback)


class Ros2(Source):
    Config = Ros2Config
    config: Ros2Config
    ros: Any = None

    def open(self) -> None:
        config = self.config
        self.silence = f"no new message came on {config.topic}"
        self.ros = open_node("simreal_source", config)
        self.inbox: list[Any] = []
        self.stamp: Any = None
        newest = import_class("rclpy.qos:qos_profile_sensor_data")
        self.ros.node.create_subscription(import_class(TYPES[config.type]), config.topic, self.inbox.append, newest)

    def receive(self) -> Message | None:
        self.ros.executor.spin_once(WAIT_SECONDS)
        if not self.inbox:
            return None
        message = self.inbox.pop()
        if self.config.type == "Float64MultiArray":
            ends = np.cumsum([*self.sizes.values()])[:-1]
            return dict(zip(self.sizes, np.split(np.array(message.data), ends), strict=True))
        header, position, orientation = message.header, message.pose.position, message.pose.orientation
        if self.config.frame not in (None, header.frame_id):
            raise SimrealError(f"its pose is in the frame '{header.frame_id}', not in '{self.config.frame}'")
        if header.stamp == self.stamp and (header.stamp.sec or header.stamp.nanosec):
            return None  # a tracker that has lost its object often repeats the last pose
        self.stamp = header.stamp
        pose = [getattr(position, axis) for axis in "xyz"], [getattr(orientation, part) for part in "wxyz"]
        return dict(zip(self.config.inputs, pose, strict=False))

    def close(self) -> None:
        if self.ros:
            self.ros.close()
