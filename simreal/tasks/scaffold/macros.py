"""Expanding a xacro file with ROS's own library, in a process that can be ended: its macros may never finish."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import xacro

from simreal._util.errors import SimrealError, one_line
from simreal.tasks.scaffold.packages import find_package

MAX_SECONDS = 20


def expand(path: Path, arguments: dict[str, Any]) -> str:
    values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
    command = [sys.executable, "-P", "-m", __name__, str(path.absolute()), json.dumps(values)]
    try:
        done = subprocess.run(command, capture_output=True, timeout=MAX_SECONDS)
    except subprocess.TimeoutExpired:
        raise SimrealError(f"The macros of {path} did not finish within {MAX_SECONDS} s.") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SimrealError(f"xacro cannot expand {path}: {cause}.\nIts arguments are given as xacro.NAME=VALUE.")
    if b"<link" not in done.stdout:
        raise SimrealError(f"{path} only defines macros. Name the xacro file that includes it, and calls them.")
    return done.stdout.decode()


def _main(path: Path, arguments: dict[str, str]) -> None:
    # That is where xacro asks for $(find ...).
    index: Any = SimpleNamespace(get_package_share_directory=partial(_share, path.parent))
    sys.modules["ament_index_python"] = sys.modules["ament_index_python.packages"] = index
    try:
        sys.stdout.buffer.write(xacro.process_file(str(path), mappings=arguments).toxml().encode())
    except Exception as error:
        sys.exit(one_line(error))


def _share(folder: Path, package: str) -> str:
    return str(find_package(package, folder))


if __name__ == "__main__":
    _main(Path(sys.argv[1]), json.loads(sys.argv[2]))
