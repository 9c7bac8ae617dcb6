# SPDX-License-Identifier: GPL-2.0-only
"""Filling in the configurations that were not measured, and keeping within the limit on phases."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dna_allocator.native import MAX_PHASES
from dna_core.errors import DnaError
from dna_core.findings import Findings
from dna_phasegen.curve import Curve
from dna_phasegen.memory import Demand, with_memory, with_throttling
from dna_phasegen.segments import merge
from dna_tables.config import Config, check_config, config_text
from dna_tables.table import Cell, configs, run_time_ns

DISAGREEING_LENGTHS = 1.2
HOW = (
    "configurations that were not measured were interpolated",
    "configurations above the measured ones were copied from them",
    "configurations below the measured ones were extrapolated, and may be far out",
)


def _position(low: int, value: int, high: int) -> float:
    """Interpolation is by power law, which is exact for a program that bandwidth holds back."""
    return math.log(value / low) / math.log(high / low)


def _blend(low: Cell, high: Cell, share: float, tolerance: float) -> Cell:
    """At each instruction, the geometric mean of the two rates, with `share` of the high one."""

    def mix(a: float, b: float) -> float:
        return float(a * (b / a) ** share)

    curves = [Curve.of_phases(cell.phases) for cell in (low, high)]
    total = max(1, round(mix(*(curve.done[-1] for curve in curves))))
    scaled = [curve.done / curve.done[-1] * total for curve in curves]
    done = np.unique(np.rint(np.concatenate(scaled)))
    middles = (done[1:] + done[:-1]) / 2
    a, b = (c.rates[np.searchsorted(s, middles) - 1] for c, s in zip(curves, scaled, strict=True))
    ns = np.append(0, np.cumsum(np.diff(done) / (a * (b / a) ** share)))

    # Boundaries that nearly coincide leave very short phases, which are the first to be merged.
    phases = merge(Curve(done, ns), tolerance, max(len(low.phases), len(high.phases))).phases()
    spread = mix(*(cell.worst_ns / cell.mean_ns for cell in (low, high)))
    cell = Cell(phases, mean := run_time_ns(phases), max(mean, round(mean * spread)), False)
    return with_memory(cell, [Demand.of_cell(low), Demand.of_cell(high)], [1 - share, share])


def _slowed(cell: Cell, factor: float) -> Cell:
    curve = Curve.of_phases(cell.phases)
    phases = cell.phases if factor == 1 else Curve(curve.done, curve.ns * factor).phases()
    mean_ns, worst_ns = round(cell.mean_ns * factor), round(cell.worst_ns * factor)
    return Cell(phases, mean_ns, worst_ns, False, cell.memory)


def _merged(cell: Cell, most: int) -> Cell:
    phases = merge(Curve.of_phases(cell.phases), 0, most).phases()
    return with_memory(replace(cell, phases=phases), [Demand.of_cell(cell)])


class _Estimate(NamedTuple):
    """How one configuration could be estimated from known ones in its row or column."""

    outside: bool
    uncertainty: float
    config: Config
    axis: int
    near: Config
    far: Config


class _Filler:
    """Fills the least uncertain configuration first, and then uses it to estimate the others."""

    def __init__(self, measured: dict[Config, Cell], grid: Config, tolerance: float) -> None:
        self.cells, self.grid, self.tolerance = dict(measured), grid, tolerance
        self.uncertainty = dict.fromkeys(measured, 0.0)
        self.how: dict[Config, int] = dict.fromkeys(measured, 0)
        """For each configuration, the index in HOW of the least sure step that led to it."""

    def _line(self, config: Config, axis: int) -> list[Config]:
        values = range(1, self.grid[axis] + 1)
        return [(config[0], value) if axis else (value, config[1]) for value in values]

    def _estimates(self, config: Config, axis: int) -> Iterator[_Estimate]:
        """An estimate for each unknown configuration in a row or column through this one."""
        line = self._line(config, axis)
        known = [other for other in line if other in self.cells]
        for wanted in (other for other in line if known and other not in self.cells):
            below = [other for other in known if other < wanted]
            above, at = known[len(below) :], wanted[axis]
            if below and above:
                low, high = below[-1], above[0]
                share = _position(low[axis], at, high[axis])
                uncertainty = math.log(at / low[axis]) * math.log(high[axis] / at)
                uncertainty += (1 - share) * self.uncertainty[low] + share * self.uncertainty[high]
                yield _Estimate(False, uncertainty, wanted, axis, low, high)
            else:
                near = below[-1] if below else above[0]
                uncertainty = self.uncertainty[near] + abs(math.log(at / near[axis]))
                yield _Estimate(True, uncertainty, wanted, axis, near, near)

    def _make(self, estimate: _Estimate) -> Cell:
        near, far = self.cells[estimate.near], self.cells[estimate.far]
        at, near_at, far_at = (
            config[estimate.axis] for config in (estimate.config, estimate.near, estimate.far)
        )
        if not estimate.outside:
            return _blend(near, far, _position(near_at, at, far_at), self.tolerance)
        if near_at == far_at:
            return _slowed(near, 1)
        # Below the measurements the trend goes on, but no more than in proportion.
        power = math.log(near.mean_ns / far.mean_ns) / math.log(far_at / near_at)
        return _slowed(near, (near_at / at) ** min(max(power, 0), 1))

    def fill(self) -> None:
        lines = [((w, 1), 1) for w in range(1, self.grid[0] + 1)]
        lines += [((1, b), 0) for b in range(1, self.grid[1] + 1)]
        heap = sorted(each for config, axis in lines for each in self._estimates(config, axis))
        while heap:
            best = heapq.heappop(heap)
            if best.config in self.cells:
                continue
            if best.outside and best.config < best.near:
                # The trend needs two points, and the second may have been filled in meanwhile.
                line = self._line(best.config, best.axis)
                beyond = (other for other in line if other > best.near and other in self.cells)
                best = best._replace(far=next(beyond, best.near))
            self.cells[best.config] = self._make(best)
            self.uncertainty[best.config] = best.uncertainty
            own = 0 if not best.outside else 1 if best.config > best.near else 2
            self.how[best.config] = max(own, self.how[best.near], self.how[best.far])
            # Along its own line, an estimate adds nothing to what it was made from.
            for new in self._estimates(best.config, 1 - best.axis):
                heapq.heappush(heap, new)


def _within_phase_limit(cells: dict[Config, Cell], findings: Findings) -> dict[Config, Cell]:
    counts = np.array([len(cell.phases) for cell in cells.values()])
    if counts.sum() <= MAX_PHASES:
        return cells
    most = max(n for n in range(1, MAX_PHASES + 1) if np.minimum(counts, n).sum() <= MAX_PHASES)
    findings.add(
        f"the most alike neighbours were merged, to fit the limit of {MAX_PHASES} phases",
        f"there were {counts.sum()}, and now no configuration has more than {most}",
    )
    return {
        config: _merged(cell, most) if len(cell.phases) > most else cell
        for config, cell in cells.items()
    }


def choose_grid(measured: list[Config], grid: Config | None) -> Config:
    smallest = max(ways for ways, _ in measured), max(bandwidth for _, bandwidth in measured)
    grid = check_config(grid or smallest, "the grid")
    if grid[0] < smallest[0] or grid[1] < smallest[1]:
        raise DnaError(
            f"a grid of {config_text(grid)} would leave out measurements, "
            f"which reach {config_text(smallest)}"
        )
    return grid


def complete(
    measured: dict[Config, Cell], grid: Config, findings: Findings, tolerance: float = 0
) -> dict[Config, Cell]:
    filler = _Filler(measured, grid, tolerance)
    filler.fill()
    cells = {config: filler.cells[config] for config in configs(*grid)}
    for config in (config for config in cells if config not in measured):
        findings.add(HOW[filler.how[config]], config_text(config))

    lengths = {cell.phases[-1].last: config for config, cell in measured.items()}
    if max(lengths) > DISAGREEING_LENGTHS * min(lengths):
        ends = (f"{n:,} at {config_text(lengths[n])}" for n in (min(lengths), max(lengths)))
        findings.add("configurations disagree on the program's instructions", " and ".join(ends))
    return with_throttling(_within_phase_limit(cells, findings))
