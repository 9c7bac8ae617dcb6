# SPDX-License-Identifier: GPL-2.0-only
"""A plan: an experiment or scenario file together with its tables, which describes every run."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dna_allocator import native
from dna_core.console import say
from dna_core.errors import DnaError, shortened
from dna_experiments import placement
from dna_experiments.experiment_file import Experiment, experiment_from
from dna_experiments.overrides import read_with
from dna_experiments.programs import program_of, written_program
from dna_experiments.scenario_file import Scenarios, has_scenarios, scenarios_from
from dna_experiments.scenario_testbed import ScenarioTestbed, named_guests
from dna_experiments.schema import suggestion
from dna_experiments.spec import PolicyVariant, Run, RunSpec, Task, Variant
from dna_experiments.tasksets import draw_taskset, written_taskset
from dna_experiments.testbed import Testbed, shared_guest
from dna_tables.config import config_text
from dna_tables.table import Counted, Table, from_bytes, read_table, to_bytes
from dna_targets.xen import DEFAULT_UNIT_MBPS
from dna_workloads.kernel import Kernel
from dna_workloads.program import Program

File = Experiment | Scenarios
USUAL_GRID = 20, 20

load_table = functools.lru_cache(64)(native.LoadedTable)
"""The allocator never changes a loaded table, so runs can share one."""


def planned_runs(file: File, utilizations: Sequence[float]) -> list[Run]:
    variants = list(file.variants)
    return [
        Run(variant, utilization, taskset)
        for utilization in utilizations
        for taskset in range(file.tasksets)
        for variant in variants
    ]


class SetUp(NamedTuple):
    """What may differ between the Xen hosts of one experiment's runs."""

    cores: int
    max_tasks: int
    """The number of tasks for which the guest has vCPUs."""


class Plan(ABC):
    """It is sent to Dask workers with every task set, so it keeps tables as their files' bytes."""

    file: File
    variants: Mapping[str, Variant]
    """Those of the file, which would make them anew each time."""

    def __init__(self, tables: Mapping[str, Table], utilizations: list[float]) -> None:
        self.table_files = {name: to_bytes(table) for name, table in tables.items()}
        self.optimistic = sorted({t.name for t in tables.values() if t.counted == Counted.GUEST})
        """The tables that were measured with budgets that covered only the guest's misses."""
        self.utilizations = utilizations

    @property
    def runs(self) -> list[Run]:
        return planned_runs(self.file, self.utilizations)

    def spec(self, run: Run, tasks: list[Task]) -> RunSpec:
        seed = f"{self.file.seed} {run.utilization:.6f} {run.taskset}"
        return RunSpec(run, self.variants[run.variant], tasks, self.file.duration_s, seed)

    def most_tasks(self, utilizations: Sequence[float], tasksets: int) -> int:
        """The size of the largest of those task sets."""
        return len(self.file.tasks)

    def set_up(self, run: Run, max_tasks: int) -> SetUp | None:
        """None means that every run has the same."""
        return None

    @abstractmethod
    def specs(self, runs: Sequence[Run]) -> list[RunSpec]:
        """Describe those runs."""

    @abstractmethod
    def programs(self, base_folder: Path, own_programs: Path) -> list[Program]:
        """What the tasks run on Xen. Paths in the file are relative to `base_folder`."""

    @abstractmethod
    def testbed(
        self,
        programs: Sequence[Program],
        kernel: Kernel | None,
        is_emulated: bool,
        set_up: SetUp | None = None,
    ) -> Testbed:
        """How a Xen host is set up for these runs."""


def _limits(experiment: Experiment, tables: Mapping[str, Table]) -> native.Limits:
    grids = [table.grid for table in tables.values()] or [USUAL_GRID]
    grid = experiment.ways or max(grids)[0], experiment.bandwidth or max(g[1] for g in grids)
    for table in tables.values():
        if grid not in table.cells:
            raise DnaError(
                f"table {table.name} has {config_text(table.grid)} configurations, which does not "
                f"cover {config_text(grid)}. Extend it with --grid, or set ways and bandwidth"
            )
    is_given = "min_ways" in experiment.model_fields_set
    min_ways = experiment.min_ways if is_given else native.usual_min_ways(grid[0])
    limits = native.Limits(*grid, min_ways, experiment.min_bandwidth)
    cores = max(experiment.core_counts)
    try:
        native.check_limits(limits, cores)
    except DnaError as error:
        raise DnaError(
            f"{error}: {cores} cores share {config_text(grid)}, with min_ways = "
            f"{limits.min_ways} and min_bandwidth = {limits.min_bandwidth}"
        ) from None
    return limits


class ExperimentPlan(Plan):
    """If every task has a table, these runs can also be simulated and analysed."""

    file: Experiment
    variants: Mapping[str, PolicyVariant]

    def __init__(self, experiment: Experiment, tables: Mapping[str, Table]) -> None:
        self.limits = _limits(experiment, tables)
        self.file = experiment.model_copy(update={"min_ways": self.limits.min_ways}).with_defaults()
        self.variants = self.file.variants
        self.platforms = {name: table.platform for name, table in tables.items()}
        units = [platform.unit_mbps for platform in self.platforms.values() if platform.unit_mbps]
        self.unit_mbps = experiment.unit_mbps or (units[0] if units else DEFAULT_UNIT_MBPS)

        ways, bandwidth = range(1, self.limits.ways + 1), range(1, self.limits.bandwidth + 1)
        self.worst_blocked_ns = {name: table.blocked.worst_ns for name, table in tables.items()}
        self.worst_ns: dict[str, placement.Times] = {
            name: np.array([[t.cells[w, b].worst_ns for b in bandwidth] for w in ways], dtype=float)
            + t.blocked.worst_ns
            for name, t in tables.items()
        }
        """Each table's worst times. They include blocked time, so they are safe to plan with."""

        # A written task set has one utilisation, which is the sum of its tasks'.
        written = self.unplaced(0, 0) if experiment.tasks else []
        total = round(sum(task.utilization for task in written), 3)
        super().__init__(tables, experiment.utilizations or [total])

    def unplaced(self, utilization: float, number: int) -> list[Task]:
        """A task set before placement has given its tasks their cores."""
        reference, file = {name: int(ns[-1, -1]) for name, ns in self.worst_ns.items()}, self.file
        if file.tasks:
            return written_taskset(reference, file.tasks)
        return draw_taskset(reference, utilization, file.seed, number, file.distribution)

    def taskset(self, utilization: float, number: int, cores: int | None = None) -> list[Task]:
        """A task set on that many cores. The default is the first number that the file gives."""
        tasks, cores = self.unplaced(utilization, number), cores or self.file.core_counts[0]
        if self.file.placement == "worst-fit":
            return placement.worst_fit(tasks, cores)
        if self.file.placement == "balanced":
            return placement.balanced(tasks, cores)
        tables = {name: load_table(data) for name, data in self.table_files.items()}
        return placement.by_vc2m(tasks, tables, self.worst_ns, self.limits, cores)

    def most_tasks(self, utilizations: Sequence[float], tasksets: int) -> int:
        return max(len(self.unplaced(each, n)) for each in utilizations for n in range(tasksets))

    def set_up(self, run: Run, max_tasks: int) -> SetUp:
        return SetUp(self.variants[run.variant].cores, max_tasks)

    def specs(self, runs: Sequence[Run]) -> list[RunSpec]:
        taskset = functools.cache(self.taskset)  # Placement can be slow.
        return [
            self.spec(run, taskset(run.utilization, run.taskset, self.variants[run.variant].cores))
            for run in runs
        ]

    def programs(self, base_folder: Path, own_programs: Path) -> list[Program]:
        written, folders = self.file.programs, (base_folder, own_programs)
        return [
            program_of(from_bytes(data), written.get(name), *folders)
            for name, data in self.table_files.items()
        ] + [
            written_program(name, written[name].command, written[name], *folders)
            for name in self.file.unprofiled
        ]

    def testbed(
        self,
        programs: Sequence[Program],
        kernel: Kernel | None,
        is_emulated: bool,
        set_up: SetUp | None = None,
    ) -> Testbed:
        cores, max_tasks = set_up or SetUp(
            self.file.core_counts[0], self.most_tasks(self.utilizations, self.file.tasksets)
        )
        variants = {label: each for label, each in self.variants.items() if each.cores == cores}
        options = ["--force"] if self.file.force else []
        return Testbed(
            cores=cores,
            images=[shared_guest(programs, max_tasks, kernel, is_emulated)],
            tables=[(data, options) for data in self.table_files.values()],
            variants={f"policy {name}": each for name, each in variants.items()},
            unit_mbps=self.unit_mbps,
            limits=self.limits,
            unprofiled=self.file.unprofiled,
        )


class ScenarioPlan(Plan):
    """Its tasks have names and need no tables. A task's table is stored under the task's name."""

    file: Scenarios

    def __init__(self, file: Scenarios, tables: Mapping[str, Table]) -> None:
        super().__init__(tables, file.utilizations)
        self.file = file.with_defaults()
        self.variants = self.file.variants

    def specs(self, runs: Sequence[Run]) -> list[RunSpec]:
        return [
            self.spec(run, [task.at(run.utilization) for task in self.file.tasks_in(run.variant)])
            for run in runs
        ]

    def programs(self, base_folder: Path, own_programs: Path) -> list[Program]:
        tables = {name: from_bytes(data) for name, data in self.table_files.items()}
        return [
            written_program(t.name, t.program, t, base_folder, own_programs, tables.get(t.name))
            for t in self.file.tasks
        ]

    def testbed(
        self,
        programs: Sequence[Program],
        kernel: Kernel | None,
        is_emulated: bool,
        set_up: SetUp | None = None,
    ) -> Testbed:
        file = self.file
        return ScenarioTestbed(
            cores=file.cores,
            images=named_guests(programs, file.tasks, list(file.scenarios.values()), kernel),
            tables=[(data, ["--name", name]) for name, data in self.table_files.items()],
            variants={f"scenario {name}": each for name, each in file.scenarios.items()},
            tasks=file.tasks,
        )


def read_tables(experiment: Experiment, base_folder: Path) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    for path in (base_folder / name for name in experiment.tables):
        table = read_table(path)
        if table.name in tables:
            raise DnaError(f"{path}: another table in the experiment is named {table.name} too")
        if not table.platform.cpu:
            say(f"warning: {path} does not say where it was measured")
        unit = table.platform.unit_mbps
        if unit and experiment.unit_mbps not in (None, unit) and not experiment.force:
            raise DnaError(f"{path} was measured with partitions of {unit} MB/s: remove unit_mbps")
        kib = table.platform.way_kib
        if kib not in (0, experiment.way_kib) and "way_kib" in experiment.model_fields_set:
            raise DnaError(f"{path} was measured with ways of {kib} KiB: remove way_kib")
        tables[table.name] = table
    if unknown := experiment.programs.keys() - tables.keys() - {*experiment.unprofiled}:
        raise DnaError(
            f"[programs] names {shortened(min(unknown))}{suggestion(min(unknown), tables)}, "
            f"but the tables are {', '.join(tables) or 'none'}, and no task has it as its program"
        )
    if len({t.platform for t in tables.values() if t.platform.cpu}) > 1 and not experiment.force:
        origins = ", ".join(f"{name} on {t.platform.cpu}" for name, t in tables.items())
        raise DnaError(f"the tables are from unlike platforms ({origins}). force = true allows it")
    return tables


def read_plan(path: Path, overrides: Sequence[str] = ()) -> Plan:
    """Read a file of either format, and the tables that it names. An override is KEY=VALUE."""
    content, source = read_with(path, overrides)
    if has_scenarios(content):
        file = scenarios_from(content, source)
        tables = {t.name: read_table(path.parent / t.table) for t in file.tasks if t.table}
        return ScenarioPlan(file, tables)
    experiment = experiment_from(content, source)
    return ExperimentPlan(experiment, read_tables(experiment, path.parent))
