"""A LeRobot dataset, version 2 or 3. A vector's elements become columns such as `action.elbow_flex.pos`."""

import json
from pathlib import Path

import numpy as np

from simreal._util.errors import SimrealError, one_line, require_extra
from simreal._util.storage import MAX_JSON_BYTES, read_text
from simreal.sysid.recordings.sheet import MAX_ROWS, Sheet

_MAX_VECTOR_SIZE = 256


def read_lerobot(folder: Path) -> Sheet:
    require_extra("pyarrow", "pyarrow", "Reading a LeRobot dataset")
    import pyarrow
    from pyarrow import parquet

    info = read_text(folder / "meta" / "info.json", MAX_JSON_BYTES, "a dataset's info")
    if not (files := sorted((folder / "data").glob("*/*.parquet"))):
        raise SimrealError(f"{folder} has no Parquet files under data/. Download all of the dataset but its videos.")
    try:
        features = {
            name: feature
            for name, feature in json.loads(info)["features"].items()
            if feature["dtype"].startswith(("float", "int", "bool")) and np.prod(feature["shape"]) <= _MAX_VECTOR_SIZE
        }
        if (rows := sum(parquet.read_metadata(file).num_rows for file in files)) > MAX_ROWS:
            raise SimrealError(f"{folder} has {rows:,} frames, and the limit is {MAX_ROWS:,}. Keep fewer episodes.")
        table = pyarrow.concat_tables(parquet.read_table(file, columns=list(features)) for file in files)
        columns = {}
        for name, feature in features.items():
            values = np.array(table[name].to_pylist(), dtype=float).reshape(rows, -1)
            elements = feature.get("names") or range(values.shape[1])
            elements = np.ravel(list(elements.values() if isinstance(elements, dict) else elements))
            if len(elements) != values.shape[1]:  # it names the axes, not the elements
                elements = range(values.shape[1])
            if values.shape[1] == 1 and not feature.get("names"):
                columns[name] = values[:, 0]
            else:
                columns |= {f"{name}.{element}": each for element, each in zip(elements, values.T, strict=True)}
    except SimrealError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise SimrealError(f"The dataset {folder} is damaged, or unlike its info.json: {one_line(error)}.") from None
    return Sheet.of(folder, columns, is_lerobot=True)
