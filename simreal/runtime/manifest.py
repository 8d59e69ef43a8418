"""`manifest.json`: everything about a bundle but its weights."""

import hashlib
import json
from pathlib import Path
from typing import Any

from simreal.errors import SimrealError
from simreal.storage import check_format

FORMAT = 1
MANIFEST_FILE = "manifest.json"
POLICY_FILE = "policy.onnx"
MAX_MANIFEST_BYTES = 10_000_000
_REQUIRED = {"dt": float, "inputs": dict, "outputs": list, "state": dict, "extras": list, "sha256": dict}


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_manifest(bundle: Path) -> dict[str, Any]:
    path = bundle / MANIFEST_FILE
    if not path.is_file():
        cause = f"has no {MANIFEST_FILE}" if bundle.exists() else "does not exist"
        raise SimrealError(f"The bundle {bundle} {cause}. Name a folder that `simreal export` wrote.")
    try:
        with path.open("rb") as file:
            manifest = json.loads(file.read(MAX_MANIFEST_BYTES))
    except (ValueError, RecursionError):
        raise SimrealError(f"{path} is cut off or damaged. Copy or export the bundle again.") from None
    check_format(path, manifest, FORMAT)
    for key, kind in _REQUIRED.items():
        if not isinstance(manifest.get(key), kind):
            raise SimrealError(f"{path} is damaged at '{key}'. Copy or export the bundle again.")
    return manifest


def read_verified(bundle: Path, manifest: dict[str, Any], name: str) -> bytes:
    path = bundle / name
    if not path.is_file():
        raise SimrealError(f"{path} is missing. Copy or export the bundle again.")
    content = path.read_bytes()
    if sha256(content) != manifest["sha256"].get(name):
        raise SimrealError(f"{path} does not match the checksum in its manifest. Copy or export the bundle again.")
    return content
