# SPDX-License-Identifier: GPL-2.0-only
"""Python's side of csv_rows.c, which writes many rows of whole numbers quickly."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dna_experiments._csv_rows import ffi, lib

NUMBER_BYTES = 20


def csv_rows(fields: Sequence[str | NDArray[np.int64]]) -> bytes:
    """A row for each element of the arrays. A string is in every row, and must need no quotes."""
    columns = [np.ascontiguousarray(each, np.int64) for each in fields if not isinstance(each, str)]
    between = [b""]
    for field in fields:
        if isinstance(field, str):
            between[-1] += f"{field},".encode()
        else:
            between.append(b",")
    between[-1] = between[-1][:-1] + b"\n"
    texts = [ffi.new("char[]", text) for text in between]
    rows = min(map(len, columns))
    out = np.empty(rows * (sum(map(len, between)) + NUMBER_BYTES * len(columns)), dtype=np.uint8)
    numbers = [ffi.from_buffer("int64_t[]", column) for column in columns]
    used = lib.csv_rows(ffi.from_buffer(out), rows, numbers, texts, len(columns))
    return out[:used].tobytes()
