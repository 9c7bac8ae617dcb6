# SPDX-License-Identifier: GPL-2.0-only
"""A results folder: results.json, a file for each finished run, and the CSV made from them."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dna_allocator.simulate import Columns
from dna_common.errors import DnaError
from dna_common.files import read_text, writing
from dna_common.manifest import Manifest
from dna_scripts.tasksets import Task

MANIFEST = Manifest("results", 2, ("experiment", "target", "platform"))
JOB_COLUMNS = (
    *("task", "core", "job", "release_ns", "deadline_ns", "finish_ns", "start_ns"),
    *("execution_ns", "instructions", "references", "misses"),
)
DECISION_COLUMNS = (
    *("time_ns", "core", "task", "job", "seen_ns", "instructions", "deadline_ns"),
    *("ways", "bandwidth", "mask"),
)
ONLY_IF_BUSY = ("task", "job", "seen_ns", "instructions", "deadline_ns")
IDLE = -1
ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Outcome:
    tasks: list[Task]
    jobs: Columns
    decisions: Columns
    """Empty unless they were logged. An idle core's task is IDLE."""
    stats: dict[str, int] = field(default_factory=dict)
    """From xl dna-stats, as `cores` is from dna-show. The simulator has neither."""
    cores: list[dict[str, Any]] = field(default_factory=list)


def outcome_from_records(parts: dict[str, Any]) -> Outcome:
    """From lists of dictionaries, as xl prints them and format version 1 stores them."""

    def number(value: int | str | None) -> int:
        return int(value, 16) if isinstance(value, str) else IDLE if value is None else value

    def columns(records: Sequence[dict[str, Any]], names: Sequence[str]) -> Columns:
        return {n: np.array([number(r[n]) for r in records]) for n in names if records}

    return Outcome(
        [Task(**task) for task in parts["tasks"]],
        columns(parts["jobs"], JOB_COLUMNS),
        columns(parts["decisions"], DECISION_COLUMNS),
        parts["stats"],
        parts["cores"],
    )


class Run(NamedTuple):
    policy: str
    utilization: float
    taskset: int

    def path(self, folder: Path, version: int = MANIFEST.version) -> Path:
        suffix = "json" if version == 1 else "npz"
        return folder / "runs" / f"u{self.utilization}-s{self.taskset}-{self.policy}.{suffix}"


def table_path(folder: Path, name: str) -> Path:
    return folder / "runs" / "tables" / f"{name}.dna"


def runs_of(about: dict[str, Any]) -> list[Run]:
    experiment = about["experiment"]
    return [
        Run(policy, utilization, taskset)
        for utilization in about.get("utilizations") or experiment["utilizations"]
        for taskset in range(experiment["tasksets"])
        for policy in experiment["policies"]
    ]


def write_outcome(folder: Path, run: Run, outcome: Outcome) -> None:
    tasks = [task._asdict() for task in outcome.tasks]
    about = json.dumps({"tasks": tasks, "stats": outcome.stats, "cores": outcome.cores})
    arrays: dict[str, Any] = {"about": np.frombuffer(about.encode(), dtype=np.uint8)}
    for part, columns in (("jobs", outcome.jobs), ("decisions", outcome.decisions)):
        for name, values in columns.items():
            smallest = np.min_scalar_type(-int(np.abs(values).max(initial=0)) - 1)
            arrays[f"{part}.{name}"] = values.astype(smallest)
    with writing(run.path(folder)) as file:
        np.savez(file, **arrays)


def _read_npz(path: Path) -> Outcome:
    with path.open("rb") as file, np.load(file) as stored:
        about = json.loads(stored["about"].tobytes())
        jobs, decisions = (
            {n.removeprefix(part): stored[n].astype(np.int64) for n in stored if n.startswith(part)}
            for part in ("jobs.", "decisions.")
        )
    return Outcome(
        [Task(**t) for t in about["tasks"]], jobs, decisions, about["stats"], about["cores"]
    )


def read_outcome(path: Path) -> Outcome:
    try:
        if path.suffix == ".json":
            return outcome_from_records(json.loads(read_text(path)))
        return _read_npz(path)
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise DnaError(f"{path} is damaged: remove it and run again") from error


def caption(about: dict[str, Any]) -> str:
    """Names the target. An emulator is not hardware, however it was reached."""
    kind, cpu = about["target"], about["platform"]["cpu"]
    if kind == "ssh":
        kind = "emulator, over SSH" if cpu.startswith("Emulated") else "hardware"
    return f"{'simulator' if kind == 'sim' else kind} ({cpu})"


@dataclass(frozen=True)
class Results:
    folder: Path
    about: dict[str, Any]
    planned: list[Run]
    finished: list[Run]

    def outcome(self, run: Run) -> Outcome:
        """Read afresh each time, since all of them may not fit in memory."""
        return read_outcome(run.path(self.folder, self.about["version"]))

    @property
    def target(self) -> str:
        return caption(self.about)


def read_results(folder: Path) -> Results:
    about = MANIFEST.read(folder)
    try:
        runs = runs_of(about)
    except (KeyError, TypeError) as error:
        raise DnaError(f"{MANIFEST.path(folder)} is damaged: check its experiment") from error
    return Results(
        folder, about, runs, [r for r in runs if r.path(folder, about["version"]).exists()]
    )


def _job_lines(prefix: str, outcome: Outcome, target: str) -> Iterator[str]:
    """Millions of them, so many are formatted at once. A program's name needs no quotes."""
    fields = ",".join("%d" if name in outcome.jobs else "" for name in JOB_COLUMNS)
    rows = np.column_stack([outcome.jobs[name] for name in JOB_COLUMNS if name in outcome.jobs])
    for number, task in enumerate(outcome.tasks):
        own, line = rows[rows[:, 0] == number], f"{prefix},{fields},{task.program},{target}\n"
        for some in np.split(own, range(ROWS_AT_ONCE, len(own), ROWS_AT_ONCE)):
            yield line * len(some) % tuple(some.ravel().tolist())


def _decision_lines(prefix: str, outcome: Outcome, target: str) -> Iterator[str]:
    columns = {"seen_ns": outcome.decisions["time_ns"]} | outcome.decisions
    for row in np.column_stack([columns[name] for name in DECISION_COLUMNS]).tolist():
        named = dict(zip(DECISION_COLUMNS, row, strict=True))
        named["mask"] = hex(named["mask"])
        if named["task"] == IDLE:
            named |= dict.fromkeys(ONLY_IF_BUSY, "")
        yield f"{prefix},{','.join(map(str, named.values()))},{target}\n"


def write_csv_files(folder: Path, results: Results) -> None:
    target, logged = results.about["target"], []
    with writing(folder / "jobs.csv") as file:
        file.write(",".join((*Run._fields, *JOB_COLUMNS, "program", "target\n")).encode())
        for run in results.finished:
            outcome, prefix = results.outcome(run), ",".join(map(str, run))
            file.writelines(map(str.encode, _job_lines(prefix, outcome, target)))
            logged += [(prefix, outcome)] if outcome.decisions else []
    if logged:
        with writing(folder / "decisions.csv") as file:
            file.write(",".join((*Run._fields, *DECISION_COLUMNS, "target\n")).encode())
            for prefix, outcome in logged:
                file.writelines(map(str.encode, _decision_lines(prefix, outcome, target)))
