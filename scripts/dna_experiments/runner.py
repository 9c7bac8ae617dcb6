# SPDX-License-Identifier: GPL-2.0-only
"""`dna run`: making the runs that a results folder still lacks, on any target."""

import contextlib
import hashlib
import itertools
import platform
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from joblib import cpu_count

from dna_core.console import progress_bar, rough_time, say
from dna_core.errors import DnaError
from dna_emulator.build import find_build
from dna_experiments import simulation
from dna_experiments.driver import STALL_MS
from dna_experiments.outcome import Outcome
from dna_experiments.plan import ExperimentPlan, Plan
from dna_experiments.results import (
    SCENARIOS,
    Results,
    layout_of,
    learnt_path,
    read_results,
    table_path,
)
from dna_experiments.spec import Run, RunSpec
from dna_experiments.testbed import Testbed
from dna_tables.table import TABLE, read_table, to_bytes, write_table
from dna_targets import parallel
from dna_targets.batch import Batch
from dna_targets.target import EMULATOR, SIM, Targets
from dna_targets.trial import Trials
from dna_targets.work_queue import WorkQueue
from dna_targets.xen import Record
from dna_workloads.kernel import Kernel
from dna_workloads.program import Program

REPORT_S = 5
"""About how long the report takes, for the estimate of the time."""


class _ResultsBatch(Batch[RunSpec, Outcome]):
    def __init__(
        self, plan: Plan, folder: Path, targets: Targets, timeline: bool, kernel: Kernel | None
    ) -> None:
        self.plan, self.runs, self.kernel = plan, plan.runs, kernel
        self.programs: dict[str, Program] = {}
        layout = layout_of(plan.file)
        super().__init__(folder, layout.manifest, targets, self.runs)
        self.logged_set = self.runs[0][1:] if timeline else None
        """The utilisation and number of the task set whose decisions are logged."""

        self.tables = {name: self._table_file(name) for name in plan.table_files}
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in self.tables.items()}
        self.about |= {"experiment": self._file_record(), "tables": digests or None}
        if layout is SCENARIOS:
            # Their order matters, since the first is the baseline, but dictionaries ignore it.
            self.about["order"] = list(plan.file.variants)
        versions = {name: version(name) for name in ("xen-dna", "numpy", "scikit-learn")}
        self.notes = {
            "timeline": timeline or bool(self.manifest.stored(folder, "timeline")),
            "utilizations": plan.utilizations,
            "versions": versions | {"python": platform.python_version()},
            "hosts": [name for name in targets.names if name != targets.kind],
        }

        layout.jobs_csv.check(folder / "jobs.csv")
        if timeline:
            layout.decisions_csv.check(folder / "decisions.csv")
        for name in plan.table_files:
            TABLE.check(table_path(folder, name))

    def _table_file(self, name: str) -> bytes:
        """An earlier release's copy has an earlier format. It stays if it means the same."""
        data, copy = self.plan.table_files[name], table_path(self.folder, name)
        with contextlib.suppress(DnaError, OSError):
            if to_bytes(read_table(copy)) == data:
                return copy.read_bytes()
        return data

    def _file_record(self) -> Record:
        """An earlier release's manifest lacks the newer keys. It stays if it means the same."""
        record = self.plan.file.model_dump()
        if self.manifest.path(self.folder).exists():
            stored = read_results(self.folder)
            if stored.file.model_dump() == record:
                return dict(stored.about["experiment"])
        return record

    def work(self) -> WorkQueue[RunSpec]:
        specs = self.plan.specs(self.missing(self.runs))
        return WorkQueue([replace(s, log_decisions=s.run[1:] == self.logged_set) for s in specs])

    def procedure(self, programs: Sequence[Program]) -> Testbed:
        self.programs = {program.name: program for program in programs}
        return self.plan.testbed(programs, self.kernel, self.targets.kind == EMULATOR)

    def begin(self, identity: Record) -> None:
        super().begin(identity)
        for name, data in self.tables.items():
            TABLE.write(table_path(self.folder, name), data)

    def store(self, item: RunSpec, result: Outcome) -> None:
        for name, table in result.learnt.items():
            program = self.programs[name]
            recipe = program.recipe | {"supplies": program.dependencies.record()}
            notes = {"target": self.targets.kind, "program": recipe, "digest": program.digest()}
            named = replace(table, name=name, notes=table.notes | notes)
            write_table(named, learnt_path(self.folder, item.run, name))
        result.write(item.run.path(self.folder))


def _simulate(batch: _ResultsBatch, plan: ExperimentPlan) -> None:
    targets, identity = batch.targets, simulation.identity(plan)
    batch.accept(identity)
    if not (missing := batch.missing(batch.runs)):
        return
    seconds = simulation.estimate_s(plan, missing) / (targets.workers or cpu_count()) + REPORT_S
    estimate = f"the cluster at {targets.dask}" if targets.dask else f"about {rough_time(seconds)}"
    say(f"{len(missing)} run{'s' * (len(missing) > 1)} on the simulator: {estimate}")

    # The workers draw and place the task sets, since that can take as long as simulating them.
    sets: list[list[Run]] = [list(runs) for _, runs in itertools.groupby(missing, lambda r: r[1:])]
    # Take the utilisations in turn, so that the time left and a partial report are representative.
    sets.sort(key=lambda runs: runs[0].taskset)
    calls = ((plan, runs, runs[0][1:] == batch.logged_set, identity["build"]) for runs in sets)
    done = parallel.unordered(simulation.run_taskset, calls, targets.workers, targets.dask, True)
    with progress_bar(batch.title, len(missing)) as progress:
        for number, (spec, outcome) in enumerate(itertools.chain.from_iterable(done)):
            if not number:
                batch.begin(identity)
            batch.store(spec, outcome)
            progress.update()


def _run_on_xen(batch: _ResultsBatch, base_folder: Path) -> None:
    build = find_build()
    programs = batch.plan.programs(base_folder, build.programs)
    batch.about["programs"] = {program.name: program.digest() for program in programs}
    batch.about["kernel"] = batch.kernel and batch.kernel.digest()
    if (names := batch.plan.optimistic) and batch.missing(batch.runs):
        say(
            f"warning: only the guest's misses were throttled when {', '.join(names)} "
            f"{'were' if len(names) > 1 else 'was'} measured. Budgets now cover write-backs and "
            "Xen's misses too, so those times are optimistic: measure them again with dna profile"
        )
    patience = f"{STALL_MS // 1000} s of the target's time"
    batch.run_on_xen(build, Trials(programs, build.programs, patience))


def run_plan(
    plan: Plan,
    base_folder: Path,
    output: Path,
    targets: Targets,
    timeline: bool = False,
    kernel: Kernel | None = None,
) -> Results:
    """`base_folder` is that of the plan's file. `timeline` logs the first task set's decisions."""
    simulated = simulation.require_possible(plan) if targets.kind == SIM else None
    if simulated and kernel:
        raise DnaError("the simulator has no guest to boot that kernel in: choose a --target")
    if simulated and simulated.file.guards:
        raise DnaError("the simulator does not model guards: use --target emulator or ssh://HOST")
    batch = _ResultsBatch(plan, output, targets, timeline, kernel)
    with batch.opened():
        was_made = batch.runs[0].path(output).exists()
        if simulated:
            _simulate(batch, simulated)
        else:
            _run_on_xen(batch, base_folder)
        results = read_results(output)
        results.write_csv_files(output)
    if timeline and was_made and not results.outcome(results.planned[0]).decisions:
        say("note: the first task set had already run without --timeline. Use dna timeline")
    return results
