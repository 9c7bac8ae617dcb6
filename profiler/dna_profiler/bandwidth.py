# SPDX-License-Identifier: GPL-2.0-only
"""The guaranteed bandwidth: what memory delivers when every core does nothing but miss."""

from collections.abc import Sequence

from dna_emulator.build import Build
from dna_profiler import latency
from dna_profiler.hogs import Load, run_hogs, steady, with_arguments
from dna_profiler.windows import LINE_BYTES
from dna_tables.table import LatencyCurve
from dna_targets.target import Targets
from dna_targets.xen import Record
from dna_workloads.catalogue import from_catalogue

PROGRAMS = ("cache-bench", "cache-bomb")
"""In the first, each read waits for the one before. In the second, writes can overlap."""
PASSES = 16
STEADY = 0.3, 0.95


def _total_mbps(samples: Sequence[Record]) -> float:
    totals = (windows.sum(axis=0) for windows in steady(samples, "traffic", *STEADY))
    return float(sum(lines * LINE_BYTES * 1e3 / ns for ns, _, lines in totals))


def measure_bandwidth(
    cores: int, build: Build, targets: Targets
) -> tuple[Record, dict[Load, float], LatencyCurve]:
    """The platform, each program's total MB/s on one core and on all, and the latency curve."""
    programs = [with_arguments(from_catalogue(name, build.programs), PASSES) for name in PROGRAMS]
    programs += latency.programs(build) if cores > 1 else []
    platform, samples = run_hogs(programs, cores, build, targets)
    mbps = {load: _total_mbps(own) for load, own in samples.items() if load.program in PROGRAMS}
    return platform, mbps, latency.curve_of(samples, cores) if cores > 1 else LatencyCurve()
