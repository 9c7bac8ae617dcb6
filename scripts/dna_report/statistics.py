# SPDX-License-Identifier: GPL-2.0-only
"""Each figure of the report, with its 95% confidence interval.

A run's jobs are far from independent, so the task set is the unit that is resampled. All policies
get the same resamples, which pairs their ratios, and each utilisation keeps its number of sets.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from dna_common.errors import DnaError
from dna_scripts.results import Outcome, Results, Run

RESAMPLES = 1000
Z_95 = 1.96
LEAST_FREEDOM = 4
TAIL = 1e-4
LATENCIES = {"mean": "Mean", "p9999": "99.99th percentile", "worst": "Worst"}
# Latency over the relative deadline: 100 steps to each power of ten.
NORMALISED = np.logspace(-3, 6, 901)

Floats = NDArray[np.float64]
Taskset = tuple[float, int]


class Estimate(NamedTuple):
    value: float
    low: float = math.nan
    high: float = math.nan


class Sample(NamedTuple):
    """What the report needs of one run."""

    latencies_ms: Floats
    """In falling order."""
    missed: int
    at_most: NDArray[np.int64]
    """How many jobs are within each step of NORMALISED."""
    stats: dict[str, int]

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        latency = outcome.jobs["finish_ns"] - outcome.jobs["release_ns"]
        allowed = outcome.jobs["deadline_ns"] - outcome.jobs["release_ns"]
        at_most = np.searchsorted(np.sort(latency / allowed), NORMALISED, side="right")
        missed = int((latency > allowed).sum())
        return cls(np.sort(latency)[::-1] / 1e6, missed, at_most, outcome.stats)


def wilson(successes: int, trials: int) -> Estimate:
    share, weight = successes / trials, Z_95**2 / trials
    middle = (share + weight / 2) / (1 + weight)
    half = Z_95 * math.sqrt(share * (1 - share) / trials + weight / 4 / trials) / (1 + weight)
    return Estimate(share, min(max(middle - half, 0), share), max(min(middle + half, 1), share))


def _weights(sets: Sequence[Taskset]) -> Floats:
    """How often each resample holds each set. The first row is the data as they are."""
    random, weights = np.random.default_rng(0), np.ones((1 + RESAMPLES, len(sets)))
    for utilization, count in Counter(utilization for utilization, _ in sets).items():
        own = [at for at, each in enumerate(sets) if each[0] == utilization]
        weights[1:, own] = random.multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return weights


def _margin(sets: Sequence[Taskset]) -> float:
    """The percentage to cut from each end. Resampling few sets understates their spread, so it is
    less than 2.5, as Student's t would have it. NaN if they are too few for any interval."""
    counts = Counter(utilization for utilization, _ in sets)
    if (freedom := len(sets) - len(counts)) < LEAST_FREEDOM or min(counts.values()) < 2:
        return math.nan
    return float(
        100 * special.ndtr(math.sqrt(len(sets) / freedom) * special.stdtrit(freedom, 0.025))
    )


def _tail(samples: Sequence[Sample], weights: Floats, jobs: Floats) -> Floats:
    """The least latency that 99.99% of the jobs do not exceed."""
    ranks = np.floor(jobs * TAIL) + 1
    tops = [sample.latencies_ms[: int(ranks.max())] for sample in samples]
    values, owners = np.concatenate(tops), np.repeat(np.arange(len(tops)), [len(t) for t in tops])
    order = np.argsort(-values, kind="stable")
    values, owners = values[order], owners[order]
    places = (
        np.cumsum(row[owners]).searchsorted(rank) for row, rank in zip(weights, ranks, strict=True)
    )
    return np.asarray(values[list(places)])


class Group:
    """One policy on some task sets."""

    def __init__(self, samples: Sequence[Sample], weights: Floats, margin: float) -> None:
        self.samples, self._margin = samples, margin
        counts, missed, total, worst = np.array(
            [
                (len(s.latencies_ms), s.missed, s.latencies_ms.sum(), s.latencies_ms[0])
                for s in samples
            ]
        ).T
        self.jobs, self.missed, self.met = (
            int(counts.sum()),
            int(missed.sum()),
            int((missed == 0).sum()),
        )
        jobs = weights @ counts
        self._drawn = {
            "miss_ratio": weights @ missed / jobs,
            "mean": weights @ total / jobs,
            "p9999": _tail(samples, weights, jobs),
            "worst": np.where(weights > 0, worst, 0).max(axis=1),
        }
        if all(sample.stats for sample in samples):
            keys = ("decisions", "cost_mean_ns", "cost_p99_ns", "cost_max_ns")
            made, mean, p99, most = np.array([[s.stats[key] for key in keys] for s in samples]).T
            self._drawn |= {
                "cost_mean": weights @ (made * mean) / (weights @ made) / 1e3,
                "cost_p99": weights @ (made * p99) / (weights @ made) / 1e3,
                "cost_max": np.where(weights > 0, most, 0).max(axis=1) / 1e3,
            }

    @property
    def has_costs(self) -> bool:
        return "cost_mean" in self._drawn

    @property
    def schedulable(self) -> Estimate:
        if math.isnan(self._margin):
            return Estimate(self.met / len(self.samples))
        return wilson(self.met, len(self.samples))

    @property
    def cdf(self) -> Floats:
        return np.asarray(sum(sample.at_most for sample in self.samples) / self.jobs)

    def _estimate(self, drawn: Floats) -> Estimate:
        if math.isnan(self._margin):
            return Estimate(float(drawn[0]))
        low, high = np.percentile(drawn[1:], [self._margin, 100 - self._margin])
        return Estimate(float(drawn[0]), float(min(low, drawn[0])), float(max(high, drawn[0])))

    def __getitem__(self, name: str) -> Estimate:
        return self._estimate(self._drawn[name])

    def reduction(self, baseline: "Group", name: str) -> Estimate:
        return self._estimate(baseline._drawn[name] / self._drawn[name])


@dataclass(frozen=True)
class Analysis:
    results: Results
    policies: list[str]
    sets: list[Taskset]
    """Those that have finished under every policy. No other counts."""
    by_utilization: dict[float, dict[str, Group]]
    overall: dict[str, Group]

    @classmethod
    def of(cls, results: Results) -> Self:
        policies = results.about["experiment"]["policies"]
        done = Counter((run.utilization, run.taskset) for run in results.finished)
        if not (sets := sorted(each for each, runs in done.items() if runs == len(policies))):
            raise DnaError(
                f"no task set in {results.folder} has finished under every policy yet: "
                "run dna run again to resume"
            )
        samples = {
            policy: {each: Sample.of(results.outcome(Run(policy, *each))) for each in sets}
            for policy in policies
        }

        def groups(some: list[Taskset]) -> dict[str, Group]:
            weights, margin = _weights(some), _margin(some)
            first = [samples[policies[0]][each].latencies_ms for each in some]
            if all(np.array_equal(first[0], other) for other in first):
                margin = math.nan  # A written set, repeated with no variation, is one set.
            return {
                p: Group([samples[p][each] for each in some], weights, margin) for p in policies
            }

        utilizations = dict.fromkeys(utilization for utilization, _ in sets)
        by_utilization = {u: groups([each for each in sets if each[0] == u]) for u in utilizations}
        return cls(results, policies, sets, by_utilization, groups(sets))

    @property
    def baseline(self) -> str:
        return "vc2m" if "vc2m" in self.policies else self.policies[0]

    @property
    def caveat(self) -> str:
        counted, planned = len(self.sets) * len(self.policies), len(self.results.planned)
        if counted == planned:
            return ""
        return f"Only {counted} of {planned} runs count: the other task sets have not finished."
