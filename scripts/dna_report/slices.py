# SPDX-License-Identifier: GPL-2.0-only
"""Slices: the stretches of time for which one job had a core."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dna_experiments.outcome import IDLE, Outcome

Window = tuple[int, int]
"""A start and an end, in nanoseconds."""
BLOCKED_BELOW = 0.95
"""A job that ran for less of its slices than this was blocked. Xen's overheads take less."""
SCENARIO_LIMITS = (
    "without logged decisions, jobs are taken to run in EDF order. That is not so for a task that "
    "is past its budget, and the jobs that were unfinished at the end are missing"
)


class Slice(NamedTuple):
    start_ns: int
    end_ns: int
    task: int
    job: int
    running: float = 1.0
    """The share of its slices for which the job ran. When it was blocked is not known."""


def _from_decisions(outcome: Outcome, core: int, end_ns: int) -> Iterator[Slice]:
    own = outcome.decisions["core"] == core
    rows = np.column_stack([outcome.decisions[key][own] for key in ("time_ns", "task", "job")])
    changes = rows[np.append(True, np.diff(rows[:, 1:], axis=0).any(axis=1))].tolist()
    for (start, task, job), (end, *_) in itertools.pairwise([*changes, [end_ns]]):
        if task != IDLE:
            # A core can be given a job's share just before that job is released.
            release_us = outcome.tasks[task].start_us + job * outcome.tasks[task].period_us
            yield Slice(max(start, 1000 * release_us), end, task, job)


def _overlapping(outcome: Outcome, core: int, window: Window) -> NDArray[np.bool_]:
    jobs = outcome.jobs
    is_inside = (jobs["release_ns"] < window[1]) & (jobs["finish_ns"] > window[0])
    return np.asarray(is_inside & (jobs["core"] == core))


def _by_deadline(outcome: Outcome, core: int, window: Window) -> Iterator[Slice]:
    """The job with the earliest deadline has the core, whether it runs or is blocked."""
    jobs, own = outcome.jobs, _overlapping(outcome, core, window)
    keys = ("release_ns", "deadline_ns", "start_ns", "task", "job", "finish_ns")
    waiting = sorted(np.column_stack([jobs[key][own] for key in keys]).tolist(), reverse=True)
    ready: list[list[int]] = []
    for start, end in itertools.pairwise(sorted({row[at] for row in waiting for at in (0, -1)})):
        while waiting and waiting[-1][0] <= start:
            heapq.heappush(ready, waiting.pop()[1:])
        while ready and ready[0][-1] <= start:
            heapq.heappop(ready)
        if ready:
            yield Slice(start, end, *ready[0][2:4])


def _from_jobs(outcome: Outcome, core: int, window: Window) -> Iterator[Slice]:
    """A job whose execution time is less than its slices was blocked for the difference."""
    jobs, own = outcome.jobs, _overlapping(outcome, core, window)
    if not own.any():
        return
    whole_jobs = int(jobs["release_ns"][own].min()), int(jobs["finish_ns"][own].max())
    found, held_ns = list(_by_deadline(outcome, core, whole_jobs)), Counter[tuple[int, int]]()
    for each in found:
        held_ns[each.task, each.job] += each.end_ns - each.start_ns
    rows = np.column_stack([jobs[key][own] for key in ("task", "job", "execution_ns")]).tolist()
    execution_ns = {(task, job): ns for task, job, ns in rows}
    for each in found:
        if (key := (each.task, each.job)) in execution_ns:
            share = execution_ns[key] / held_ns[key]
            yield each._replace(running=share) if share < BLOCKED_BELOW else each


def slices(outcome: Outcome, core: int, window: Window) -> list[Slice]:
    found = (
        _from_decisions(outcome, core, outcome.end_ns)
        if outcome.decisions
        else _from_jobs(outcome, core, window)
    )
    joined: list[Slice] = []
    for each in found:
        start, end = max(each.start_ns, window[0]), min(each.end_ns, window[1])
        if joined and joined[-1][1:4] == (start, each.task, each.job):
            start = joined.pop().start_ns
        if start < end:
            joined.append(each._replace(start_ns=start, end_ns=end))
    return joined
