# SPDX-License-Identifier: GPL-2.0-only
"""The rows that one run adds to each data frame. docs/python.md explains the columns."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from dna_experiments.outcome import DECISION_COLUMNS, IDLE, JOB_COLUMNS, ONLY_IF_BUSY, Outcome

RowsOf = Callable[[Outcome, bool], pd.DataFrame]
"""The second argument says whether tasks go by their names, as they do in scenarios."""

COLUMNS = {
    *JOB_COLUMNS,
    *DECISION_COLUMNS,
    *("program", "response_ns", "late", "task_utilization", "period_ns", "relative_deadline_ns"),
    *("first_release_ns", "stop_ns", "instructions_per_s", "tasks", "jobs", "late_jobs"),
    *("miss_ratio", "met", "mean_response_ns", "worst_response_ns", "utilization"),
}
"""The names that a parameter's column must not take."""


def _identify(outcome: Outcome, numbers: Any, by_name: bool) -> dict[str, Any]:
    """Tasks as jobs.csv has them."""
    programs = np.array([task.program for task in outcome.tasks], dtype=object)[numbers]
    return {"task": programs} if by_name else {"task": numbers, "program": programs}


def _responses(outcome: Outcome) -> dict[str, Any]:
    stored = outcome.jobs
    return {
        "response_ns": stored["finish_ns"] - stored["release_ns"],
        "late": stored["finish_ns"] > stored["deadline_ns"],
    }


def _totals(response_ns: Any, late: Any) -> dict[str, Any]:
    count = len(late)
    return {
        "jobs": count,
        "late_jobs": int(late.sum()),
        "miss_ratio": late.mean() if count else np.nan,
        "mean_response_ns": response_ns.mean() if count else np.nan,
        "worst_response_ns": response_ns.max() if count else np.nan,
    }


def jobs(outcome: Outcome, by_name: bool) -> pd.DataFrame:
    stored = {key: outcome.jobs[key] for key in JOB_COLUMNS if key in outcome.jobs}
    return pd.DataFrame(
        _identify(outcome, stored.pop("task"), by_name) | stored | _responses(outcome)
    )


def tasks(outcome: Outcome, by_name: bool) -> pd.DataFrame:
    responses, found = _responses(outcome), []
    for number, task in enumerate(outcome.tasks):
        own = outcome.jobs["task"] == number
        row = _identify(outcome, number, by_name) | {
            "core": task.core,
            "task_utilization": task.utilization or np.nan,
            "period_ns": task.period_us * 1000,
            "relative_deadline_ns": (task.deadline_us or task.period_us) * 1000,
            "first_release_ns": task.start_us * 1000,
            "stop_ns": task.stop_us * 1000 or np.nan,
            **_totals(**{key: values[own] for key, values in responses.items()}),
        }
        if outcome.throughput:
            row["instructions_per_s"] = outcome.throughput.get(task.program, np.nan)
        found.append(row)
    return pd.DataFrame(found)


def summary(outcome: Outcome, by_name: bool) -> pd.DataFrame:
    totals = _totals(**_responses(outcome))
    stats = {f"stats_{key}": value for key, value in outcome.stats.items()}
    met = totals["jobs"] > 0 and not totals["late_jobs"]
    return pd.DataFrame([{"tasks": len(outcome.tasks), **totals, "met": met, **stats}])


def decisions(outcome: Outcome, by_name: bool) -> pd.DataFrame:
    stored = outcome.decisions or dict.fromkeys(DECISION_COLUMNS, np.zeros(0, dtype=np.int64))
    # The simulator sees each core's progress at the moment when it decides.
    frame = pd.DataFrame({"seen_ns": stored["time_ns"]} | stored, columns=DECISION_COLUMNS)
    frame = frame.astype(dict.fromkeys(ONLY_IF_BUSY, "Int64"))
    if by_name:
        frame["task"] = _identify(outcome, stored["task"], by_name)["task"]
    frame.loc[stored["task"] == IDLE, list(ONLY_IF_BUSY)] = pd.NA
    return frame
