"""`manifest.json`: everything about a bundle but its weights."""

import hashlib
from pathlib import Path
from typing import Any

from simreal.errors import SimrealError
from simreal.storage import read_json

FORMAT = 1
MANIFEST_FILE = "manifest.json"
POLICY_FILE = "policy.onnx"
SIMULATION_FOLDER = "sim"
_REQUIRED = {"dt": float, "inputs": dict, "outputs": list, "state": dict, "extras": list, "sha256": dict}


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_manifest(bundle: Path) -> dict[str, Any]:
    path = bundle / MANIFEST_FILE
    if not path.is_file():
        cause = f"has no {MANIFEST_FILE}" if bundle.exists() else "does not exist"
        raise SimrealError(f"The bundle {bundle} {cause}. Name a folder that `simreal export` wrote.")
    manifest = read_json(path, FORMAT, "Copy or export the bundle again.")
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
