# SPDX-License-Identifier: GPL-2.0-only
"""Profiles with several jobs in each run: those of loops, and of commands with several inputs.

Phases are found in the longest job of each run. The other jobs give the spread of lengths, and
count towards the worst times.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dna_allocator.native import LENGTHS, ONE
from dna_core.findings import Findings
from dna_profiler.jobs import ALIKE, longest_job, maybe_slowest
from dna_profiler.measurements import Measurements, read_sources
from dna_profiler.same_work import SAME_WORK, WorkDone
from dna_profiler.windows import INSTRUCTIONS, NS, Floats, Trace, Windows
from dna_tables.config import Config
from dna_tables.table import Cell

CLEARLY_SLOWER = 1.1
LACKED = "runs that saw none of the longest jobs were scaled up to that length"
SLOWER = "shorter jobs took longer than the longest, which only the worst times show"


class Jobs(NamedTuple):
    longest: Measurements
    """It has one job for each run."""
    slowest: dict[Config, list[Windows]]
    """The jobs that were slowest at each configuration, or might be with less bandwidth."""
    lengths: tuple[float, ...]
    fewest: int
    """The number of jobs in the run that has the fewest."""


class _Run(NamedTuple):
    longest: Trace
    slowest: list[Windows]
    instructions: Floats
    """Those of each job."""
    worst_blocked_ns: float

    @property
    def work(self) -> WorkDone:
        totals = self.longest.windows.sum(axis=0)
        return WorkDone(self.longest.where, totals[INSTRUCTIONS], totals[NS])


def _summary(jobs: Sequence[Trace], findings: Findings) -> _Run:
    windows, blocked = [job.windows for job in jobs], [job.blocked_ns for job in jobs]
    where = jobs[0].where.rpartition(" (")[0] or jobs[0].where
    longest = Trace(where, longest_job(windows), float(np.mean(blocked)))
    instructions, times = (np.array([w[:, c].sum() for w in windows]) for c in (INSTRUCTIONS, NS))
    if times.max() > CLEARLY_SLOWER * times[instructions >= ALIKE * instructions.max()].max():
        findings.add(SLOWER, jobs[int(times.argmax())].where)
    return _Run(longest, maybe_slowest(windows), instructions, max(blocked))


def _with_length(run: _Run, longest: WorkDone, findings: Findings) -> _Run:
    """On a real host a loop goes on from run to run, so a run can miss its rare long job."""
    own = run.work.instructions
    if longest.own <= SAME_WORK * own:
        return run
    findings.add(LACKED, f"{run.longest.where}: {own:,.0f}, against {longest.instructions:,.0f}")
    scaled = run.longest.windows * longest.instructions / own
    slowest = maybe_slowest([*run.slowest, scaled])
    return run._replace(longest=run.longest._replace(windows=scaled), slowest=slowest)


def spread_of(instructions: Floats, longest: float) -> tuple[float, ...]:
    """A table's lengths, or none if all jobs are alike. The last is 1, however rare that is."""
    middles = (np.arange(LENGTHS - 1) + 0.5) / LENGTHS
    shares = np.quantile(instructions, middles, method="inverted_cdf") / longest
    if shares[0] >= ALIKE:
        return ()
    return (*(np.clip(np.ceil(shares * ONE), 1, ONE) / ONE).tolist(), 1.0)


def summarise(measurements: Measurements, findings: Findings) -> Jobs:
    runs = {
        config: [_summary(read_sources(config, [each], findings), findings) for each in sources]
        for config, sources in measurements.sources.items()
    }
    longest = max((run.work for own in runs.values() for run in own), key=lambda work: work.own)
    runs = {c: [_with_length(run, longest, findings) for run in own] for c, own in runs.items()}
    every = [run for own in runs.values() for run in own]

    # The fastest runs have the fewest of the guest's timer ticks among their instructions.
    fastest = runs[max(runs)]
    lengths = spread_of(
        np.concatenate([run.instructions for run in fastest]),
        float(np.mean([run.work.instructions for run in fastest])),
    )
    reduced = replace(
        measurements,
        sources={config: [run.longest for run in own] for config, own in runs.items()},
        blocked_ns=round(max(measurements.blocked_ns, *(run.worst_blocked_ns for run in every))),
    )
    slowest = {
        config: maybe_slowest([job for run in own for job in run.slowest])
        for config, own in runs.items()
    }
    return Jobs(reduced, slowest, lengths, min(len(run.instructions) for run in every))


def at_worst(cell: Cell, ns: float) -> Cell:
    """The cell, with a worst time of at least `ns`."""
    return replace(cell, worst_ns=max(cell.worst_ns, round(ns)))


def never_better_with_less(cells: dict[Config, Cell]) -> dict[Config, Cell]:
    """Where nothing was measured, the worst time is at least any that was seen with more."""
    seen = [(config, cell.worst_ns) for config, cell in cells.items() if cell.measured]
    result = dict(cells)
    for (ways, bandwidth), cell in cells.items():
        if not cell.measured:
            times = [ns for (w, b), ns in seen if w >= ways and b >= bandwidth]
            result[ways, bandwidth] = at_worst(cell, max(times, default=0))
    return result
