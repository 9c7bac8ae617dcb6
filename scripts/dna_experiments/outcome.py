# SPDX-License-Identifier: GPL-2.0-only
"""What one run produced, and the .npz file that stores it."""

import json
import zipfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from dna_allocator.simulate import Columns
from dna_core.documents import parse_json
from dna_core.errors import DnaError
from dna_core.files import open_atomically
from dna_experiments.spec import Task
from dna_tables.table import Table

CSV_COLUMNS = (
    *("task", "core", "job", "release_ns", "deadline_ns", "finish_ns", "start_ns"),
    *("execution_ns", "instructions", "references", "misses"),
)
"""Those of a job's columns that jobs.csv has. The rest would nearly double its size."""
PARTS = (
    *("queued_ns", "preempted_ns", "blocked_ns", "throttled_ns"),
    *("xen_ns", "housekeeping_ns", "running_ns"),
)
"""They add up to a job's response time. docs/explain.md defines them."""
JOB_COLUMNS = (*CSV_COLUMNS, *PARTS, "ways_ns", "bandwidth_ns", "preemptions")
DECISION_COLUMNS = (
    *("time_ns", "core", "task", "job", "seen_ns", "instructions", "deadline_ns"),
    *("ways", "bandwidth", "mask"),
)
ONLY_IF_BUSY = ("task", "job", "seen_ns", "instructions", "deadline_ns")
"""The columns of a decision that mean nothing for an idle core."""
IDLE = -1
_DETAILS = ("stats", "cores", "throughput", "guards")


@dataclass(frozen=True)
class Outcome:
    """Times count from the run's start. The fields after `decisions` come only from Xen."""

    tasks: list[Task]
    jobs: Columns
    """In order of task and then job. Runs from earlier releases have only CSV_COLUMNS."""
    decisions: Columns
    """Empty unless they were logged. An idle core's task is IDLE."""
    stats: dict[str, int] = field(default_factory=dict)
    """From `xl dna-stats`."""
    cores: list[dict[str, Any]] = field(default_factory=list)
    """From `xl dna-show`."""
    throughput: dict[str, int] = field(default_factory=dict)
    """Each named task's instructions a second while jobs were released, if that was measured."""
    guards: list[dict[str, Any]] = field(default_factory=list)
    """From `xl guard-show` at the run's end, if any guard was on."""
    learnt: dict[str, Table] = field(default_factory=dict)
    """The last table that was learnt for each program. Those are stored in files of their own."""

    @property
    def end_ns(self) -> int:
        """When the last job finished."""
        return int(self.jobs["finish_ns"].max(initial=0))

    @property
    def has_parts(self) -> bool:
        return PARTS[0] in self.jobs

    def write(self, path: Path) -> None:
        about = {"tasks": [task._asdict() for task in self.tasks]}
        about |= {name: getattr(self, name) for name in _DETAILS}
        arrays: dict[str, Any] = {
            "about": np.frombuffer(json.dumps(about).encode(), dtype=np.uint8)
        }
        for part, columns in (("jobs", self.jobs), ("decisions", self.decisions)):
            for name, values in columns.items():
                smallest = np.min_scalar_type(-int(np.abs(values).max(initial=0)) - 1)
                arrays[f"{part}.{name}"] = values.astype(smallest)
        with open_atomically(path) as file:
            np.savez(file, **arrays)

    @staticmethod
    def read(path: Path, is_scenario: bool, columns: Collection[str] | None = None) -> "Outcome":
        """`columns` chooses among those of the jobs. The default is all."""
        try:
            with path.open("rb") as file, np.load(file) as stored:
                about = parse_json(stored["about"].tobytes().decode(), path)
                jobs, decisions = (
                    {
                        n.removeprefix(p): stored[n].astype(np.int64)
                        for n in stored
                        if n.startswith(p) and (wanted is None or n.removeprefix(p) in wanted)
                    }
                    for p, wanted in (("jobs.", columns), ("decisions.", None))
                )
            tasks = [Task(**task) for task in about["tasks"]]
            outcome = Outcome(tasks, jobs, decisions, about["stats"], about["cores"])
            # A folder that was resumed can hold runs of two versions, so the file itself must tell.
            if "throughput" in about:
                return replace(outcome, throughput=about["throughput"], guards=about["guards"])
            return _from_scenarios_version_1(outcome) if is_scenario else outcome
        except (DnaError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise DnaError(f"{path} is damaged: remove it and run again") from error


def columns_of(records: Sequence[dict[str, Any]], names: Sequence[str]) -> Columns:
    """From xl's JSON, which has masks in hexadecimal."""

    def number(value: int | str | None) -> int:
        return int(value, 16) if isinstance(value, str) else IDLE if value is None else value

    return {name: np.array([number(r[name]) for r in records], dtype=np.int64) for name in names}


def _from_scenarios_version_1(stored: Outcome) -> Outcome:
    """That kept throughput in `stats` and the guards in `cores`. Its tasks had the run's load."""
    tasks = [task._replace(utilization=0) for task in stored.tasks]
    jobs = stored.jobs or columns_of([], CSV_COLUMNS)
    return Outcome(tasks, jobs, {}, throughput=stored.stats, guards=stored.cores)
