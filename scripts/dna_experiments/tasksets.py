# SPDX-License-Identifier: GPL-2.0-only
"""Task sets: drawn as in section VIII-A of the paper, or as written in the experiment."""

import random
from collections.abc import Mapping, Sequence

from dna_core.errors import DnaError
from dna_experiments.experiment_file import WrittenTask
from dna_experiments.schema import suggestion
from dna_experiments.spec import PERIODS_US, UNPLACED, Task

LIGHT, HEAVY = (0.1, 0.4), (0.5, 0.9)
HEAVY_SHARE = {"uniform": 0, "bimodal": 1 / 3}
MAX_UTILIZATION = 16


def _utilizations(total: float, heavy_share: float, draw: random.Random) -> list[float]:
    """Draw utilisations until one task can take the rest. If that is too little, start again."""
    while True:
        drawn: list[float] = []
        while True:
            low, high = HEAVY if heavy_share and draw.random() < heavy_share else LIGHT
            if (rest := total - sum(drawn)) <= high:
                break
            drawn.append(low + draw.random() * (high - low))
        if rest >= low:
            return [*drawn, rest]


def _checked(task: Task, number: int) -> Task:
    if task.period_us not in PERIODS_US:
        raise DnaError(
            f"task {number} ({task.program}) would have a period of {task.period_us} us, "
            "outside 100 us to 10^6 s"
        )
    if task.deadline_us > task.period_us:
        period_ms = task.period_us / 1e3
        raise DnaError(f"task {number}: the deadline is after the period of {period_ms:g} ms")
    return task


def draw_taskset(
    reference_ns: Mapping[str, int],
    utilization: float,
    seed: int,
    number: int,
    distribution: str = "uniform",
) -> list[Task]:
    """Draw a set, heaviest task first. It does not depend on which other sets are drawn.

    `reference_ns` is each program's worst time with the whole cache and all the bandwidth,
    including the time for which it is blocked.
    """
    # Only random() is promised to give the same numbers in every version of Python.
    draw = random.Random(f"{seed} {utilization:.6f} {number}")
    programs, tasks = sorted(reference_ns), list[Task]()
    for share in sorted(_utilizations(utilization, HEAVY_SHARE[distribution], draw), reverse=True):
        program = programs[int(draw.random() * len(programs))]
        period_us = round(reference_ns[program] / share / 1000)
        tasks.append(_checked(Task(program, share, period_us), len(tasks)))
    return tasks


def written_taskset(reference_ns: Mapping[str, int], written: Sequence[WrittenTask]) -> list[Task]:
    tasks = []
    for number, task in enumerate(written):
        if task.table and task.table not in reference_ns:
            raise DnaError(
                f"task {number}: no table is named {task.table!r}"
                f"{suggestion(task.table, reference_ns)}. "
                f"They are {', '.join(reference_ns) or 'none'}"
            )
        if task.program in reference_ns:
            raise DnaError(f"task {number}: {task.program} has a table, so name it with table")
        reference_ms = reference_ns[task.table] / 1e6 if task.table else 0
        period_ms = task.period_ms or reference_ms / (task.utilization or 1)
        if reference_ms > MAX_UTILIZATION * period_ms:
            raise DnaError(
                f"task {number}: {task.table} takes {reference_ms:.1f} ms, which is over "
                f"{MAX_UTILIZATION} times its period of {period_ms:g} ms"
            )
        made = Task(
            program=task.table or str(task.program),
            utilization=reference_ms / period_ms,
            period_us=round(period_ms * 1e3),
            core=UNPLACED if task.core is None else task.core,
            deadline_us=round((task.deadline_ms or 0) * 1e3),
            start_us=round(task.start_s * 1e6),
            stop_us=round((task.stop_s or 0) * 1e6),
        )
        tasks.append(_checked(made, number))
    return tasks
