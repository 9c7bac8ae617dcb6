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

from dna_allocator.native import TICK_NS
from dna_profiler.windows import INSTRUCTIONS, LINE_BYTES, NS, TRAFFIC, Floats, Windows
from dna_tables.config import Config

# Over this distance in the logarithm of the ways, a spot check's weight falls by a factor of e.
FADING = 10
# A loop's job of up to so many ticks is followed tick by tick. In a longer one, a tick is slight.
MAX_TICKS = 100
# Such a job's time rises in steps of a tick, so it shows the model's error only if it spans many.
MIN_CHECK_TICKS = 10
# Worst times allow for Xen's own misses in each tick taking this much of one partition.
XENS_PARTITIONS = 0.1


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


def _tick_by_tick(job: Windows, budget: float) -> Windows | None:
    """A window for each tick of a job that starts with a whole budget. None if it never waits."""
    totals = np.cumsum(np.pad(job, ((1, 0), (0, 0))), axis=0)
    ns, traffic = np.append(0, np.cumsum(np.maximum(job[:, NS], 1))), totals[:, TRAFFIC]
    ends, has_waited = [0.0], False
    while ends[-1] < ns[-1]:
        end = min(ends[-1] + TICK_NS, ns[-1])
        allowed = np.interp(ends[-1], ns, traffic) + budget
        if allowed < np.interp(end, ns, traffic):
            end, has_waited = np.interp(allowed, traffic, ns), True
        ends.append(end)
    if not has_waited:
        return None
    ticks = np.diff([np.interp(ends, ns, column) for column in totals.T]).T
    ticks[:-1, NS] = TICK_NS
    return np.asarray(ticks)


class Model:
    def __init__(
        self,
        anchors: Mapping[int, Sequence[Windows]],
        top: int,
        unit_mbps: int,
        checks: Mapping[Config, float],
        is_loop: bool = False,
    ) -> None:
        """The anchors had `top` partitions. `checks` gives the mean time of each spot check."""
        self._anchors, self._top, self._unit_mbps = dict(sorted(anchors.items())), top, unit_mbps
        self._unthrottled: dict[int, list[Windows]] = {}
        self._is_loop = is_loop
        self._checks = [config for config in checks if self._shows_error(config)]
        errors = [self._error(config, checks[config]) for config in self._checks]
        self._inverse = np.linalg.inv(self._covariance(self._checks, self._checks))
        self._weights = self._inverse @ errors

    def covers(self, config: Config) -> bool:
        return min(self._anchors) <= config[0] <= max(self._anchors) and config[1] <= self._top

    def _shows_error(self, config: Config) -> bool:
        if not self.covers(config) or config[1] == self._top:
            return False
        return not self._is_loop or self._uncorrected_ns(config)[1] >= MIN_CHECK_TICKS * TICK_NS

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

    def _throttled(self, run: Windows, bandwidth: float) -> tuple[Windows, Floats]:
        """Its windows under a budget, and how long that takes to pay for each one's traffic."""
        line_ns = LINE_BYTES * 1e3 / (bandwidth * self._unit_mbps)
        paid_ns, slowed = run[:, TRAFFIC] * line_ns, run.copy()
        slowed[:, NS] = np.maximum(run[:, NS], paid_ns)
        if not self._is_loop or slowed[:, NS].sum() > MAX_TICKS * TICK_NS:
            return slowed, paid_ns
        if (ticks := _tick_by_tick(run, TICK_NS / line_ns)) is None:
            return run.copy(), np.zeros(len(run))
        return ticks, ticks[:, TRAFFIC] * line_ns

    def _uncorrected_ns(self, config: Config) -> tuple[float, float]:
        """The mean time of the runs, and the mean time that budgets take to pay for them."""
        runs = [self._throttled(run, config[1]) for run in self._with_top_bandwidth(config[0])]
        ns, paid_ns = np.mean([(run[:, NS].sum(), paid.sum()) for run, paid in runs], axis=0)
        return ns, paid_ns

    def _error(self, config: Config, measured_ns: float) -> float:
        """The time that the uncorrected model lacks, as a share of the time that budgets take."""
        ns, paid_ns = self._uncorrected_ns(config)
        return float((measured_ns - ns) / max(paid_ns, 1))

    def _covariance(self, some: Sequence[Config], others: Sequence[Config]) -> Floats:
        """Errors are interpolated by kriging, with this covariance.

        Along the bandwidth that gives straight lines in 1 / bandwidth, from no error at the top.
        That suits traffic that comes once a tick, as Xen's own does. Along the ways, an error
        holds almost unchanged until another check says otherwise.
        """
        a, b = (np.array(each, dtype=np.float64).reshape(-1, 2).T for each in (some, others))
        by_bandwidth = np.minimum.outer(1 / a[1], 1 / b[1]) - 1 / self._top
        return np.asarray(
            by_bandwidth * np.exp(-np.abs(np.log(np.divide.outer(a[0], b[0]))) / FADING)
        )

    def _corrected(self, run: Windows, config: Config) -> Windows:
        if config[1] == self._top:
            return run.copy()
        error = self._covariance([config], self._checks)[0] @ self._weights
        slowed, paid_ns = self._throttled(run, config[1])
        # No stretch of instructions is faster than it was with all the bandwidth.
        least_ns = run[:, NS]
        if self._is_loop:  # Its windows may have been cut anew.
            done, ends = (np.cumsum(np.append(0, each[:, INSTRUCTIONS])) for each in (run, slowed))
            least_ns = np.diff(np.interp(ends, done, np.cumsum(np.append(0, least_ns))))
        slowed[:, NS] = np.maximum(least_ns, slowed[:, NS] + error * paid_ns)
        return slowed

    def runs_at(self, config: Config) -> list[Windows]:
        return [self._corrected(run, config) for run in self._with_top_bandwidth(config[0])]

    def worst_ns(self, config: Config, jobs: Mapping[Config, Sequence[Windows]]) -> float:
        """The slowest of the `jobs` that were seen at the anchors on either side.

        These are not blended, because each job may have its cliff at another number of ways.
        """
        ways, bandwidth = config
        low = max(anchor for anchor in self._anchors if anchor <= ways)
        high = min(anchor for anchor in self._anchors if anchor >= ways)
        seen = [job for anchor in {low, high} for job in jobs[anchor, self._top]]
        slowed = [self._corrected(job, config) for job in seen]
        if bandwidth < self._top:
            slowed += [self._throttled(job, bandwidth - XENS_PARTITIONS)[0] for job in seen]
        return float(max(job[:, NS].sum() for job in slowed))

    def mean_ns(self, config: Config) -> float:
        return float(np.mean([run[:, NS].sum() for run in self.runs_at(config)]))
