# SPDX-License-Identifier: GPL-2.0-only
"""Predicting the windows of configurations that were not measured, from a few that were.

An anchor is a number of ways that was measured with the most bandwidth. Its windows say how much
traffic each stretch of instructions causes, and so how long a smaller budget would hold it back.
Other numbers of ways are blends of the anchors on either side. A spot check is any measurement with
less bandwidth, and its error corrects the predictions around it.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from dna_profiler.windows import INSTRUCTIONS, LINE_BYTES, NS, TRAFFIC, Floats, Windows
from dna_tables.config import Config


def between(anchors: ArrayLike, values: ArrayLike, ways: ArrayLike) -> Floats:
    """A smooth curve through the anchors' values, which never overshoots them at a cliff."""
    from scipy.interpolate import PchipInterpolator  # Imported here because it is slow to load.

    return np.asarray(np.exp(PchipInterpolator(anchors, np.log(np.maximum(values, 1)))(ways)))


def _blend(near: Windows, far: Windows, share: float) -> Windows:
    """The windows of `near`, with `share` of what `far` counted over the same part of the work."""
    own, other = (np.cumsum(np.pad(run, ((1, 0), (0, 0))), axis=0) for run in (near, far))
    at, known = (totals[:, INSTRUCTIONS] / totals[-1, INSTRUCTIONS] for totals in (own, other))
    matched = np.column_stack([np.interp(at, known, column) for column in other.T])
    return np.asarray(np.diff(own + share * (matched - own), axis=0))


class Model:
    def __init__(
        self,
        anchors: Mapping[int, Sequence[Windows]],
        top: int,
        unit_mbps: int,
        checks: Mapping[Config, float],
    ) -> None:
        """The anchors had `top` partitions. `checks` gives the mean time of each spot check."""
        self._anchors, self._top, self._unit_mbps = dict(sorted(anchors.items())), top, unit_mbps
        self._unthrottled: dict[int, list[Windows]] = {}
        self._checks = [config for config in checks if self.covers(config) and config[1] < top]
        errors = [self._error(config, checks[config]) for config in self._checks]
        self._inverse = np.linalg.inv(self._covariance(self._checks, self._checks))
        self._weights = self._inverse @ errors

    def covers(self, config: Config) -> bool:
        return min(self._anchors) <= config[0] <= max(self._anchors) and config[1] <= self._top

    def _blended(self, ways: int, number: int) -> Windows:
        """Runs with one number had the same pages, so a slow placement stays slow in between."""
        runs = {anchor: own[number % len(own)] for anchor, own in self._anchors.items()}
        if ways in runs:
            return runs[ways]
        traffic = {anchor: max(run[:, TRAFFIC].sum(), 1) for anchor, run in runs.items()}
        low, high = max(w for w in runs if w < ways), min(w for w in runs if w > ways)
        share = (ways - low) / (high - low)
        if rise := traffic[high] - traffic[low]:
            wanted = between(list(traffic), list(traffic.values()), ways)
            share = float(np.clip((wanted - traffic[low]) / rise, 0, 1))
        if share > 0.5:
            return _blend(runs[high], runs[low], 1 - share)
        return _blend(runs[low], runs[high], share)

    def _with_top_bandwidth(self, ways: int) -> list[Windows]:
        if ways not in self._unthrottled:
            numbers = range(max(map(len, self._anchors.values())))
            self._unthrottled[ways] = [self._blended(ways, number) for number in numbers]
        return self._unthrottled[ways]

    def _budget_ns(self, run: Windows, bandwidth: int) -> Floats:
        """How long a budget takes to pay for each window's traffic."""
        return np.asarray(run[:, TRAFFIC] * LINE_BYTES * 1e3 / (bandwidth * self._unit_mbps))

    def _error(self, config: Config, measured_ns: float) -> float:
        """The time that the uncorrected model lacks, as a share of the time that budgets take."""
        runs = self._with_top_bandwidth(config[0])
        paid = [self._budget_ns(run, config[1]) for run in runs]
        times = [np.maximum(run[:, NS], ns).sum() for run, ns in zip(runs, paid, strict=True)]
        return float((measured_ns - np.mean(times)) / max(np.mean(list(map(np.sum, paid))), 1))

    def _covariance(self, some: Sequence[Config], others: Sequence[Config]) -> Floats:
        """Errors are interpolated by kriging, with this covariance.

        Along the bandwidth that gives straight lines in 1 / bandwidth, from no error at the top.
        That suits traffic that comes once a tick, as Xen's own does. Along the ways, a check's
        weight fades with distance.
        """
        a, b = (np.array(each, dtype=np.float64).reshape(-1, 2).T for each in (some, others))
        by_bandwidth = np.minimum.outer(1 / a[1], 1 / b[1]) - 1 / self._top
        return np.asarray(by_bandwidth * np.exp(-np.abs(np.log(np.divide.outer(a[0], b[0]))) / 2))

    def runs_at(self, config: Config) -> list[Windows]:
        error = self._covariance([config], self._checks)[0] @ self._weights
        runs = [run.copy() for run in self._with_top_bandwidth(config[0])]
        for run in runs if config[1] < self._top else ():
            paid_ns = self._budget_ns(run, config[1])
            run[:, NS] = np.maximum(run[:, NS], np.maximum(run[:, NS], paid_ns) + error * paid_ns)
        return runs

    def mean_ns(self, config: Config) -> float:
        return float(np.mean([run[:, NS].sum() for run in self.runs_at(config)]))
