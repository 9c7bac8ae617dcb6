# SPDX-License-Identifier: GPL-2.0-only
"""Made-up tables, and the dna command."""

import csv
import struct
import subprocess
import sys
import time
import zlib
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from dna_allocator.native import LoadedTable
from dna_cli.main import main
from dna_tables.table import (
    Cell,
    LatencyCurve,
    MemoryUse,
    Phase,
    Platform,
    Table,
    configs,
    run_time_ns,
    to_bytes,
)

ROOT = Path(__file__).parent.parent
DNA = Path(sys.executable).with_name("dna")
SHIPPED = ROOT / "workloads/tables"


def make_table(phases_at, name="made-up", grid=(20, 20), platform=None):
    """`phases_at(ways, bandwidth)` gives (last instruction, rate) pairs."""
    cells = {}
    for config in configs(*grid):
        phases = tuple(Phase(int(last), int(rate)) for last, rate in phases_at(*config))
        cells[config] = Cell(phases, run_time_ns(phases), run_time_ns(phases))
    return Table(name, cells, platform or Platform())


def with_memory(table, use_at=lambda ways, bandwidth: (0, 0, 0)):
    """As if from several runs, on a bus where a miss waits 1 ns for each 10 MB/s of other cores."""
    cells = {
        config: replace(cell, memory=(MemoryUse(*use_at(*config)),) * len(cell.phases))
        for config, cell in table.cells.items()
    }
    curve = LatencyCurve(cores=2, miss_ns=60, points=((1400, 70),))
    platform = Platform("A Xeon", 256, 70)
    return replace(table, cells=cells, platform=platform, latency=curve, notes={"runs": 3})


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


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, "it ended too soon"
        time.sleep(0.02)


@contextmanager
def cluster(folder, env=None):
    """A Dask scheduler on loopback, and two workers that stay dead if they are killed."""
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **local) as scheduler, ExitStack() as stack:
        command = [DNA.with_name("dask"), "worker", scheduler.scheduler_address, "--no-nanny"]
        command += ["--nthreads=1", "--host=127.0.0.1", "--no-dashboard"]
        workers = [subprocess.Popen(command, cwd=folder, env=env) for _ in range(2)]
        for worker in workers:
            stack.enter_context(worker)
            stack.callback(worker.kill)
        with Client(scheduler, set_as_default=False) as client:
            client.wait_for_workers(2, 120)
        yield scheduler.scheduler_address, workers


def written_at(folder):
    """When each of its files was written, which shows whether a run was made again."""
    times = {path.name: path.stat().st_mtime_ns for path in folder.glob("*.npz")}
    assert times
    return times
