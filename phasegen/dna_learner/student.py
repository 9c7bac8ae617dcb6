# SPDX-License-Identifier: GPL-2.0-only
"""One program as it is learnt: when it needs a new table, and when it has drifted from its last."""

from collections import deque

from dna_learner.evidence import Estimate, Evidence
from dna_learner.watching import INSTRUCTIONS, NS, Job

LEARNING, LEARNT, DRIFTED = "learning", "learnt", "drifted"
JOBS_FOR_A_TABLE = 2
TRIAL_TABLES = 7
"""So many tables try other numbers of ways. The one after them is final."""
DRIFT = 1.25
"""A job is odd if its time or its length is out by this factor."""
ODD_JOBS, AMONG = 4, 6
"""A program has drifted if so many of its latest jobs were odd."""


class Student:
    def __init__(self, ways: int) -> None:
        self._ways, self.evidence, self.has_drifted = ways, Evidence(ways), False
        self._tables, self._jobs_at_table = 0, 0
        self._final: tuple[Estimate, float, float] | None = None
        """What its jobs are compared with: the estimate, and the least and greatest lengths."""
        self._latest = deque[Job | None](maxlen=AMONG)
        """The odd jobs, with None for each of the others."""

    @property
    def state(self) -> str:
        return LEARNT if self._final else DRIFTED if self.has_drifted else LEARNING

    def _is_odd(self, job: Job) -> bool:
        if not self._final:
            return False
        estimate, shortest, longest = self._final
        is_as_long = shortest / DRIFT < job.total(INSTRUCTIONS) < longest * DRIFT
        return not (is_as_long and 1 / DRIFT < job.total(NS) / estimate.running_ns(job) < DRIFT)

    def add(self, job: Job) -> None:
        self._latest.append(job if self._is_odd(job) else None)
        odd = [each for each in self._latest if each]
        if len(odd) < ODD_JOBS:
            self.evidence.add(job)
            return
        self.evidence, self._final, self.has_drifted = Evidence(self._ways), None, True
        self._tables, self._jobs_at_table = 0, 0
        self._latest.clear()
        for each in odd:
            self.evidence.add(each)

    def next_estimate(self, is_urgent: bool) -> Estimate | None:
        """One for a new table, if that is due. A final one is revised as the evidence doubles."""
        wanted = self._jobs_at_table + (self._jobs_at_table if self._final else JOBS_FOR_A_TABLE)
        if self.evidence.jobs < (1 if is_urgent else wanted):
            return None
        estimate, lengths = self.evidence.estimate(), self.evidence.lengths
        self._tables, self._jobs_at_table = self._tables + 1, self.evidence.jobs
        if self._tables > TRIAL_TABLES:
            self._final = estimate, min(lengths), max(lengths)
        return estimate
