# SPDX-License-Identifier: GPL-2.0-only
"""A results folder while a batch adds to it: which runs it has, and whether new ones are alike."""

import contextlib
import hashlib
import platform
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from dna_core.console import say
from dna_core.errors import DnaError
from dna_core.manifest import require_same
from dna_experiments import catalogue, provenance
from dna_experiments.outcome import Outcome
from dna_experiments.plan import Plan, SetUp
from dna_experiments.results import (
    Drawn,
    Results,
    layout_of,
    learnt_folder,
    read_results,
    table_path,
)
from dna_experiments.spec import Run, RunSpec
from dna_experiments.testbed import Testbed
from dna_tables.table import TABLE, read_table, to_bytes, write_table
from dna_targets.batch import Batch
from dna_targets.target import EMULATOR, SIM, Targets
from dna_targets.work_queue import WorkQueue
from dna_targets.xen import Record
from dna_workloads.kernel import Kernel
from dna_workloads.program import Program

LABELS_SHOWN = 5


class ResultsBatch(Batch[RunSpec, Outcome]):
    def __init__(
        self, plan: Plan, folder: Path, targets: Targets, timeline: bool, kernel: Kernel | None
    ) -> None:
        self.plan, self.runs, self.kernel = plan, plan.runs, kernel
        self.programs: dict[str, Program] = {}
        self.layout = layout_of(plan.file)
        super().__init__(folder, self.layout.manifest, targets, self.runs)
        self.logged_set = self.runs[0][1:] if timeline else None
        """The utilisation and number of the task set whose decisions are logged."""
        self.stage: tuple[SetUp | None, list[Run]] = None, []
        """On Xen, how the hosts are set up at present, and the runs that need them so."""
        self.has_begun = False

        self.tables = {name: self._table_file(name) for name in plan.table_files}
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in self.tables.items()}
        self.about["tables"] = digests or None

        self.layout.jobs_csv.check(folder / "jobs.csv")
        if timeline:
            self.layout.decisions_csv.check(folder / "decisions.csv")
        for name in plan.table_files:
            TABLE.check(table_path(folder, name))

    def _table_file(self, name: str) -> bytes:
        """An earlier release's copy has an earlier format. It stays if it means the same."""
        data, copy = self.plan.table_files[name], table_path(self.folder, name)
        with contextlib.suppress(DnaError, OSError):
            if to_bytes(read_table(copy)) == data:
                return copy.read_bytes()
        return data

    def _stored_entries(self, stored: Results) -> dict[str, catalogue.Entry]:
        if "catalogue" in stored.about:
            return {n: catalogue.Entry(**each) for n, each in stored.about["catalogue"].items()}
        # Earlier releases named files by their labels, and their `build` covers all of the source.
        entries = provenance.entries(stored.file.with_defaults(), self.targets.kind == SIM)
        return {entry.label: entry for entry in entries}

    def take_stock(self) -> None:
        plan, folder = self.plan, self.folder
        self.stored = stored = read_results(folder) if self.manifest.path(folder).exists() else None
        if stored:
            old, new = ({"experiment": provenance.common_keys(f)} for f in (stored.file, plan.file))
            require_same(folder, old, new)
        self.catalogue = catalogue.extended(
            self._stored_entries(stored) if stored else {},
            provenance.entries(plan.file, self.targets.kind == SIM),
            catalogue.names_in(folder),
        )

        self.drawn = stored.drawn if stored else []
        last_sets = ((each, plan.file.tasksets - 1) for each in plan.utilizations)
        if not all(any(earlier.has(*last) for earlier in self.drawn) for last in last_sets):
            self.drawn.append(Drawn(utilizations=plan.utilizations, tasksets=plan.file.tasksets))

        self.view: Record = {
            "experiment": plan.file.model_dump(),
            "utilizations": plan.utilizations,
            **self.catalogue.record(),
            "drawn": [each.model_dump() for each in self.drawn],
        }
        """The manifest's keys that say which runs the results show, and which others are kept."""
        versions = {name: version(name) for name in ("xen-dna", "numpy", "scikit-learn")}
        self.notes = self.view | {
            "timeline": bool(self.logged_set or (stored and stored.about.get("timeline"))),
            "versions": versions | {"python": platform.python_version()},
            "hosts": [name for name in self.targets.names if name != self.targets.kind],
        }

    def say_what_is_outdated(self) -> None:
        outdated = self.catalogue.outdated()
        repeated = (run for run in self.missing(self.runs) if run.variant in outdated)
        labels = list(dict.fromkeys(run.variant for run in repeated))
        if labels:
            more = f" and {len(labels) - LABELS_SHOWN} more" * (len(labels) > LABELS_SHOWN)
            shown = ", ".join(labels[:LABELS_SHOWN])
            say(f"The source has changed for {shown}{more}, so those runs are made again")

    def _as_stored(self, run: Run) -> Run:
        return run._replace(variant=self.catalogue.names[run.variant])

    def missing(self, runs: Iterable[Run]) -> list[Run]:  # type: ignore[override]
        return [run for run in runs if not self._as_stored(run).path(self.folder).exists()]

    def stages(self) -> list[tuple[SetUp | None, list[Run]]]:
        """The missing runs, by the set-up that they need on Xen.

        A set keeps the size of guest that it first had, so that its variants stay alike however
        the folder grows. The largest set-up comes first, since a host may refuse that one.
        """
        found: dict[SetUp | None, list[Run]] = {}
        most = [self.plan.most_tasks(each.utilizations, each.tasksets) for each in self.drawn]
        for run in self.missing(self.runs):
            first = next(at for at, each in enumerate(self.drawn) if each.has(*run[1:]))
            found.setdefault(self.plan.set_up(run, most[first]), []).append(run)
        return sorted(found.items(), key=lambda stage: stage[0] or (), reverse=True)

    def work(self) -> WorkQueue[RunSpec]:
        specs = self.plan.specs(self.missing(self.stage[1]))
        return WorkQueue([replace(s, log_decisions=s.run[1:] == self.logged_set) for s in specs])

    def procedure(self, programs: Sequence[Program]) -> Testbed:
        self.programs = {program.name: program for program in programs}
        is_emulated = self.targets.kind == EMULATOR
        return self.plan.testbed(programs, self.kernel, is_emulated, self.stage[0])

    def _remove_csv_files(self) -> None:
        """They would show runs that the manifest no longer does, if the batch were stopped."""
        layout = self.layout
        for name, kind in (("jobs.csv", layout.jobs_csv), ("decisions.csv", layout.decisions_csv)):
            if kind.matches(path := self.folder / name):
                kind.check(path)
                path.resolve().unlink()

    def _shows_other_runs(self) -> bool:
        stored = self.stored
        return stored is not None and (
            stored.planned != self.runs
            or any(stored.name(label) != name for label, name in self.catalogue.names.items())
        )

    def begin(self, identity: Record) -> None:
        if not self.has_begun and self._shows_other_runs():
            self._remove_csv_files()
        super().begin(identity)
        self.has_begun = True
        for name, data in self.tables.items():
            TABLE.write(table_path(self.folder, name), data)

    def store(self, item: RunSpec, result: Outcome) -> None:
        run = self._as_stored(item.run)
        for name, table in result.learnt.items():
            program = self.programs[name]
            recipe = program.recipe | {"supplies": program.dependencies.record()}
            notes = {"target": self.targets.kind, "program": recipe, "digest": program.digest()}
            named = replace(table, name=name, notes=table.notes | notes)
            write_table(named, learnt_folder(self.folder, run) / f"{name}.dna")
        result.write(run.path(self.folder))

    def _remove(self, run: Run) -> None:
        learnt = learnt_folder(self.folder, run)
        for path in filter(TABLE.matches, learnt.glob("*.dna")):
            path.unlink()
        with contextlib.suppress(OSError):
            learnt.rmdir()
        run.path(self.folder).unlink(missing_ok=True)

    def finish(self) -> None:
        """Every run is now stored, so those that they replace can go."""
        if (stored := self.stored) and not self.has_begun:
            # Nothing had to be run, but the file may choose other runs or give them other labels.
            if is_changed := self._shows_other_runs():
                self._remove_csv_files()
            if is_changed or stored.file.with_defaults().model_dump() != self.view["experiment"]:
                about = stored.about | self.view | {"version": self.manifest.version}
                self.manifest.write(self.folder, {}, **about)
        outdated = self.catalogue.outdated()
        for run in self.runs:
            for name in outdated.get(run.variant, ()):
                self._remove(run._replace(variant=name))
