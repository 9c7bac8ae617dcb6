# SPDX-License-Identifier: GPL-2.0-only
"""A measured run, from any source: a series of windows, each with its length and its counts."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dna_allocator.native import MAX_INSTRUCTIONS, MAX_RATE
from dna_core.errors import DnaError
from dna_tables.config import Config, check_config

COLUMNS = ("ns", "instructions", "references", "misses")
"""What any source may give."""
BUS_COLUMNS = ("traffic", "bus_lines")
"""What only Xen counts: the lines that it charged to the budget, and those that crossed the bus."""
NS, INSTRUCTIONS, REFERENCES, MISSES, TRAFFIC, LINES = range(len(COLUMNS + BUS_COLUMNS))
LINE_BYTES = 64
AUTHORS_UNIT_MBPS = 72
MAX_INSTRUCTIONS_PER_NS = MAX_RATE / 1e9


Floats = NDArray[np.float64]
Windows = Floats
"""One run: a row for each window, with COLUMNS and then BUS_COLUMNS. NaN was not counted."""


class Trace(NamedTuple):
    where: str
    windows: Windows
    blocked_ns: float = 0
    """How long it slept or waited. The windows leave that out."""


def trace(where: str, rows: ArrayLike, blocked_ns: float = 0, bus: ArrayLike = np.nan) -> Trace:
    """`rows` has COLUMNS and `bus` has BUS_COLUMNS. Where those are unknown, each is the misses."""
    windows = np.array(rows, dtype=np.float64)
    if not windows.size:
        raise DnaError(f"{where} has no windows")
    if windows.ndim != 2 or not 2 <= windows.shape[1] <= len(COLUMNS):
        raise DnaError(f"{where}: expected a row for each window: {', '.join(COLUMNS)}")
    unknown = np.full((len(windows), len(COLUMNS) - windows.shape[1]), np.nan)
    windows = np.hstack([windows, unknown])
    misses = windows[:, [MISSES] * len(BUS_COLUMNS)]
    windows = np.hstack([windows, np.where(np.isnan(bus), misses, bus)])

    bad = (windows < 0) | (windows > MAX_INSTRUCTIONS)
    bad[:, :REFERENCES] |= np.isnan(windows[:, :REFERENCES])
    if bad.any():
        row, column = np.argwhere(bad)[0]
        name = (COLUMNS + BUS_COLUMNS)[column]
        raise DnaError(f"{where}, window {row + 1}: {name} must be 0 to 10^15")
    if windows[:, :REFERENCES].sum(axis=0).min() < 1:
        raise DnaError(f"{where} has no time or no instructions. Remove it, or measure it again")
    if windows[:, INSTRUCTIONS].sum() > MAX_INSTRUCTIONS_PER_NS * windows[:, NS].sum():
        raise DnaError(f"{where} is faster than any CPU. Is its time in the right unit?")
    if not 0 <= blocked_ns <= MAX_INSTRUCTIONS:
        raise DnaError(f"{where}: blocked_ns must be 0 to 10^15")
    return Trace(where, windows, float(blocked_ns))


def authors_config(name: str, where: object) -> Config:
    found = re.fullmatch(r"(\d+)_(\d+)", name)
    mask, mbps = map(int, found.groups()) if found else (0, 0)
    if not mask or mask & (mask + 1) or mbps % AUTHORS_UNIT_MBPS:
        raise DnaError(
            f"{where} should be named MASK_MBPS, where MASK is 2^ways - 1 "
            f"and MBPS is a multiple of {AUTHORS_UNIT_MBPS}"
        )
    return check_config((mask.bit_length(), mbps // AUTHORS_UNIT_MBPS), where)
