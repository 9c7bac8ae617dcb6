# SPDX-License-Identifier: GPL-2.0-only
"""A results folder: results.json, a file for each finished run, and the CSV made from them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dna_common.errors import DnaError
from dna_common.files import csv_text, read_text, write_whole
from dna_common.manifest import Manifest

MANIFEST = Manifest("results", 1, ("experiment", "target", "platform"))
JOB_COLUMNS = (
    *("task", "core", "job", "release_ns", "deadline_ns", "finish_ns", "start_ns"),
    *("execution_ns", "instructions", "references", "misses", "program"),
)
DECISION_COLUMNS = (
    *("time_ns", "core", "task", "job", "seen_ns", "instructions", "deadline_ns"),
    *("ways", "bandwidth", "mask"),
)

Outcome = dict[str, Any]
"""One run's "tasks", "jobs", "decisions", "stats" and final "cores"."""


class Run(NamedTuple):
    policy: str
    utilization: float
    taskset: int

    def path(self, folder: Path) -> Path:
        return folder / "runs" / f"u{self.utilization}-s{self.taskset}-{self.policy}.json"


def runs_of(experiment: dict[str, Any]) -> list[Run]:
    return [
        Run(policy, utilization, taskset)
        for utilization in experiment["utilizations"]
        for taskset in range(experiment["tasksets"])
        for policy in experiment["policies"]
    ]


def write_outcome(folder: Path, run: Run, outcome: Outcome) -> None:
    write_whole(run.path(folder), json.dumps(outcome).encode())


class Results(NamedTuple):
    about: dict[str, Any]
    outcomes: dict[Run, Outcome]
    """Only of the runs that have finished."""


def read_results(folder: Path) -> Results:
    about = MANIFEST.read(folder)
    outcomes = {}
    for run in runs_of(about["experiment"]):
        if (path := run.path(folder)).exists():
            try:
                outcomes[run] = json.loads(read_text(path))
            except json.JSONDecodeError as error:
                raise DnaError(f"{path} is damaged: remove it and run again") from error
    return Results(about, outcomes)


def _write_csv(path: Path, results: Results, part: str, columns: Sequence[str]) -> None:
    rows = [
        (*run, *(record[column] for column in columns), results.about["target"])
        for run, outcome in results.outcomes.items()
        for record in outcome[part]
    ]
    if rows:
        write_whole(path, csv_text((*Run._fields, *columns, "target"), rows).encode())


def write_csv_files(folder: Path, results: Results) -> None:
    _write_csv(folder / "jobs.csv", results, "jobs", JOB_COLUMNS)
    _write_csv(folder / "decisions.csv", results, "decisions", DECISION_COLUMNS)
