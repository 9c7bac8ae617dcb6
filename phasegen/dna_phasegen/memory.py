# SPDX-License-Identifier: GPL-2.0-only
"""Each phase's use of memory: its misses, its lines at the bus, and its time throttled."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from dna_phasegen.curve import Curve, Floats
from dna_profiler.windows import INSTRUCTIONS, LINES, MISSES, Windows
from dna_tables.config import Config
from dna_tables.table import Cell, MemoryUse

MILLION = 10**6
MAX_PER_MILLION = 2**32 - 1


def _ends(cell: Cell) -> Floats:
    """Where its phases end, as shares of its instructions, after a first point at 0."""
    done = Curve.of_phases(cell.phases).done
    return np.asarray(done / done[-1])


class Demand(NamedTuple):
    """Running totals of misses and lines. Runs differ a little in length, so each is taken as 1."""

    done: Floats
    totals: Floats
    """A row of misses and a row of lines, both divided by the run's instructions."""

    @classmethod
    def of_run(cls, windows: Windows) -> Self | None:
        """None if no misses were counted. A window that lacks them counts as an average one."""
        counts, instructions = windows[:, [MISSES, LINES]].T, windows[:, INSTRUCTIONS]
        known = ~np.isnan(counts).any(axis=0)
        if not instructions[known].sum():
            return None
        usual = counts[:, known].sum(axis=1, keepdims=True) / instructions[known].sum()
        steps = np.vstack([instructions, np.where(known, counts, usual * instructions)])
        totals = np.cumsum(np.pad(steps, ((0, 0), (1, 0))), axis=1) / instructions.sum()
        return cls(totals[0], totals[1:])

    @classmethod
    def of_cell(cls, cell: Cell) -> Self | None:
        if not cell.memory:
            return None
        steps = np.array(cell.memory).T[:2] / MILLION * np.diff(done := _ends(cell))
        return cls(done, np.cumsum(np.pad(steps, ((0, 0), (1, 0))), axis=1))

    def per_million(self, ends: Floats) -> Floats:
        totals = np.array([np.interp(ends, self.done, row) for row in self.totals])
        totals[:, 0], totals[:, -1] = 0, self.totals[:, -1]
        return np.asarray(np.diff(totals) / np.diff(ends) * MILLION)


def with_memory(
    cell: Cell, demands: Sequence[Demand | None], weights: Sequence[float] | None = None
) -> Cell:
    """Give its phases the mean of these demands, or no memory use if any is unknown."""
    ends = _ends(cell)
    each = [demand.per_million(ends) for demand in demands if demand]
    if len(each) < len(demands):
        return replace(cell, memory=())
    means = np.clip(np.rint(np.average(each, axis=0, weights=weights)), 0, MAX_PER_MILLION)
    uses = (
        MemoryUse(misses, max(misses, lines), 0) for misses, lines in means.T.astype(int).tolist()
    )
    return replace(cell, memory=tuple(uses))


def with_throttling(cells: dict[Config, Cell]) -> dict[Config, Cell]:
    """Compare each phase with the same instructions at the same ways and with all the bandwidth."""
    if not all(cell.memory for cell in cells.values()):
        return cells
    top, result = max(cells)[1], {}
    for (ways, bandwidth), cell in cells.items():
        best = cells[ways, top]
        best_ns = np.diff(np.interp(_ends(cell), _ends(best), Curve.of_phases(best.phases).ns))
        saved = np.clip(1 - best_ns / np.diff(Curve.of_phases(cell.phases).ns), 0, 1)
        pairs = zip(cell.memory, saved.tolist(), strict=True)
        uses = tuple(use._replace(throttled=round(share * MILLION)) for use, share in pairs)
        result[ways, bandwidth] = replace(cell, memory=uses)
    return result
