# SPDX-License-Identifier: GPL-2.0-only
"""The report's results for each task."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dna_experiments.outcome import PARTS, Outcome
from dna_experiments.results import SCENARIOS, Results
from dna_experiments.spec import Run, Task
from dna_report.jobs import PART_NAMES, are_late
from dna_report.sheets import UTILIZATION, Column, Sheet, Value

SHEET_HEADERS = {
    "tasks": r"utilization,taskset,(?:policy|scenario),task,program,core",
    "task-summary": r"(?:\w+,){2,4}jobs,missed,mean_latency_ms",
}
_SUMMED = ("execution_ns", *PARTS, "preemptions", "ways_ns", "bandwidth_ns")
TOTALS_COLUMNS = frozenset(("task", "release_ns", "deadline_ns", "finish_ns", *_SUMMED))
"""Those of a run's jobs that `task_totals` reads."""
_FIGURES = [
    Column("jobs", "Jobs"),
    Column("missed", "Missed"),
    Column("mean_latency_ms", "Latency"),
    Column("worst_latency_ms", "Worst latency"),
    Column("execution_ms", "Execution"),
    *(Column(f"{part[:-3]}_ms", name.capitalize()) for part, name in PART_NAMES.items()),
    Column("preemptions", "Preemptions"),
    Column("ways", "Ways"),
    Column("bandwidth", "Bandwidth"),
]


class Totals(NamedTuple):
    """One task in one run."""

    task: Task
    worst_ns: int
    sums: dict[str, float]
    """Over its jobs. What the run did not record is NaN."""


def task_totals(outcome: Outcome) -> list[Totals]:
    jobs, count = outcome.jobs, len(outcome.tasks)
    latency = jobs["finish_ns"] - jobs["release_ns"]
    worst = np.zeros(count, dtype=np.int64)
    np.maximum.at(worst, jobs["task"], latency)
    values = {"jobs": None, "missed": are_late(jobs), "latency_ns": latency}
    values |= {key: jobs[key] for key in _SUMMED if key in jobs}
    sums = {key: np.bincount(jobs["task"], each, count).tolist() for key, each in values.items()}
    unknown = dict.fromkeys(_SUMMED, math.nan)
    return [
        Totals(task, int(worst[n]), unknown | {key: each[n] for key, each in sums.items()})
        for n, task in enumerate(outcome.tasks)
    ]


def _figures(pooled: Sequence[Totals], decimals: int) -> list[Value]:
    """Times are means for a job, in milliseconds. What is not known is empty."""
    sums = {key: sum(each.sums[key] for each in pooled) for key in pooled[0].sums}
    jobs, on_core_ns = sums["jobs"] or math.nan, sums["running_ns"] + sums["throttled_ns"]
    numbers = [
        sums["latency_ns"] / jobs / 1e6,
        max(each.worst_ns for each in pooled) / 1e6 or math.nan,
        *(sums[key] / jobs / 1e6 for key in ("execution_ns", *PARTS)),
        sums["preemptions"] / jobs,
        *(sums[key] / on_core_ns if sums[key] else math.nan for key in ("ways_ns", "bandwidth_ns")),
    ]
    texts = ("" if math.isnan(number) else f"{number:.{decimals}f}" for number in numbers)
    return [int(sums["jobs"]), int(sums["missed"]), *texts]


def task_sheets(results: Results, totals: Mapping[Run, list[Totals]]) -> dict[str, Sheet]:
    """Each task of each run, and a summary that pools them by task, or if drawn by program."""
    is_named, name = results.layout is SCENARIOS, results.layout.variant_column
    variant, task, program = (
        Column(name, name.title()),
        Column("task", "Task"),
        Column("program", "Program"),
    )
    keys = [UTILIZATION, task] if is_named else [task, program] if results.file.tasks else [program]

    rows: list[list[Value]] = []
    pools = defaultdict[tuple[Value, ...], dict[str, list[Totals]]](lambda: defaultdict(list))
    for run in (run for run in results.planned if run in totals):
        for number, each in enumerate(totals[run]):
            own = each.task
            about: dict[Column, Value] = {
                UTILIZATION: run.utilization,
                Column("taskset", ""): run.taskset,
                variant: run.variant,
                task: own.program if is_named else number,
                program: "" if is_named else own.program,
                Column("core", ""): own.core,
                Column("period_ms", ""): own.period_us / 1e3,
                Column("deadline_ms", ""): (own.deadline_us or own.period_us) / 1e3,
            }
            rows.append([*about.values(), *_figures([each], 6)])
            pools[tuple(about[key] for key in keys)][run.variant].append(each)
    summary = [
        [*key, variant_name, *_figures(pooled, 2)]
        for key in sorted(pools)
        for variant_name, pooled in pools[key].items()
    ]
    return {
        "tasks": Sheet([*about, *_FIGURES], rows),
        "task-summary": Sheet([*keys, variant, *_FIGURES], summary),
    }
