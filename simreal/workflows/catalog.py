"""`simreal list`."""

from simreal import presets
from simreal.settings import read_yaml
from simreal.workflows.deploy import ROBOTS


def catalog() -> dict[str, dict[str, str]]:
    """List the tasks, learners, samplers and robots, with a line on each."""

    def summaries(group: str) -> dict[str, str]:
        return {name: str(read_yaml(path).get("summary", "")) for name, path in presets.available(group).items()}

    groups = {"tasks": "task", "learners": "algo", "samplers": "sampler"}
    return {heading: summaries(group) for heading, group in groups.items()} | {"robots": ROBOTS}
