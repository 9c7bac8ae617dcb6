# SPDX-License-Identifier: GPL-2.0-only
"""A results folder: a manifest, a file for each finished run, and the CSV files made from them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from dna_core.errors import DnaError
from dna_core.files import csv_text
from dna_core.manifest import Manifest
from dna_core.outputs import FileKind
from dna_experiments.catalogue import Entry, Name
from dna_experiments.experiment_file import MAX_VARIANTS, Experiment
from dna_experiments.outcome import CSV_COLUMNS, DECISION_COLUMNS, IDLE, ONLY_IF_BUSY, Outcome
from dna_experiments.plan import File, planned_runs
from dna_experiments.scenario_file import Scenarios
from dna_experiments.schema import MAX_RUNS
from dna_experiments.spec import Run

ROWS_AT_ONCE = 20_000
_REQUIRED = ("experiment", "target", "platform")
_RUN_COLUMNS = ("policy", "utilization", "taskset")

FileModel = TypeVar("FileModel")


class _Platform(BaseModel, strict=True):
    cpu: str = Field(max_length=5000)
    ways: int = Field(ge=0, le=1024)
    bandwidth: int = Field(ge=0, le=1024)


class Drawn(BaseModel, strict=True):
    """The task sets that a file asked for, at a time when some of them were new to the folder."""

    utilizations: list[float] = Field(min_length=1)
    tasksets: int = Field(ge=1, le=10_000)

    def has(self, utilization: float, taskset: int) -> bool:
        return taskset < self.tasksets and utilization in self.utilizations


class _About(BaseModel, Generic[FileModel], strict=True):
    """The keys of a manifest that reports rely on."""

    target: str = Field(max_length=100)
    platform: _Platform
    experiment: FileModel
    utilizations: list[float] = []
    variants: dict[str, Name] = {}
    catalogue: dict[Name, Entry] = {}
    drawn: list[Drawn] = []


class _ExperimentAbout(_About[Experiment]):
    tables: dict[str, str] | None


class Layout(NamedTuple):
    """How the folders of the two file formats differ: in their manifests and their CSV columns."""

    manifest: Manifest
    about: type[_About[Any]]
    variant_column: str
    jobs_header: tuple[str, ...]
    decisions_header: tuple[str, ...]

    @property
    def jobs_csv(self) -> FileKind:
        return FileKind.csv("a list of jobs from dna run", self.jobs_header)

    @property
    def decisions_csv(self) -> FileKind:
        return FileKind.csv("a list of decisions from dna run", self.decisions_header)


EXPERIMENT = Layout(
    Manifest("results", 3, _REQUIRED, oldest_version=2),
    _ExperimentAbout,
    "policy",
    (*_RUN_COLUMNS, *CSV_COLUMNS, "program", "target"),
    (*_RUN_COLUMNS, *DECISION_COLUMNS, "target"),
)
SCENARIOS = Layout(
    Manifest("scenarios", 2, _REQUIRED),
    _About[Scenarios],
    "scenario",
    ("scenario", *_RUN_COLUMNS, *CSV_COLUMNS, "target"),
    ("scenario", *_RUN_COLUMNS, *DECISION_COLUMNS, "target"),
)


def layout_of(file: File) -> Layout:
    return SCENARIOS if isinstance(file, Scenarios) else EXPERIMENT


def table_path(folder: Path, name: str) -> Path:
    return folder / "runs" / "tables" / f"{name}.dna"


def learnt_folder(folder: Path, run: Run) -> Path:
    return folder / "learnt" / run.path(folder).stem


@dataclass(frozen=True)
class Results:
    folder: Path
    about: dict[str, Any]
    """The manifest, as it is stored."""
    file: File
    planned: list[Run]
    finished: list[Run]

    @property
    def layout(self) -> Layout:
        return layout_of(self.file)

    @property
    def target(self) -> str:
        """For captions. An emulator is not called hardware, even if it was reached by SSH."""
        kind, cpu = self.about["target"], self.about["platform"]["cpu"]
        if kind == "ssh":
            kind = "emulator, over SSH" if cpu.startswith("Emulated") else "hardware"
        return f"{'simulator' if kind == 'sim' else kind} ({cpu})"

    def cores(self, run: Run) -> int:
        """The number of cores that the run had."""
        file = self.file
        return file.cores if isinstance(file, Scenarios) else file.variants[run.variant].cores

    @property
    def drawn(self) -> list[Drawn]:
        """How the folder has grown, from its first batch on."""
        if stored := self.about.get("drawn"):
            return [Drawn(**each) for each in stored]
        utilizations = list(dict.fromkeys(run.utilization for run in self.planned))
        return [Drawn(utilizations=utilizations, tasksets=self.file.tasksets)]

    def name(self, label: str) -> str:
        """The name that a variant's files end in."""
        return str(self.about.get("variants", {}).get(label, label))

    def path(self, run: Run) -> Path:
        return run._replace(variant=self.name(run.variant)).path(self.folder)

    def outcome(self, run: Run, columns: Collection[str] | None = None) -> Outcome:
        """It is read again each time, since a batch's outcomes may not all fit in memory.

        It is quicker to read only some `columns` of the jobs.
        """
        return Outcome.read(self.path(run), self.layout is SCENARIOS, columns)

    def select(self, variants: Sequence[str], utilization: float | None, taskset: int) -> list[Run]:
        """One task set's runs. The defaults are every variant and the first utilisation."""
        known = list(self.file.variants)
        utilization = self.planned[0].utilization if utilization is None else utilization
        runs = [
            Run(v if v in known else v.lower(), utilization, taskset) for v in variants or known
        ]
        for run in runs:
            if run not in self.planned:
                utilizations = dict.fromkeys(str(each.utilization) for each in self.planned)
                kind = "scenarios" if self.layout is SCENARIOS else "policies"
                raise DnaError(
                    f"there is no run of {run.variant} on set {taskset} at {utilization}. The "
                    f"{kind} are {', '.join(known)}; the sets 0 to {self.file.tasksets - 1}; "
                    f"the utilisations {', '.join(utilizations)}"
                )
            if run not in self.finished:
                raise DnaError(f"that run of {run.variant} has not finished: run dna run again")
        return runs

    def matching(
        self, variant: str | None, utilization: float | None, taskset: int | None
    ) -> list[Run]:
        """The finished runs that have those values. None matches any."""
        wanted = variant if variant in (None, *self.file.variants) else str(variant).lower()
        runs = [
            run
            for run in self.finished
            if wanted in (None, run.variant)
            and utilization in (None, run.utilization)
            and taskset in (None, run.taskset)
        ]
        # If there are none, `select` says what there is to choose from.
        return runs or self.select([variant] if variant else [], utilization, taskset or 0)

    def task_names(self, outcome: Outcome) -> list[str]:
        """As jobs.csv has them."""
        return [str(self._task_field(outcome, number)) for number in range(len(outcome.tasks))]

    def job_record(self, run: Run, outcome: Outcome, row: int) -> dict[str, Any]:
        """All that is stored about one job, with its run and task named as in jobs.csv."""
        job = {name: int(values[row]) for name, values in outcome.jobs.items()}
        names = {self.layout.variant_column: run.variant, "utilization": run.utilization}
        return names | {
            "taskset": run.taskset,
            **job,
            "task": self._task_field(outcome, job["task"]),
        }

    def _run_fields(self, run: Run) -> dict[str, object]:
        """The CSV fields that all of a run's rows share. No name can need quotes."""
        is_scenario = self.layout is SCENARIOS
        return {
            "scenario": run.variant,
            "policy": self.file.variants[run.variant].policy if is_scenario else run.variant,
            "utilization": run.utilization,
            "taskset": run.taskset,
            "target": self.about["target"],
        }

    def _task_field(self, outcome: Outcome, number: int) -> object:
        return outcome.tasks[number].program if self.layout is SCENARIOS else number

    def _job_lines(self, run: Run, outcome: Outcome) -> Iterator[str]:
        """There can be millions of jobs, so one format string is applied to many rows at once."""
        numeric = [name for name in CSV_COLUMNS if name in outcome.jobs and name != "task"]
        rows = np.column_stack([outcome.jobs[name] for name in numeric])
        fields = self._run_fields(run) | dict.fromkeys(numeric, "%d")
        for number, task in enumerate(outcome.tasks):
            fields |= {"task": self._task_field(outcome, number), "program": task.program}
            line = ",".join(str(fields.get(name, "")) for name in self.layout.jobs_header) + "\n"
            own = rows[outcome.jobs["task"] == number]
            for some in np.split(own, range(ROWS_AT_ONCE, len(own), ROWS_AT_ONCE)):
                yield line * len(some) % tuple(some.ravel().tolist())

    def _decision_lines(self, run: Run, outcome: Outcome) -> Iterator[str]:
        # The simulator sees each core's progress at the moment when it decides.
        columns = {"seen_ns": outcome.decisions["time_ns"]} | outcome.decisions
        shared, header = self._run_fields(run), self.layout.decisions_header
        for row in np.column_stack([columns[name] for name in DECISION_COLUMNS]).tolist():
            fields = dict(zip(DECISION_COLUMNS, row, strict=True)) | shared
            fields["mask"] = hex(fields["mask"])
            if fields["task"] == IDLE:
                fields |= dict.fromkeys(ONLY_IF_BUSY, "")
            else:
                fields["task"] = self._task_field(outcome, fields["task"])
            yield ",".join(str(fields[name]) for name in header) + "\n"

    def write_csv_files(self, folder: Path) -> None:
        """Write jobs.csv, and decisions.csv if any run's decisions were logged."""
        layout, logged = self.layout, []
        with layout.jobs_csv.writing(folder / "jobs.csv") as file:
            file.write(csv_text(layout.jobs_header, []).encode())
            for run in self.finished:
                outcome = self.outcome(run, CSV_COLUMNS)
                file.writelines(map(str.encode, self._job_lines(run, outcome)))
                logged += [(run, outcome)] if outcome.decisions else []
        if logged:
            with layout.decisions_csv.writing(folder / "decisions.csv") as file:
                file.write(csv_text(layout.decisions_header, []).encode())
                for run, outcome in logged:
                    file.writelines(map(str.encode, self._decision_lines(run, outcome)))


def read_results(folder: Path) -> Results:
    layout = SCENARIOS if SCENARIOS.manifest.path(folder).exists() else EXPERIMENT
    about, damaged = layout.manifest.read(folder), f"{layout.manifest.path(folder)} is damaged"
    try:
        checked = layout.about.model_validate(about)
    except ValidationError as error:
        raise DnaError(f"{damaged}: check its {error.errors()[0]['loc'][0]}") from error
    file = checked.experiment
    if isinstance(file, Experiment) and file.tables and not about["tables"]:
        raise DnaError(f"{damaged}: check its tables")
    utilizations = checked.utilizations or file.utilizations
    if not 0 < len(utilizations) * file.tasksets * file.variant_count <= MAX_RUNS:
        raise DnaError(f"{damaged}: it must plan 1 to 10^6 runs")
    if file.variant_count > MAX_VARIANTS:
        raise DnaError(f"{damaged}: it must have at most {MAX_VARIANTS:,} variants")
    results = Results(folder, about, file, planned_runs(file, utilizations), [])
    return replace(results, finished=[run for run in results.planned if results.path(run).exists()])
