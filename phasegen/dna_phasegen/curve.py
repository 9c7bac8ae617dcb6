# SPDX-License-Identifier: GPL-2.0-only
"""Progress as time against instructions. A phase is a straight piece of it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dna_allocator.native import MAX_RATE
from dna_phasegen.table import Phase
from dna_profiler.windows import INSTRUCTIONS, NS, Windows

Floats = NDArray[np.float64]


def median_run(runs: Sequence[Windows]) -> int:
    return int(np.argsort([run[:, NS].sum() for run in runs], kind="stable")[len(runs) // 2])


class Curve(NamedTuple):
    """Points that start from (0, 0). Dropping one joins two pieces and keeps their time."""

    done: Floats
    ns: Floats

    @classmethod
    def of_run(cls, windows: Windows) -> Self:
        return cls(*(np.append(0, np.cumsum(windows[:, column])) for column in (INSTRUCTIONS, NS)))

    @classmethod
    def of_phases(cls, phases: Sequence[Phase]) -> Self:
        lasts, rates = np.array(phases, dtype=np.float64).T
        times = np.diff(lasts, prepend=0) * 1e9 / rates
        return cls(np.append(0, lasts), np.append(0, np.cumsum(times)))

    @classmethod
    def mean_of(cls, runs: Sequence[Windows]) -> Self:
        """At the median run's windows. Runs are compared by the fraction that is done."""
        curves = [cls.of_run(run) for run in runs]
        total = round(float(np.mean([curve.done[-1] for curve in curves])))
        median = curves[median_run(runs)].done
        done, places = np.unique(np.rint(median / median[-1] * total), return_index=True)
        # Just short of each point, so that a stall there goes to the piece after it.
        fractions = np.nextafter(median[places] / median[-1], 0)
        ns = sum(np.interp(fractions, c.done / c.done[-1], c.ns) for c in curves) / len(curves)
        ns[0], ns[-1] = 0, np.mean([curve.ns[-1] for curve in curves])
        # No piece may be instant, as a window of no length would make it.
        return cls(done, ns + np.append(0, np.cumsum(np.diff(ns) < 1)))

    def at(self, points: ArrayLike) -> "Curve":
        return Curve(self.done[np.asarray(points)], self.ns[np.asarray(points)])

    @property
    def rates(self) -> Floats:
        """Of each piece, in instructions a nanosecond."""
        return np.diff(self.done) / np.maximum(np.diff(self.ns), 1e-9)

    def phases(self) -> tuple[Phase, ...]:
        lasts = np.unique(np.rint(self.done))
        ns = np.interp(lasts, self.done, self.ns)
        ns[-1] = self.ns[-1]
        rates = np.clip(np.rint(Curve(lasts, ns).rates * 1e9), 1, MAX_RATE)
        return tuple(Phase(int(n), int(rate)) for n, rate in zip(lasts[1:], rates, strict=True))
