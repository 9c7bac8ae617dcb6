# SPDX-License-Identifier: GPL-2.0-only
"""Deadline misses and latencies of all the jobs of an experiment, by policy and utilisation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dna_core.errors import DnaError
from dna_experiments.outcome import Outcome
from dna_experiments.results import Results
from dna_experiments.spec import Run
from dna_report.statistics import Bootstrap, Estimate, Floats, Taskset, wilson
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
    places = (
        np.cumsum(row[owners]).searchsorted(rank) for row, rank in zip(weights, ranks, strict=True)
    )
    return np.asarray(values[list(places)])


class Group:
    """One policy's runs on some task sets. Indexing it by a figure's name gives an estimate."""

    def __init__(self, samples: Sequence[Sample], bootstrap: Bootstrap) -> None:
        self.samples, self.bootstrap = samples, bootstrap
        counts, missed = [len(s.latencies_ms) for s in samples], [s.missed for s in samples]
        self.jobs, self.missed, self.met = sum(counts), sum(missed), missed.count(0)
        jobs = bootstrap.total(counts)
        self._resampled = {
            "miss_ratio": bootstrap.total(missed) / jobs,
            "mean": bootstrap.total([s.latencies_ms.sum() for s in samples]) / jobs,
            "p9999": _tail(samples, bootstrap.weights, jobs),
            "worst": bootstrap.maximum([s.latencies_ms[0] for s in samples]),
        }

    @property
    def schedulable(self) -> Estimate:
        share = wilson(self.met, len(self.samples))
        return share if self.bootstrap.has_intervals else Estimate(share.value)

    @property
    def cdf(self) -> Floats:
        return np.asarray(sum(sample.at_most for sample in self.samples) / self.jobs)

    def __getitem__(self, name: str) -> Estimate:
        return self.bootstrap.estimate(self._resampled[name])

    def reduction(self, baseline: "Group", name: str) -> Estimate:
        """The baseline's figure over this group's."""
        return self.bootstrap.estimate(baseline._resampled[name] / self._resampled[name])


@dataclass(frozen=True)
class Analysis:
    results: Results
    policies: list[str]
    sets: list[Taskset]
    """The task sets that have finished under every policy. Only these are counted."""
    by_utilization: dict[float, dict[str, Group]]
    overall: dict[str, Group]

    @classmethod
    def of(cls, results: Results) -> Self:
        policies = list(results.file.variants)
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
            first, *others = (samples[policies[0]][each].latencies_ms for each in some)
            bootstrap = Bootstrap(some, all(np.array_equal(first, other) for other in others))
            return {p: Group([samples[p][each] for each in some], bootstrap) for p in policies}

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
