# SPDX-License-Identifier: GPL-2.0-only
"""Estimates with 95% confidence intervals.

The jobs of one run are far from independent, so the bootstrap resamples whole task sets. Each
utilisation keeps its number of sets. The resamples depend only on how many sets there are, so all
variants get the same ones, and the ratio of two variants' figures is a paired comparison.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

RESAMPLES = 1000
MIN_DEGREES_OF_FREEDOM = 4
MIN_DIFFERING_SETS = 3
Z = float(special.ndtri(0.975))

Floats = NDArray[np.float64]
Taskset = tuple[float, int]
"""Its utilisation and its number."""


class Estimate(NamedTuple):
    value: float
    low: float = math.nan
    high: float = math.nan


def wilson(successes: int, trials: int) -> Estimate:
    """SciPy has this too, but importing scipy.stats takes longer than the report's statistics."""
    share, centre = successes / trials, (successes + Z**2 / 2) / (trials + Z**2)
    half = Z * math.sqrt(successes * (1 - share) + Z**2 / 4) / (trials + Z**2)
    low = centre - half if successes else 0.0
    return Estimate(share, low, centre + half if successes < trials else 1.0)


def share_difference(gained: int, lost: int, sets: int) -> Estimate:
    """The change in a share of sets, from how many pairs changed each way.

    This is Bonett and Price's interval. It adds one pair that changed each way, so it has a
    width even if no pair changed.
    """
    up, down = (gained + 1) / (sets + 2), (lost + 1) / (sets + 2)
    half = Z * math.sqrt((up + down - (up - down) ** 2) / (sets + 2))
    return Estimate((gained - lost) / sets, max(up - down - half, -1), min(up - down + half, 1))


def ratio_difference(own: Floats, baseline: Floats, utilizations: Floats) -> Estimate:
    """The change in a miss ratio. The arrays have the missed jobs and all jobs of each set.

    This is Student's interval for the paired differences, within each utilisation. Most of a
    difference often comes from a few sets, and a small sample tends to lack those. Two more sets
    are therefore counted in the variance. Each is as far from the mean as the furthest that was
    seen, or by the highest miss ratio times the share of sets that are tied, if that is more.
    If hardly any sets differ, nothing says how large a difference can be, and there is no interval.
    """
    ratios = [missed.sum() / jobs.sum() for missed, jobs in (own, baseline)]
    value = float(ratios[0] - ratios[1])
    parts = [
        (missed - ratio * jobs) / jobs.sum()
        for (missed, jobs), ratio in zip((own, baseline), ratios, strict=True)
    ]
    _, stratum, counts = np.unique(utilizations, return_inverse=True, return_counts=True)
    errors = parts[0] - parts[1]
    errors -= (np.bincount(stratum, errors) / counts)[stratum]
    differing = np.count_nonzero(own[0] * baseline[1] != baseline[0] * own[1])
    if differing < MIN_DIFFERING_SETS or counts.min() < 2 or np.abs(errors).max() < 1e-15:
        return Estimate(value)
    squares = errors**2 * (counts / (counts - 1))[stratum]
    t = special.stdtrit(len(errors) - len(counts), 0.975)
    highest = max((missed / jobs).max() for missed, jobs in (own, baseline))
    unseen = highest * (1 - differing / len(errors)) / len(errors)
    half = float(t * math.sqrt(squares.sum() + 2 * max(squares.max(), unseen**2)))
    return Estimate(value, max(value - half, -1), min(value + half, 1))


def error_bars(estimates: Sequence[Estimate]) -> Any:
    """The intervals as Matplotlib takes them, or None if there are none."""
    value, low, high = np.array(estimates).T
    return None if np.isnan(low).all() else np.nan_to_num([value - low, high - value])


class Bootstrap:
    """Its methods take a value for each set, and give one for the data and then each resample."""

    def __init__(self, sets: Sequence[Taskset]) -> None:
        self.utilizations = np.array([utilization for utilization, _ in sets])
        counts, random = Counter(utilization for utilization, _ in sets), np.random.default_rng(0)
        self.weights = np.ones((1 + RESAMPLES, len(sets)))
        """How many times each resample holds each set. The first row is the data as they are."""
        for utilization, count in counts.items():
            own = [at for at, each in enumerate(sets) if each[0] == utilization]
            self.weights[1:, own] = random.multinomial(count, np.full(count, 1 / count), RESAMPLES)

        freedom = len(sets) - len(counts)
        self.has_intervals = freedom >= MIN_DEGREES_OF_FREEDOM and min(counts.values()) > 1
        if self.has_intervals:
            # Resampling few sets understates their spread, so cut less than 2.5% from each end,
            # as Student's t would.
            t = special.stdtrit(freedom, 0.025)
            self._cut_percent = 100 * special.ndtr(math.sqrt(len(sets) / freedom) * t)

    def total(self, values: ArrayLike) -> Floats:
        totals: Floats = self.weights @ np.asarray(values, dtype=np.float64)
        return totals

    def maximum(self, values: ArrayLike) -> Floats:
        return np.asarray(np.where(self.weights > 0, values, 0).max(axis=1))

    def estimate(self, resampled: Floats) -> Estimate:
        value = float(resampled[0])
        if not self.has_intervals:
            return Estimate(value)
        low, high = np.percentile(resampled[1:], [self._cut_percent, 100 - self._cut_percent])
        return Estimate(value, min(float(low), value), max(float(high), value))
