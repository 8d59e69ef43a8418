"""Finding ROS packages, without ROS."""

import os
from pathlib import Path
from xml.etree import ElementTree

_MAX_FOLDERS_UP = 6


def search_path(folder: Path) -> list[Path]:
    """In and above `folder`, and where ROS says that packages are."""
    roots = [folder.absolute(), *folder.absolute().parents[:_MAX_FOLDERS_UP]]
    for variable, inside in (("ROS_PACKAGE_PATH", ""), ("AMENT_PREFIX_PATH", "share")):
        roots += [Path(each, inside) for each in os.environ.get(variable, "").split(os.pathsep) if each]
    return roots


def find_package(name: str, folder: Path) -> Path:
    """By its folder's name; or by its manifest's, since a download is often unpacked under another."""
    for root in search_path(folder):
        if (root / "package.xml").is_file() and ElementTree.parse(root / "package.xml").findtext("name") == name:
            return root
        if (root / name).is_dir():
            return root / name
    raise LookupError(f"the package {name} was not found. Add the folder that holds it to ROS_PACKAGE_PATH")
