# SPDX-License-Identifier: GPL-2.0-only
"""A platform's latency curve: how much longer a miss takes as the load on the bus grows."""

import contextlib
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dna_core.console import say
from dna_core.documents import parse_json
from dna_core.errors import DnaError
from dna_core.files import read_text, write_atomically
from dna_emulator.build import Build
from dna_profiler.hogs import WAYS, Load, run_hogs, steady, with_arguments
from dna_profiler.windows import LINE_BYTES
from dna_tables.table import CURVE_POINTS, LatencyCurve
from dna_targets.connection import Ssh
from dna_targets.target import EMULATOR, Targets, hardware_of
from dna_targets.xen import Record, Xen
from dna_workloads.catalogue import from_catalogue
from dna_workloads.program import Program

MAX_CORES = 4
PASSES = {200: 3, 110: 4, 70: 5, 48: 6, 33: 7, 21: 8, 11: 9, 1: 9}
"""For each gap of paced-reads, from a light load to the heaviest. All take about as long."""
# Making the list misses as often as this many passes, and its dirty lines leave during one more.
SET_UP_PASSES = 2.5
STEADY_UNTIL = 0.95


def _name(gap: int) -> str:
    return f"paced-reads-{gap}"


def programs(build: Build) -> list[Program]:
    program = from_catalogue("paced-reads", build.programs)
    return [replace(with_arguments(program, n, gap), name=_name(gap)) for gap, n in PASSES.items()]


def _per_miss(samples: Sequence[Record], passes: int) -> tuple[float, float]:
    """The usual time and instructions from one miss to the next. A median ignores a brief stall."""
    start = (SET_UP_PASSES + 1) / (SET_UP_PASSES + passes)
    windows = np.concatenate(steady(samples, "misses", start, STEADY_UNTIL))
    ns, instructions = np.median(windows[:, :2] / np.maximum(windows[:, 2:], 1), axis=0).tolist()
    return ns, instructions


def curve_of(samples: Mapping[Load, Sequence[Record]], cores: int) -> LatencyCurve:
    (alone_ns, instructions), (together_ns, _) = (
        np.array([_per_miss(samples[Load(_name(gap), n)], PASSES[gap]) for gap in PASSES]).T
        for n in (1, cores)
    )
    # With no instructions between the misses, only their own time would be left.
    _, miss_ns = np.polyfit(instructions, alone_ns, 1)

    points, last = [], (0, 0)
    for alone, together in zip(alone_ns.tolist(), together_ns.tolist(), strict=True):
        # Noise may break the order. A point with no more load than the last then adds nothing.
        if (mbps := round(cores * LINE_BYTES * 1e3 / together)) > last[0]:
            points.append(last := (mbps, max(last[1], round(together - alone))))
    return LatencyCurve(cores, max(1, round(miss_ns)), tuple(points))


def from_record(record: object, where: object) -> LatencyCurve:
    """A curve as JSON keeps it, or None for no curve."""
    match record:
        case None:
            return LatencyCurve()
        case {"cores": int(cores), "miss_ns": int(miss_ns), "points": list(points)}:
            is_whole = all(type(p) is list and list(map(type, p)) == [int, int] for p in points)
            if is_whole and len(points) <= CURVE_POINTS:
                return LatencyCurve(cores, miss_ns, tuple(map(tuple, points)))
    raise DnaError(f"{where} is damaged: check its latency curve")


def _usable_cores(targets: Targets, ways: int) -> int:
    """Each core needs ways and a class of service of its own, and dom0 needs a class too."""
    most = min(MAX_CORES, ways // WAYS)
    if targets.kind == EMULATOR:
        return min(most, int(hardware_of(targets.names[0], 1).model.get("classes", most + 1)) - 1)
    with contextlib.closing(Ssh(targets.names[0])) as host:
        xen = Xen(host)
        for cores in range(min(most, xen.query("info")["classes"] - 1), 1, -1):
            with contextlib.suppress(DnaError):
                return len(xen.spare_cpus(cores))
    return 1


def _measure(build: Build, targets: Targets, ways: int) -> LatencyCurve:
    if (cores := _usable_cores(targets, ways)) < 2:
        say("warning: the target cannot load its bus from two cores, so there is no latency curve")
        return LatencyCurve()
    say(f"Measuring how the latency of memory grows with the load from {cores} cores")
    return curve_of(run_hogs(programs(build), cores, build, targets)[1], cores)


def measure_latency(build: Build, targets: Targets, about: Record) -> LatencyCurve:
    """`about` is a profile's manifest. The emulator repeats exactly, so its curves are kept."""
    ways = about["platform"]["ways"]
    if targets.kind != EMULATOR:
        return _measure(build, targets, ways)
    parts = about["build"], hardware_of(targets.names[0], 1), *map(Program.digest, programs(build))
    path = build.machines / f"{hashlib.sha256(repr(parts).encode()).hexdigest()[:32]}.latency"
    if not path.exists():
        write_atomically(path, json.dumps(_measure(build, targets, ways)._asdict()).encode())
    return from_record(parse_json(read_text(path, 1), path), path)
