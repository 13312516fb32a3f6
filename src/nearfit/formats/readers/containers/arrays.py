"""Parquet and NumPy files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nearfit.core.errors import InputError, require
from nearfit.formats.readers.containers.values import counted, items_table, named_table
from nearfit.formats.readers.table import Request, Table, check_unpacked, damaged


def read_parquet(path: Path, request: Request) -> Table:
    parquet = require("pyarrow.parquet", "parquet", "Reading Parquet files")
    with damaged(path, "a Parquet file"):
        metadata = parquet.read_metadata(path)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        check_unpacked(path, sum(group.total_byte_size for group in groups))
        notes = json.loads((metadata.metadata or {}).get(b"huggingface", "{}"))
        features = notes.get("info", {}).get("features", {})

    def records() -> Iterator[dict[str, Any]]:
        size = 0
        with damaged(path, "a Parquet file"), parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(batch_size=128):
                # A value that repeats is stored, and declared, only once.
                rows = batch.to_pylist()
                cells = (cell for row in rows for cell in row.values())
                size += max(batch.nbytes, sum(len(c) for c in cells if isinstance(c, str | bytes)))
                check_unpacked(path, size)
                yield from rows

    return named_table(str(path), records(), features, request)


def read_npy(path: Path, request: Request) -> Table:
    with damaged(path, "a NumPy array of numbers"):
        array = np.lib.format.open_memmap(path, mode="r")
    if array.ndim != 2:
        raise InputError(f"{path} has the shape {array.shape}. Save one vector in each row.")
    return items_table(str(path), counted(f"{path}, row", array), request)
