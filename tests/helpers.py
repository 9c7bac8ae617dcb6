# SPDX-License-Identifier: GPL-2.0-only
"""Made-up tables, and the dna command."""

import struct
import zlib
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from dna_allocator.native import LoadedTable
from dna_phasegen.table import Cell, Phase, Platform, Table, configs, run_time_ns, to_bytes
from dna_scripts.cli import main

ROOT = Path(__file__).parent.parent
SHIPPED = ROOT / "workloads/tables"


def make_table(phases_at, name="made-up", grid=(20, 20), platform=None):
    """`phases_at(ways, bandwidth)` gives (last instruction, rate) pairs."""
    cells = {}
    for config in configs(*grid):
        phases = tuple(Phase(int(last), int(rate)) for last, rate in phases_at(*config))
        cells[config] = Cell(phases, run_time_ns(phases), run_time_ns(phases))
    return Table(name, cells, platform or Platform())


def load(table):
    return LoadedTable(to_bytes(table))


def patched(data, offset, layout, *values):
    """A table with something changed and its checksum made good again."""
    data = bytearray(data)
    struct.pack_into(layout, data, offset, *values)
    struct.pack_into("<I", data, 12, zlib.crc32(data[16:]))
    return bytes(data)


def invoke(*words):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def dna(*words):
    result = invoke(*words)
    assert result.exit_code == 0, result.output
    return result.stdout


def dna_refuses(*words):
    result = invoke(*words)
    assert result.exit_code in (1, 2), result.output
    return result.stderr


def steady(*stretches, ns=10**6):
    """A run from (windows, instructions in each) pairs, with constant cache counters."""
    return np.array([[ns, count, 1000, 10] for n, count in stretches for _ in range(n)], float)
