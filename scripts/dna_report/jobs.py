# SPDX-License-Identifier: GPL-2.0-only
"""What every view of a run's jobs needs: the names of tasks, and when each job's turn came."""

import numpy as np
from numpy.typing import NDArray

from dna_allocator.simulate import Columns
from dna_experiments.outcome import Outcome
from dna_experiments.results import SCENARIOS, Results

PART_NAMES = {
    "queued_ns": "queued",
    "preempted_ns": "preempted",
    "blocked_ns": "blocked",
    "throttled_ns": "throttled",
    "xen_ns": "Xen",
    "housekeeping_ns": "housekeeping",
    "running_ns": "running",
}


def task_label(results: Results, outcome: Outcome, number: int) -> str:
    program = outcome.tasks[number].program
    return program if results.layout is SCENARIOS else f"task {number} ({program})"


def are_late(jobs: Columns) -> NDArray[np.bool_]:
    return jobs["finish_ns"] > jobs["deadline_ns"]


def turns_ns(jobs: Columns) -> NDArray[np.int64]:
    """When each job became its task's oldest. A run's jobs are in order of task and then job."""
    earlier_ends = np.where(jobs["job"] > 0, np.roll(jobs["finish_ns"], 1), 0)
    return np.maximum(jobs["release_ns"], earlier_ends)
