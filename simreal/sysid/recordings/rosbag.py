"""A ROS bag, in SQLite or MCAP. Columns are named as `/joint_states.position.elbow` and `/commands.0`."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from simreal._util.errors import SimrealError, listed, one_line, require_extra
from simreal.sysid.recordings.sheet import MAX_ROWS, Sheet

_JOINTS, _IMU = "sensor_msgs/msg/JointState", "sensor_msgs/msg/Imu"
_CONTROLLER = "control_msgs/msg/JointTrajectoryControllerState"
_NUMBERS = [f"std_msgs/msg/{kind}" for kind in ("Float64MultiArray", "Float32MultiArray", "Float64", "Float32", "Bool")]
_POINTS = {"reference": ("reference", "desired"), "feedback": ("feedback", "actual")}  # today's names, and older ones
_LAG_MESSAGES = 51  # over which a topic's lag is smoothed
_NOTABLE_DRIFT = 0.002
_FEWEST_INTRUSIONS = 10

log = logging.getLogger(__name__)


class Message(NamedTuple):
    received: int
    """Nanoseconds from the bag's start."""
    lag: int | None
    """Behind its stamp, if it has one."""
    fields: dict[str, float]


def read_bag(path: Path) -> Sheet:
    require_extra("rosbags", "rosbags", "Reading a ROS bag")
    if not path.exists():
        raise SimrealError(f"{path} does not exist. Check the path.")
    try:
        topics, skipped = _read_topics(path)
    except SimrealError:
        raise
    except Exception as error:  # each storage and each decoder has errors of its own
        raise SimrealError(f"The bag {path} is cut off or damaged: {one_line(error)}.") from None
    topics = {topic: _without_intruder(topic, messages) for topic, messages in topics.items()}
    samples: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for topic, times in _on_one_clock(topics).items():
        for time, message in zip(times, topics[topic], strict=True):
            for name, value in message.fields.items():
                samples[name].append((time, value))
    series = {name: np.array(rows, dtype=float).T for name, rows in samples.items()}
    columns, stamps = ({name: each[part] for name, each in series.items()} for part in (1, 0))
    return Sheet.of(path, columns, times=stamps, place=lambda row: f"message {row + 1}", skipped=skipped)


def _read_topics(path: Path) -> tuple[dict[str, list[Message]], list[str]]:
    """And the topics that are skipped. Their definitions are never parsed, since some cannot be."""
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    is_ros1 = path.suffix.lower() == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    deserialize = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
    with (rosbag1 if is_ros1 else rosbag2).Reader(path) as reader:
        for each in reader.connections:
            if each.msgtype == _CONTROLLER and each.msgdef.format.name == "MSG":
                store.register({_CONTROLLER: get_types_from_msg(each.msgdef.data, _CONTROLLER)[_CONTROLLER]})
        known = {_JOINTS, _IMU, _CONTROLLER, *_NUMBERS} & store.types.keys()
        wanted = [each for each in reader.connections if each.msgtype in known]
        first_imu = next((each.topic for each in wanted if each.msgtype == _IMU), None)
        wanted = [each for each in wanted if each.msgtype != _IMU or each.topic == first_imu]
        skipped = [each.topic for each in reader.connections if each not in wanted]
        if not 0 < (count := sum(each.msgcount for each in wanted)) <= MAX_ROWS:
            others = f" Its other topics are {listed(skipped, 12)}." * bool(skipped)
            raise SimrealError(
                f"{path} has {count:,} JointState or number messages. It needs 1 to {MAX_ROWS:,}.{others}"
            )
        topics: dict[str, list[Message]] = defaultdict(list)
        for connection, received, raw in reader.messages(wanted):
            message: Any = deserialize(raw, connection.msgtype)
            stamp = message.header.stamp if hasattr(message, "header") else None
            stamped = stamp.sec * 10**9 + stamp.nanosec if stamp else 0
            fields = dict(_fields(connection.topic, connection.msgtype, message))
            topics[connection.topic].append(
                Message(received - reader.start_time, received - stamped if stamped else None, fields)
            )
    return topics, skipped


def _fields(topic: str, kind: str, message: Any) -> Iterator[tuple[str, float]]:
    if kind == _JOINTS:
        for part in ("position", "velocity", "effort"):  # each may be empty
            for joint, value in zip(message.name, getattr(message, part), strict=False):
                yield f"{topic}.{part}.{joint}", value
    elif kind == _CONTROLLER:
        for part, spellings in _POINTS.items():
            for point in (getattr(message, name) for name in reversed(spellings) if hasattr(message, name)):
                for joint, value in zip(message.joint_names, point.positions, strict=False):
                    yield f"{topic}.{part}.{joint}", value
    elif kind == _IMU:
        yield from ((f"gyro.{axis}", getattr(message.angular_velocity, axis)) for axis in "xyz")
    elif np.ndim(message.data):
        yield from ((f"{topic}.{index}", value) for index, value in enumerate(message.data))
    else:
        yield topic, message.data


def _without_intruder(topic: str, messages: list[Message]) -> list[Message]:
    """A second publisher, such as joint_state_publisher, repeats one pose between the robot's readings."""
    poses = [
        {name: value for name, value in each.fields.items() if name.startswith(f"{topic}.position.")}
        for each in messages
    ]
    places: dict[tuple, list[int]] = defaultdict(list)
    for place, angles in enumerate(poses):
        places[tuple(angles.items())].append(place)
    for pose, own in sorted(places.items(), key=lambda item: -len(item[1]))[:3]:
        shared = [(place, dict(pose).keys() & each.keys()) for place, each in enumerate(poses)]
        rivals = np.setdiff1d([place for place, names in shared if names], own).astype(int)
        if len(own) < _FEWEST_INTRUSIONS or len(rivals) < 2:
            continue
        values = np.array([[poses[place].get(name, np.nan) for name, _ in pose] for place in rivals])
        after = np.unique(np.searchsorted(rivals, own)).clip(1, len(rivals) - 1)
        jumps = np.nanmax(np.abs(values[after] - [value for _, value in pose]), axis=1)
        steps = np.nanmax(np.nan_to_num(np.abs(values[after] - values[after - 1])), axis=1)
        if len(after) >= _FEWEST_INTRUSIONS and np.median(jumps) > 3 * np.median(steps) + 0.01:
            log.warning(
                "%d messages on %s jump to one fixed pose and back, as from a second publisher. They are left out.",
                len(own),
                topic,
            )
            return [messages[place] for place in np.setdiff1d(range(len(messages)), own)]
    return messages


def _on_one_clock(topics: dict[str, list[Message]]) -> dict[str, np.ndarray]:
    """In seconds, on that of the joints' stamps. Those have the true spacing, and may be of simulated time."""
    received = {topic: np.array([each.received for each in messages]) / 1e9 for topic, messages in topics.items()}
    lags = {}
    for topic, messages in topics.items():
        if all(each.lag is not None for each in messages):
            lags[topic] = np.array([(each.lag or 0) - (messages[0].lag or 0) for each in messages]) / 1e9
    if not lags:
        return received
    trends = {topic: _trend(received[topic], lag) for topic, lag in lags.items()}
    main = max(
        lags, key=lambda topic: (any(".position." in name for name in topics[topic][0].fields), len(lags[topic]))
    )
    if abs(drift := (trends[main][-1] - trends[main][0]) / max(np.ptp(received[main]), 1)) > _NOTABLE_DRIFT:
        log.info("The stamps of %s run at %.3f of the recorder's clock. All topics are put on theirs.", main, 1 - drift)
    times = {}
    for topic, arrivals in received.items():
        steady = arrivals - lags[topic] + trends[topic] if topic in lags else arrivals
        times[topic] = (
            arrivals - lags[main] if topic == main else steady - np.interp(steady, received[main], trends[main])
        )
    return times


def _trend(time: np.ndarray, lag: np.ndarray) -> np.ndarray:
    """The lag without the jitter of delivery."""
    half = len(time) // 2
    rises, spans = (values[half:][:half] - values[:half] for values in (lag, time))
    line = np.median(rises[spans > 0] / spans[spans > 0]) * time if (spans > 0).any() else 0 * time
    trend = line + median_filter(lag - line, _LAG_MESSAGES, mode="reflect")
    is_drifting = np.ptp(trend) > 4 * np.median(np.abs(lag - trend))
    return trend if is_drifting else np.full(len(lag), np.median(lag))
