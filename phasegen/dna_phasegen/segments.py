# SPDX-License-Identifier: GPL-2.0-only
"""Cutting a curve into as few phases as its rates and its noise allow."""

import heapq
import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dna_phasegen.curve import Curve, Floats

# Those quantiles of the steps between windows of Gaussian noise, in standard deviations.
QUANTILES, GAUSSIAN_STEPS = (0.25, 0.5), (0.451, 0.954)
NEARBY_STEPS = 21
# Larger steps are a program's short phases, however many of them there are.
MOST_NOISE = 0.1
USUAL_NOISE = 0.03
# A boundary must explain this many times log(windows) of the noise's variance.
PENALTY = 3
# In windows.
SHORTEST_PHASE = 0.05
LONGEST_BLUR = 2.5


def _surviving(
    curve: Curve, tolerance: float, most: float, least_gain: Sequence[float], shortest_ns: float
) -> list[int]:
    """Drop points, the least useful first, until each that is left has earned its place."""
    done, ns, end = curve.done.tolist(), curve.ns.tolist(), len(curve.done) - 1
    before, after = list(range(-1, end)), list(range(1, end + 2))
    least_step = math.log1p(tolerance)

    def worth(at: int) -> tuple[bool, float, int]:
        left, right = max(ns[at] - ns[before[at]], 1e-9), max(ns[after[at]] - ns[at], 1e-9)
        step = math.log((done[at] - done[before[at]]) * right / (done[after[at]] - done[at]) / left)
        gain = step * step * left * right / (left + right)
        earned = abs(step) > least_step and gain > least_gain[at]
        return earned and min(left, right) >= shortest_ns, gain, at

    current = {at: worth(at) for at in range(1, end)}
    heap = sorted(current.values())
    while heap:
        earned, _, at = entry = heapq.heappop(heap)
        if current.get(at) != entry:
            continue
        if earned and len(current) < most:
            break
        del current[at]
        after[before[at]], before[after[at]] = after[at], before[at]
        for neighbour in (before[at], after[at]):
            if neighbour in current:
                current[neighbour] = worth(neighbour)
                heapq.heappush(heap, current[neighbour])
    return [0, *current, end]


def merge(curve: Curve, tolerance: float, most: float = math.inf) -> Curve:
    """Join neighbours whose rates are within `tolerance`, and more until `most` are left."""
    return curve.at(_surviving(curve, tolerance, most, [0] * len(curve.done), 0))


def _noise(curve: Curve) -> Floats:
    """At each point, the spread of the log rate: the whole run's, or that nearby if it is more."""
    steps = np.abs(np.diff(np.log(curve.rates)))
    padded = np.pad(steps, NEARBY_STEPS // 2, mode="reflect")
    nearby = np.quantile(sliding_window_view(padded, NEARBY_STEPS), QUANTILES, axis=1)
    overall = np.quantile(steps, QUANTILES)[:, None]
    by_quartile, by_median = np.maximum(nearby, overall) / np.array(GAUSSIAN_STEPS)[:, None]
    # Short phases make most steps large, but not nearly all of them.
    return np.pad(np.minimum(by_median, np.clip(by_quartile, USUAL_NOISE, MOST_NOISE)), 1)


def _settle(curve: Curve, points: list[int]) -> None:
    """Joining is greedy, so move each boundary to its best place between its neighbours."""
    for at in range(1, len(points) - 1):
        first, last = points[at - 1], points[at + 1]
        done, ns = (values[first + 1 : last + 1] - values[first] for values in curve)
        lead = (done - ns * done[-1] / ns[-1])[:-1]
        points[at] = first + 1 + int(np.argmax(lead**2 / (ns * (ns[-1] - ns))[:-1]))


def _sharpen(curve: Curve, window_ns: float) -> Curve:
    """Windows that straddle a boundary have rates in between. Share them out to its two sides."""
    times, rates = np.diff(curve.ns), curve.rates
    done, ns = curve.done.copy(), curve.ns.copy()
    keep = np.ones(len(done), dtype=bool)
    for left, right in itertools.pairwise(np.flatnonzero(times > LONGEST_BLUR * window_ns)):
        first, steps = left + 1, np.diff(rates[left : right + 1])
        count, time = (values[right] - values[first] for values in curve)
        between = (steps > 0).all() or (steps < 0).all()
        if first < right and between and 2 * time <= min(times[left], times[right]):
            share = (count - time * rates[right]) / (rates[left] - rates[right])
            done[first] += share * rates[left]
            ns[first] += share
            keep[first + 1 : right + 1] = False
    return Curve(done[keep], ns[keep])


def segment(curve: Curve, tolerance: float) -> Curve:
    """`curve` has a point for each window. Its total time does not change."""
    if len(curve.done) < 3:
        return curve
    window_ns = float(np.median(np.diff(curve.ns)))
    least_gain = PENALTY * math.log(len(curve.done)) * _noise(curve) ** 2 * window_ns

    def surviving(points: list[int]) -> list[int]:
        gains, shortest = least_gain[points].tolist(), SHORTEST_PHASE * window_ns
        kept = _surviving(curve.at(points), tolerance, math.inf, gains, shortest)
        return [points[at] for at in kept]

    points = surviving(list(range(len(curve.done))))
    _settle(curve, points)
    return _sharpen(curve.at(surviving(points)), window_ns)
