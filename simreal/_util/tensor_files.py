"""Files of tensors that carry a format number and load without running code."""

import zipfile
from pathlib import Path
from typing import Any

import torch

from simreal._util.errors import SimrealError
from simreal._util.storage import check_format, replacing


def save_tensors(path: Path, content: dict[str, Any], format_number: int) -> None:
    with replacing(path) as file:
        try:
            torch.save({"format": format_number, **content}, file)
        except RuntimeError as error:  # torch's own complaint, as it closes the archive, would hide a full disk
            raise error.__context__ or error from None


def first_rows(table: torch.Tensor, count: int) -> torch.Tensor:
    """To be saved. torch would store the whole table behind a slice, and a copy would double the memory."""
    return torch.from_numpy(table[:count].numpy()) if table.is_cpu else table[:count].clone()


def load_tensors(path: Path, newest_format: int, fix: str) -> dict[str, Any]:
    """Read a file of `save_tensors`. `fix` tells the user what to do if it is damaged."""
    if not path.is_file():
        raise SimrealError(f"{path} does not exist. Check the path.")
    try:
        # torch does not verify the archive's checksums, and would load a flipped bit as a weight.
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        content = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:
        raise SimrealError(f"{path} is cut off or damaged. {fix}") from error
    check_format(path, content, newest_format)
    return content
