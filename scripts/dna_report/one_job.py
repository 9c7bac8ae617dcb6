# SPDX-License-Identifier: GPL-2.0-only
"""The facts about one job that `dna explain` gives: its parts, its neighbours and its table."""

import math
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from dna_core.errors import DnaError, shortened
from dna_experiments import simulation
from dna_experiments.outcome import Outcome
from dna_experiments.results import Results, table_path
from dna_experiments.spec import Run
from dna_report import expected
from dna_report.jobs import task_label, turns_ns
from dna_report.slices import Window, slices
from dna_tables.table import read_table
from dna_targets.target import SIM

Record = dict[str, Any]


class Explained(NamedTuple):
    outcome: Outcome
    task: int
    window: Window
    """The time to draw. It leaves out most of a long wait in a backlog."""
    facts: Record
    """As `--json` prints them."""


def _find(results: Results, outcome: Outcome, task: str, job: int) -> int:
    """The job's row."""
    if task not in (names := results.task_names(outcome)):
        known = ", ".join(
            name if name == each.program else f"{name} ({each.program})"
            for name, each in zip(names, outcome.tasks, strict=True)
        )
        raise DnaError(f"that run has no task {shortened(task)}: its tasks are {known}")
    rows = np.flatnonzero(outcome.jobs["task"] == names.index(task))
    if not 0 <= job < len(rows):
        known = f"its jobs are 0 to {len(rows) - 1}" if len(rows) else "none of its jobs finished"
        raise DnaError(f"task {task} has no job {shortened(job)} in that run: {known}")
    return int(rows[job])


def _others(results: Results, outcome: Outcome, job: dict[str, int], turn_ns: int) -> list[Record]:
    """The other tasks that had the job's core once its turn had come, the longest first."""
    held = defaultdict[tuple[int, bool], Counter[int]](Counter)
    for each in slices(outcome, job["core"], (turn_ns, job["finish_ns"])):
        if each.task != job["task"]:
            task = outcome.tasks[each.task]
            due_us = (
                task.start_us + each.job * task.period_us + (task.deadline_us or task.period_us)
            )
            held[each.task, 1000 * due_us > job["deadline_ns"]][each.job] += (
                each.end_ns - each.start_ns
            )
    return [
        {
            "task": task_label(results, outcome, task),
            "due_later": is_later,
            "ns": by_job.total(),
            "longest": {
                "task": results.task_names(outcome)[task],
                "job": by_job.most_common()[0][0],
            },
        }
        for (task, is_later), by_job in sorted(held.items(), key=lambda each: -each[1].total())
    ]


def _mean_share(job: dict[str, int], stretches: expected.Stretches | None) -> list[float] | None:
    """Zero of a resource means that it was not partitioned. None means that it is not known."""
    if "ways_ns" in job:
        on_core_ns = max(1, job["running_ns"] + job["throttled_ns"])
        return [job["ways_ns"] / on_core_ns, job["bandwidth_ns"] / on_core_ns]
    if stretches:
        shares = stretches.ways, stretches.bandwidth
        return [float(np.average(each, weights=stretches.length_ns)) for each in shares]
    return None


def _rounded(cost: expected.Cost) -> Record:
    return {key: None if math.isnan(n) else round(n) for key, n in cost._asdict().items()}


def _against_table(
    results: Results, program: str, share: list[float] | None, stretches: expected.Stretches | None
) -> Record | None:
    path, platform = table_path(results.folder, program), results.about["platform"]
    if not path.exists():
        return None
    table, at_shares, source = read_table(path), None, None
    if share and any(share):
        if stretches:
            at_shares, source = expected.over_stretches(table, stretches), "decisions"
        else:
            at_shares, source = expected.at_share(table, *share), "mean"
    return {
        "whole_machine": _rounded(
            expected.at_share(table, platform["ways"], platform["bandwidth"])
        ),
        "at_its_shares": at_shares and _rounded(at_shares),
        "shares_from": source,
        "blocked_ns": table.blocked.mean_ns,
        "miss_ns": table.latency.miss_ns or None,
    }


def explain_job(results: Results, run: Run, task: str, number: int) -> Explained:
    outcome = results.outcome(run)
    row, turns = _find(results, outcome, task, number), turns_ns(outcome.jobs)
    releases, finish_ns = outcome.jobs["release_ns"], int(outcome.jobs["finish_ns"][row])
    turn_ns = int(turns[row])
    start_ns = max(int(releases[row]), 2 * turn_ns - finish_ns)
    end_ns = min(max(finish_ns, int(outcome.jobs["deadline_ns"][row])), 2 * finish_ns - start_ns)
    margin_ns = (end_ns - start_ns) // 20
    window = max(0, start_ns - margin_ns), end_ns + margin_ns
    if results.about["target"] == SIM:
        outcome = simulation.with_decisions(results, run, window)

    job = {key: int(values[row]) for key, values in outcome.jobs.items()}
    stretches = expected.stretches_of(outcome, job)
    share = _mean_share(job, stretches)
    first = int(outcome.jobs["job"][np.flatnonzero((turns == releases)[: row + 1])[-1]])
    facts = {
        "target": results.target,
        **results.job_record(run, outcome, row),
        "backlog_began_with": first if first != number else None,
        "decisions_logged": bool(outcome.decisions),
        "others_on_core": _others(results, outcome, job, turn_ns),
        "mean_ways": share and share[0],
        "mean_bandwidth": share and share[1],
        "table": _against_table(results, outcome.tasks[job["task"]].program, share, stretches),
    }
    if results.about["target"] == SIM and facts["table"]["whole_machine"]["misses"] is None:
        facts.pop("misses", None)  # The simulator knows only those that the table holds.
    return Explained(outcome, job["task"], window, facts)
