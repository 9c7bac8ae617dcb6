# SPDX-License-Identifier: GPL-2.0-only
"""How well adaptive profiles predict runs on the emulator. Arguments: FOLDER [--all] [PROGRAM...]

The mean error comes from a random sample of the grid, or from all of it with --all. The worst also
covers one partition at every number of ways that was not measured, where a cliff shows most.
"""

import itertools
import random
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dna_core.console import columns
from dna_emulator.build import find_build
from dna_phasegen import make_table, read_measurements
from dna_profiler.sweep import Sweep, run_sweep
from dna_profiler.windows import MISSES, NS
from dna_tables.config import config_text
from dna_tables.table import spans
from dna_targets.target import Targets
from dna_workloads.catalogue import CATALOGUE, resolve

AXIS = range(1, 21)
STRATA = 4


def sample(draw: random.Random) -> Sequence[int]:
    """One value from each quarter of an axis."""
    return [draw.choice(part.tolist()) for part in np.array_split(AXIS, STRATA)]


def errors_of(name: str, folder: Path, whole_grid: bool) -> list[object]:
    build, draw = find_build(), random.Random(name)
    program = resolve(name, build.programs)
    cheap, fresh = folder / name, folder / f"{name}-fresh"
    run_sweep(Sweep(program, interval_us=1000, adaptive=True), cheap, build, Targets())
    cells = make_table(cheap, report=lambda _: None).cells

    drawn = (AXIS, AXIS) if whole_grid else (sample(draw), sample(draw))
    blended = [ways for ways in AXIS if not cells[ways, AXIS[-1]].measured]
    for ways, bandwidth in (drawn, (blended, [1])):
        run_sweep(Sweep(program, ways, bandwidth, interval_us=1000), fresh, build, Targets())

    truth, times, misses = read_measurements(fresh), {}, []
    for config in (config for config in truth.sources if not cells[config].measured):
        cell, totals = cells[config], truth.runs(*config)[0].sum(axis=0)
        times[config] = abs(cell.mean_ns / totals[NS] - 1)
        pairs = zip(spans(cell.phases), cell.memory, strict=True)
        predicted = sum((last - first + 1) * use.misses / 1e6 for (first, last, _), use in pairs)
        misses.append(abs(predicted / totals[MISSES] - 1))
    mean = np.mean([times[config] for config in itertools.product(*drawn) if config in times])
    worst = max(times, key=times.__getitem__)
    runs = sum(cell.measured for cell in cells.values())
    figures = f"{mean:.1%}", f"{times[worst]:.1%}", config_text(worst), f"{np.mean(misses):.1%}"
    return [name, runs, len(times), *figures]


def main(folder: str, *words: str) -> None:
    names = [word for word in words if word != "--all"] or list(CATALOGUE)
    rows = [errors_of(name, Path(folder), "--all" in words) for name in names]
    heads = ["program", "runs", "compared", "mean error", "worst", "at", "error in misses"]
    print(f"Adaptive tables against fresh runs (emulator)\n{columns([heads, *rows])}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
