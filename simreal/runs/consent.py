"""The one gate before the task code of a run or a bundle is imported."""

import logging
import re
from pathlib import Path
from typing import Any

from simreal._util import trust
from simreal._util.errors import SimrealError
from simreal._util.settings import read_yaml
from simreal.runs.folder import TASK_FOLDER
from simreal.tasks.definition import TASK_FILE

_SHIPPED_CLASS = re.compile(r"[^:]*|simreal\.tasks(\.\w+)+(?<!\.py):\w+")

log = logging.getLogger(__name__)


def require_consent(folder: Path, task: dict[str, Any], trust_code: bool) -> None:
    """`task` holds the stored task settings. Consent is remembered, like code that was trained here."""
    for reference, code in own_code(folder, task).items():
        if not (trust_code or (code and trust.is_remembered(code))):
            raise SimrealError(
                f"Opening {folder} would run the task code {reference}, which was not trained here.\n"
                f"Read {code if isinstance(code, Path) else 'that code'}, then add trust_code=true."
            )
        if code:
            trust.remember(code)
        log.info("Importing the task code that %s names: %s", folder, reference, extra={"once": True})


def own_code(folder: Path, task: dict[str, Any]) -> dict[str, trust.Code | None]:
    """Each reference to code outside simreal, and what identifies that code: None, if nothing can."""
    found: dict[str, trust.Code | None] = {}
    home = folder / TASK_FOLDER
    reference = str(read_yaml(home / TASK_FILE).get("class")) if (home / TASK_FILE).exists() else ""
    if not _SHIPPED_CLASS.fullmatch(reference):
        # The folder's checksum covers the reference, which is in its task.yaml, but no file outside it.
        is_inside = (home / reference.rpartition(":")[0]).resolve().is_relative_to(home.resolve())
        found[reference] = home if is_inside else None
    gym_id, kwargs = str(task.get("id")), task.get("kwargs")
    if ":" in gym_id:
        found[gym_id] = gym_id
    if "simreal/" in gym_id and isinstance(kwargs, dict) and "name" in kwargs:  # that can be a task folder
        found[str(kwargs["name"])] = None
    return found
