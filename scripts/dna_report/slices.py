# SPDX-License-Identifier: GPL-2.0-only
"""Which job had each core when."""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dna_scripts.results import IDLE, Outcome

Window = tuple[int, int]
"""From and to, in nanoseconds."""


class Slice(NamedTuple):
    start_ns: int
    end_ns: int
    task: int
    job: int


def _from_decisions(outcome: Outcome, core: int, end_ns: int) -> Iterator[Slice]:
    own = outcome.decisions["core"] == core
    rows = np.column_stack([outcome.decisions[key][own] for key in ("time_ns", "task", "job")])
    changes = rows[np.append(True, np.diff(rows[:, 1:], axis=0).any(axis=1))].tolist()
    for (start, task, job), (end, *_) in itertools.pairwise([*changes, [end_ns]]):
        if task != IDLE:
            yield Slice(start, end, task, job)


def _from_jobs(outcome: Outcome, core: int, window: Window) -> Iterator[Slice]:
    """The earliest deadline runs. This cannot see a job block."""
    jobs = outcome.jobs
    own = (
        (jobs["core"] == core) & (jobs["release_ns"] < window[1]) & (jobs["finish_ns"] > window[0])
    )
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


def slices(outcome: Outcome, core: int, window: Window) -> list[Slice]:
    found = (
        _from_decisions(outcome, core, int(outcome.jobs["finish_ns"].max()))
        if outcome.decisions
        else _from_jobs(outcome, core, window)
    )
    joined: list[Slice] = []
    for each in found:
        start, end = max(each.start_ns, window[0]), min(each.end_ns, window[1])
        if joined and joined[-1][1:] == (start, each.task, each.job):
            start = joined.pop().start_ns
        if start < end:
            joined.append(Slice(start, end, each.task, each.job))
    return joined
