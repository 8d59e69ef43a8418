"""The ROS 2 source against the emulators' publisher, on loopback. It needs no torch. Prints what was read."""

import json
import threading
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from buses import interface_of

from simreal.runtime.faults import Fault
from simreal.runtime.sources.ros2 import Ros2Config
from simreal.runtime.sources.watch import watching
from simreal.spec.interface import Input
from simreal.twins.emulators.feeds import Topic

TRUTH = {"object_pos": np.array([0.2, 0.1, 0.015]), "object_orientation": np.array([0, 0.6, 0, 0.8])}
INTERFACE = replace(
    interface_of(["a"]), inputs={name: Input(list("wxyz")[-len(each) :], "external") for name, each in TRUTH.items()}
)


def read(kind, frame=None):
    config, is_done = Ros2Config(name="ros2", topic="pose", type=kind, max_age=5), threading.Event()
    with closing(Topic(SimpleNamespace(inputs=lambda: TRUTH), config)) as feed:

        def publish():
            while not is_done.wait(0.03):
                feed.send(is_nonsense=False)

        (thread := threading.Thread(target=publish)).start()
        try:
            with watching({"t": config.model_copy(update=feed.address | {"frame": frame})}, INTERFACE) as (watch,):
                return {name: values.tolist() for name, values in watch.read().items()}
        except Fault as fault:
            return str(fault)
        finally:
            is_done.set()
            thread.join()


results = {kind: read(kind) for kind in ("PoseStamped", "Float64MultiArray")}
print(json.dumps(results | {"other frame": read("PoseStamped", "table")}))
