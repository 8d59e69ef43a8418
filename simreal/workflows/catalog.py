"""`simreal list`."""

from simreal import presets
from simreal.settings import read_yaml
from simreal.workflows.deploy import ROBOTS

SAMPLERS = {"uniform": "Draw each episode's domain from the table's own, fixed distributions"}


def catalog() -> dict[str, dict[str, str]]:
    """List the tasks, learners, samplers and robots, with a line on each."""

    def summaries(group: str) -> dict[str, str]:
        return {name: str(read_yaml(path).get("summary", "")) for name, path in presets.available(group).items()}

    return {"tasks": summaries("task"), "learners": summaries("algo"), "samplers": SAMPLERS, "robots": ROBOTS}
