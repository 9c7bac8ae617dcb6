# SPDX-License-Identifier: GPL-2.0-only
"""From an estimate to a table, with guesses for the numbers of ways that were never tried.

The guesses are what makes pace try them. It takes ways from a task whose table shows no loss, and
gives them to one whose table shows a gain.
"""

from collections.abc import Sequence

import numpy as np

from dna_allocator.native import LENGTHS
from dna_learner.evidence import STRETCHES, Estimate
from dna_profiler.model import Model
from dna_profiler.same_work import SAME_WORK
from dna_profiler.windows import NS, Floats
from dna_tables.config import Config
from dna_tables.table import Cell, MemoryUse, Phase, configs

MILLION = 10**6
SHORTEST_PHASE_NS = 4 * 10**6
"""This is two samples. Shorter phases would show little more, and make a table slow to load."""
WORST = 1.03
"""A worst time over its mean. Jobs that had changing shares cannot show the real one."""


def guessed_misses(estimate: Estimate, safe_ways: int | None, spare_ways: int) -> Floats:
    """The misses of an instruction, by stretch and ways.

    Below `safe_ways`, which by default are the fewest that were tried, a task is feared to lose its
    hits twice as fast as its ways. Above them it is hoped to lose no more than was seen. With up to
    `spare_ways` more than were tried, the misses are hoped to fall as the ways grow.
    """
    fewest, most = safe_ways or estimate.tried[0], estimate.tried[-1]
    ways = np.arange(1, estimate.misses.shape[1] + 1)
    hits = np.maximum(estimate.references - estimate.misses, 0)
    lost = np.clip(2 * (1 - ways / fewest), 0, 1)
    return np.asarray((estimate.misses + lost * hits) * most / ways.clip(most, most + spare_ways))


def spread_of(lengths: Sequence[float]) -> tuple[float, tuple[float, ...]]:
    """The instructions of the job that a table describes, and the table's `lengths`."""
    if max(lengths) <= SAME_WORK * min(lengths):
        return float(np.mean(lengths)), ()
    tops = np.quantile(lengths, np.arange(1, LENGTHS + 1) / LENGTHS, method="higher")
    return max(lengths), tuple((tops / max(lengths)).tolist())


class Prediction:
    """A job's stretches at any configuration, by the model that adaptive profiles use."""

    def __init__(self, estimate: Estimate, misses: Floats, length: float, unit_mbps: int) -> None:
        ns, traffic = estimate.own_ns + estimate.miss_ns * misses, estimate.traffic * misses
        # About half of the write-backs that Xen charges for cross the bus.
        columns = ns, 1, estimate.references, misses, traffic, (misses + traffic) / 2
        self._length = max(round(length), STRETCHES)
        self._runs = np.stack(np.broadcast_arrays(*columns)).T * self._length / STRETCHES
        anchors = {ways: [run] for ways, run in enumerate(self._runs, 1)}
        # The times leave out throttling, so they are those of a limitless budget.
        self._model = Model(anchors, MILLION, unit_mbps, {})

    def mean_ns(self, config: Config) -> float:
        return self._model.mean_ns(config)

    def cells(self, grid: Config) -> dict[Config, Cell]:
        phases = STRETCHES
        while phases > 1 and self.mean_ns(grid) < phases * SHORTEST_PHASE_NS:
            phases //= 2
        ends = (np.arange(1, phases + 1) * self._length // phases).tolist()

        def cell(ways: int, bandwidth: int) -> Cell:
            own, best = (
                self._model.runs_at((ways, each))[0].reshape(phases, STRETCHES // phases, -1).sum(1)
                for each in (bandwidth, grid[1])
            )
            ns, instructions, _, misses, _, lines = own.T
            rates = np.ceil(instructions / ns * 1e9).astype(int).tolist()
            uses = np.array([misses / instructions, lines / instructions, 1 - best[:, NS] / ns])
            memory = tuple(MemoryUse(*use) for use in (uses.T * MILLION).astype(int).tolist())
            mean_ns = int(np.ceil(ns.sum()))
            return Cell(
                tuple(map(Phase, ends, rates)), mean_ns, round(mean_ns * WORST), False, memory
            )

        return {config: cell(*config) for config in configs(*grid)}
