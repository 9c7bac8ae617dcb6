# SPDX-License-Identifier: GPL-2.0-only
"""What a program's jobs have shown so far, and the estimates that follow from that.

A job is cut into stretches with equal parts of its instructions. A stretch takes a time of its own,
and a fixed time more for each miss. Its misses depend on the ways.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from dna_learner.watching import INSTRUCTIONS, MISSES, NS, REFERENCES, TRAFFIC, Job
from dna_profiler.windows import Floats

STRETCHES = 32
KEPT_LENGTHS = 256
TRIED = 0.2
"""A number of ways counts as tried once it has had this part of one job's instructions."""
USUAL_MISS_NS, MISS_NS = 80, (10, 400)
"""What a miss is taken to cost until the misses have varied, and the limits of any estimate."""
SMOOTHING_WAYS = 1.0
TINY = 1e-12


class Estimate(NamedTuple):
    """Each array has a row for each stretch, and is for one instruction."""

    own_ns: Floats
    miss_ns: float
    references: Floats
    misses: Floats
    """It has a column for each number of ways. Beyond those tried, it repeats the nearest."""
    traffic: Floats
    """The lines that are charged for each miss."""
    tried: range
    """From the fewest ways that were tried to the most."""

    def running_ns(self, job: Job) -> float:
        """How long that job should have taken, without throttling."""
        ns = self.own_ns + self.miss_ns * self.misses
        return float((_spread(job, ns.shape[1])[INSTRUCTIONS] * ns).sum())


def _spread(job: Job, ways: int) -> Floats:
    """The job's counts by column, stretch and ways. A window is split between its stretches."""
    ends = np.cumsum(job.windows[:, INSTRUCTIONS]) / job.total(INSTRUCTIONS) * STRETCHES
    starts, first = np.append(0, ends[:-1]), np.arange(STRETCHES)[:, None]
    parts = (np.minimum(ends, first + 1) - np.maximum(starts, first)).clip(0) / (ends - starts)
    return np.asarray(parts @ (job.windows.T[:, :, None] * np.eye(ways)[job.ways - 1]))


def _falling(values: Floats, weights: Floats) -> Floats:
    """More ways never cause more misses."""
    from scipy.optimize import isotonic_regression  # Imported here because it is slow to load.

    return np.asarray(isotonic_regression(values, weights=weights + TINY, increasing=False).x)


def _miss_rates(misses: Floats, instructions: Floats, tried: np.ndarray) -> Floats:
    """Few stretches have run with every number of ways, so each borrows the program's shape.

    The first guess is the stretch's level times that shape. What was seen nearby then corrects it.
    """
    columns = np.arange(misses.shape[1])
    shape = np.ones(len(columns))
    for _ in range(10):
        level = (misses.sum(axis=1) + TINY) / (instructions @ shape + TINY)
        expected = level @ instructions
        fitted = _falling((misses.sum(axis=0) / (expected + TINY))[tried], expected[tried])
        shape = np.exp(np.interp(columns, tried, np.log(fitted + 1e-4)))

    guess = np.outer((misses.sum(axis=1) + TINY) / (instructions @ shape + TINY), shape)
    near = np.exp(-np.abs(columns[:, None] - columns.clip(tried[0], tried[-1])) / SMOOTHING_WAYS)
    trust = 0.02 * instructions.sum(axis=1, keepdims=True) * guess + TINY
    rates = guess * (misses @ near + trust) / ((guess * instructions) @ near + trust)
    return np.array([_falling(*each) for each in zip(rates, instructions @ near, strict=True)])


def _miss_ns(sums: Floats) -> float:
    """The slope of time against misses within the stretches, as the ways changed."""
    counts, totals = sums[INSTRUCTIONS] + TINY, sums.sum(axis=2, keepdims=True)
    x, y = (sums[n] / counts - totals[n] / (totals[INSTRUCTIONS] + TINY) for n in (MISSES, NS))
    # The usual cost counts as much as misses that varied by a fiftieth of the time.
    prior = (0.02 * sums[NS].sum() / USUAL_MISS_NS) ** 2 / counts.sum() + TINY
    slope = ((counts * x * y).sum() + prior * USUAL_MISS_NS) / ((counts * x * x).sum() + prior)
    return float(np.clip(slope, *MISS_NS))


class Evidence:
    def __init__(self, ways: int) -> None:
        self._sums = np.zeros((5, STRETCHES, ways))
        self.jobs = 0
        self.lengths = deque[float](maxlen=KEPT_LENGTHS)
        """The instructions of the latest jobs."""

    def add(self, job: Job) -> None:
        self._sums += _spread(job, self._sums.shape[2])
        self.jobs += 1
        self.lengths.append(job.total(INSTRUCTIONS))

    def estimate(self) -> Estimate:
        sums, totals = self._sums, self._sums.sum(axis=2, keepdims=True)
        seen = sums[INSTRUCTIONS].sum(axis=0)
        tried = np.flatnonzero(seen >= min(TRIED * np.mean(self.lengths), seen.max()))
        each, miss_ns = totals / totals[INSTRUCTIONS], _miss_ns(sums)
        return Estimate(
            own_ns=np.maximum(each[NS] - miss_ns * each[MISSES], 0.05 * each[NS]),
            miss_ns=miss_ns,
            references=each[REFERENCES],
            misses=_miss_rates(sums[MISSES], sums[INSTRUCTIONS], tried),
            traffic=np.maximum(totals[TRAFFIC] / (totals[MISSES] + 1), 1),
            tried=range(int(tried[0]) + 1, int(tried[-1]) + 2),
        )
