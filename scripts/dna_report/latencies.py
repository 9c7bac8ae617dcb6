# SPDX-License-Identifier: GPL-2.0-only
"""Deadline misses and latencies of the jobs in one run, and in a group of runs."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dna_experiments.outcome import Outcome
from dna_report.series import Series
from dna_report.statistics import (
    Bootstrap,
    Estimate,
    Floats,
    ratio_difference,
    share_difference,
    wilson,
)
from dna_report.tasks import Totals, task_totals

TAIL = 1e-4
LATENCIES = {"mean": "Mean", "p9999": "99.99th percentile", "worst": "Worst"}
# The values of latency over relative deadline at which CDFs are taken: 100 to each power of ten.
NORMALISED = np.logspace(-3, 6, 901)


class Sample(NamedTuple):
    """What the report needs of one run."""

    latencies_ms: Floats
    """In falling order."""
    missed: int
    at_most: NDArray[np.int64]
    """How many jobs are within each step of NORMALISED."""
    stats: dict[str, int]
    tasks: list[Totals]

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        latency = outcome.jobs["finish_ns"] - outcome.jobs["release_ns"]
        allowed = outcome.jobs["deadline_ns"] - outcome.jobs["release_ns"]
        at_most = np.searchsorted(np.sort(latency / allowed), NORMALISED, side="right")
        missed = int((latency > allowed).sum())
        return cls(
            np.sort(latency)[::-1] / 1e6, missed, at_most, outcome.stats, task_totals(outcome)
        )


def _tail(samples: Sequence[Sample], weights: Floats, jobs: Floats) -> Floats:
    """For each resample, the smallest latency that 99.99% of the jobs do not exceed."""
    ranks = np.floor(jobs * TAIL) + 1
    tops = [sample.latencies_ms[: int(ranks.max())] for sample in samples]
    values, owners = np.concatenate(tops), np.repeat(np.arange(len(tops)), [len(t) for t in tops])
    order = np.argsort(-values, kind="stable")
    values, owners = values[order], owners[order]
    # The answer is nearly always among the first few, so look further only if it is not.
    count = 4 * int(ranks.max())
    while ((seen := weights[:, owners[:count]].cumsum(axis=1))[:, -1] < ranks).any():
        count *= 2
    return np.asarray(values[(seen < ranks[:, None]).sum(axis=1)])


class Difference(NamedTuple):
    """A variant's results minus its baseline's, on the same task sets."""

    better: int
    """The sets in which a smaller share of its jobs missed."""
    worse: int
    schedulable: Estimate
    miss_ratio: Estimate


class Group:
    """One variant's runs on some task sets. Indexing it by a figure's name gives an estimate."""

    def __init__(self, samples: Sequence[Sample], bootstrap: Bootstrap) -> None:
        self.samples, self.bootstrap = samples, bootstrap
        counts, missed = [len(s.latencies_ms) for s in samples], [s.missed for s in samples]
        self.jobs, self.missed, self.met = sum(counts), sum(missed), missed.count(0)
        self._counts = np.array([missed, counts], dtype=float)
        self._varies = any(
            not np.array_equal(samples[0].latencies_ms, each.latencies_ms) for each in samples[1:]
        )
        jobs = bootstrap.total(counts)
        self._resampled = {
            "miss_ratio": bootstrap.total(missed) / jobs,
            "mean": bootstrap.total([s.latencies_ms.sum() for s in samples]) / jobs,
            "p9999": _tail(samples, bootstrap.weights, jobs),
            "worst": bootstrap.maximum([s.latencies_ms[0] for s in samples]),
        }

    def _if_sampled(self, estimate: Estimate, other: "Group | None" = None) -> Estimate:
        """Identical runs, such as a written set repeated with no variation, give no interval."""
        varies = self._varies or (other is not None and other._varies)
        return estimate if varies and self.bootstrap.has_intervals else Estimate(estimate.value)

    @property
    def cdf(self) -> Floats:
        return np.asarray(sum(sample.at_most for sample in self.samples) / self.jobs)

    def __getitem__(self, name: str) -> Estimate:
        if name == "schedulable":
            return self._if_sampled(wilson(self.met, len(self.samples)))
        return self._if_sampled(self.bootstrap.estimate(self._resampled[name]))

    def reduction(self, baseline: "Group", name: str) -> Estimate:
        """The baseline's figure over this group's."""
        factors = baseline._resampled[name] / self._resampled[name]
        return self._if_sampled(self.bootstrap.estimate(factors), baseline)

    def minus(self, baseline: "Group") -> Difference:
        own, other = (missed / jobs for missed, jobs in (self._counts, baseline._counts))
        gained, lost = int(((own == 0) & (other > 0)).sum()), int(((own > 0) & (other == 0)).sum())
        estimates = (
            share_difference(gained, lost, len(own)),
            ratio_difference(self._counts, baseline._counts, self.bootstrap.utilizations),
        )
        return Difference(
            int((own < other).sum()),
            int((own > other).sum()),
            *(self._if_sampled(each, baseline) for each in estimates),
        )


Groups = dict[Series, Group]
