# SPDX-License-Identifier: GPL-2.0-only
"""An experiment as work for Xen hosts, emulated or real."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dna_common.errors import DnaError
from dna_common.progress import say
from dna_emulator.build import Build
from dna_phasegen.table import Table
from dna_scripts.driver import Driver
from dna_scripts.experiment import Experiment
from dna_scripts.plan import Plan
from dna_scripts.results import Outcome, Run
from dna_scripts.tasksets import Task
from dna_targets.xen import GUEST, Xen
from dna_workloads import catalogue
from dna_workloads.program import Program

MAX_TASKS = 63


def program_of(table: Table, experiment: Experiment, home: Path, build: Build) -> Program:
    if table.name in experiment.programs:
        with contextlib.chdir(home):
            command = experiment.programs[table.name]
            return catalogue.resolve(command, build.programs, name=table.name)
    program = catalogue.from_recipe(table.name, table.notes.get("program") or {}, build.programs)
    if program.digest() != table.notes.get("digest"):
        say(f"warning: {table.name}'s binary, libraries or input differ from those profiled")
    return program


class Order(NamedTuple):
    run: Run
    tasks: list[Task]
    log_decisions: bool


@dataclass
class ExperimentJob:
    plan: Plan
    programs: bytes
    most_tasks: int
    _drivers: dict[Xen, Driver] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.most_tasks > MAX_TASKS:
            raise DnaError(f"a set has {self.most_tasks} tasks, and one guest runs {MAX_TASKS}")

    @property
    def cores(self) -> int:
        return self.plan.experiment.cores

    @property
    def unit_mbps(self) -> int:
        return self.plan.unit_mbps

    def prepare(self, xen: Xen) -> None:
        limits = self.plan.limits
        if (ways := xen.platform()["ways"]) != limits.ways:
            raise DnaError(
                f"the host has {ways} ways, and the experiment is for {limits.ways}. "
                f"Set ways = {ways}, with tables that cover it"
            )
        minimums = "-w", limits.min_ways, "-b", limits.min_bandwidth
        xen.xl("dna-policy", "-B", limits.bandwidth, *minimums)
        for data in self.plan.files.values():
            xen.load_table(data, *(["--force"] if self.plan.experiment.force else []))
        xen.start_guest(GUEST, self.most_tasks + 1, self.programs)

    def do(self, xen: Xen, item: Order) -> Outcome:
        driver = self._drivers.setdefault(xen, Driver(xen))
        driver.bind(item.tasks)
        return driver.run(item.run.policy, self.plan.experiment.duration_s, item.log_decisions)
