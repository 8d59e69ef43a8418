"""Starting ranks as `torchrun` does, but on loopback alone; and what each rank does in `test_ranks.py`."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from unittest.mock import patch

import torch
from learners import CASES, Practice
from torch.distributed import TCPStore

import simreal
from simreal._util import ranks
from simreal.learning.experience.step_sequence import StepSequence
from simreal.learning.training.checkpoints import save_checkpoint
from simreal.learning.training.loop import Trainer

LOOPBACK = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
JOINED = ("ppo", "ppo joint", "a2c", "sac", "skills")
SAMPLERS = {"automatic": {"episodes": 2}, "doraemon": {"episodes": 16}, "active": {"episodes": 8}}
_OF_PROBES = ("skills.critic", "skills.scores", "curriculum")
SHORT = {"task": {"name": "pendulum", "seconds": 0.3, "training_seconds": 0.3, "hold_seconds": 0.1}, "worlds": 8}


@contextmanager
def started(*arguments, count=2):
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = TCPStore("127.0.0.1", port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.port), "WORLD_SIZE": str(count)}
    shared |= {"TORCHELASTIC_USE_AGENT_STORE": "True", "GLOO_SOCKET_IFNAME": LOOPBACK, "OMP_NUM_THREADS": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    shared["NCCL_SOCKET_IFNAME"] = LOOPBACK
    places = [dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)) for rank in range(count)]
    processes = [
        subprocess.Popen([sys.executable, *arguments], env=os.environ | shared | own, **pipes) for own in places
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


@patch("simreal.learning.networks.exploration.normal_like", lambda values, _: torch.full_like(values, 0.3))
def learn_from(case, rollouts):
    """The weights after learning from each rollout as one batch. Noise would differ by rank, so it is fixed."""
    task, algo = CASES[case]
    whole = {"minibatches": 1, "epopt": 1.0} if "minibatches" in algo else {"actor_every": 1}
    whole |= {"symmetric": False} if case == "sac" else {}  # Adam would amplify the rounding of a gradient of zero
    whole |= {"hindsight_share": 0} if case == "skills" else {}  # its draws would differ by rank too
    practice = Practice(task, algo | whole, rollouts[0].worlds)
    learner = practice.learner()
    ranks.copy_first(learner.modules.state_dict().values())
    for steps in rollouts:
        learner.observe(steps)
        if "minibatches" in algo:
            learner.update(0.5)
        else:
            rows = {name: each.flatten(0, 1) for name, each in learner.latest.items()}
            rows |= {"reward": rows["reward"][:, None], "discount": 0.9 * ~rows["terminated"][:, None]}
            learner.gradient_step(rows)
    # A rank's first worlds are its probes, and it scores the spaces on goals of its own.
    return {name: each for name, each in learner.modules.state_dict().items() if not name.startswith(_OF_PROBES)}


def trained(name, **arguments):
    """This rank's own state at the end of a run."""
    states, save = [], Trainer.save

    def spy(trainer):
        states.append({"learner": trainer.learner.state_dict(), "collector": trainer.collector.state_dict()})
        save(trainer)

    def write(*content):
        time.sleep(0.5 * (name == "halves"))  # the other rank must not run ahead and resume meanwhile
        save_checkpoint(*content)

    with patch.object(Trainer, "save", spy), patch("simreal.learning.training.loop.save_checkpoint", write):
        simreal.train(**arguments if "resume" in arguments else arguments | {"out": name}, quiet=True)
    return states[-1]


@patch("simreal.runs.training.plot_curves", lambda run, _: (run / f"plotted by {ranks.rank()}").touch())
def work():
    found = {}
    with ranks.joined():
        own = slice(4 * ranks.rank(), 4 * ranks.rank() + 4)
        for case in JOINED:
            rollouts = [StepSequence.load(f"{case}-{index}.pt")[:, own] for index in range(3)]
            found[f"joined {case}"] = learn_from(case, rollouts)
    for case, (task, algo) in CASES.items():
        if algo["name"] not in ("distill", "cql", "bc"):
            found[case] = trained(case, task=task, algo=algo, worlds=8, steps=512)
    for name, settings in SAMPLERS.items():
        sampler = {"name": name, "success_return": -1e9} | settings
        found[name] = trained(name, **SHORT, algo=CASES["a2c"][1], sampler=sampler, steps=2048)
    constant = CASES["sac"][1] | {"final_share": 1.0}
    found["whole"] = trained("whole", task="pendulum", algo=constant, worlds=8, steps=512)
    trained("halves", task="pendulum", algo=constant, worlds=8, steps=256)
    found["halves"] = trained("halves", resume="halves", steps=512)
    torch.save(found, f"rank-{os.environ['RANK']}.pt")


if __name__ == "__main__":
    work()
