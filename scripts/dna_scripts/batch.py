# SPDX-License-Identifier: GPL-2.0-only
"""Running a whole experiment on the emulator."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

from dna_allocator import native
from dna_common.errors import DnaError
from dna_common.progress import rough_time, say
from dna_emulator.build import Build
from dna_phasegen.table import Table, read_table, to_bytes
from dna_scripts import results
from dna_scripts.driver import GUEST, Driver
from dna_scripts.experiment import Experiment, read_experiment
from dna_scripts.results import MANIFEST, Results, Run
from dna_scripts.tasksets import Task, draw_taskset
from dna_targets import emulated
from dna_targets.xen import Xen
from dna_workloads import catalogue
from dna_workloads.program import Program

HOST_S_PER_BUSY_S = 9
SET_UP_S = 10
MAX_TASKS = 63


def _read_tables(experiment: Experiment, home: Path) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    limits = native.Limits(min_ways=experiment.min_ways, min_bandwidth=experiment.min_bandwidth)
    native.check_limits(limits, experiment.cores)
    for path in (home / name for name in experiment.tables):
        table = read_table(path)
        if table.name in tables:
            raise DnaError(f"{path}: another table in the experiment is named {table.name} too")
        if (limits.ways, limits.bandwidth) not in table.cells:
            raise DnaError(
                f"{path} has {table.grid[0]} ways x {table.grid[1]} bandwidth partitions, "
                f"which does not cover the emulator's {limits.ways} x {limits.bandwidth}"
            )
        if not table.platform.cpu:
            say(f"warning: {path} does not say where it was measured")
        least = (limits.min_ways, limits.min_bandwidth)
        if copied := sum(
            not cell.measured and w >= least[0] and b >= least[1]
            for (w, b), cell in table.cells.items()
        ):
            say(f"warning: {path} has {copied} unmeasured configurations above the minimums")
        tables[table.name] = table
    if unknown := experiment.programs.keys() - tables.keys():
        raise DnaError(f"[programs] names {min(unknown)}, but the tables are {', '.join(tables)}")
    return tables


def _program(table: Table, experiment: Experiment, home: Path, build: Build) -> Program:
    if table.name in experiment.programs:
        with contextlib.chdir(home):
            return catalogue.resolve(
                experiment.programs[table.name], build.programs, name=table.name
            )
    program = catalogue.from_recipe(table.name, table.notes.get("program") or {}, build.programs)
    if program.digest() != table.notes.get("digest"):
        say(f"warning: {table.name}'s binary, libraries or input differ from those profiled")
    return program


def _draw(experiment: Experiment, tables: dict[str, Table], run: Run) -> list[Task]:
    whole = native.Limits()
    reference = {n: t.cells[whole.ways, whole.bandwidth].worst_ns for n, t in tables.items()}
    tasks = draw_taskset(reference, run.utilization, experiment.cores, experiment.seed, run.taskset)
    if len(tasks) > MAX_TASKS:
        raise DnaError(f"utilisation {run.utilization} needs more than {MAX_TASKS} tasks")
    return tasks


def run_experiment(
    path: Path,
    folder: Path,
    find_build: Callable[[], Build],
    timeline: bool = False,
    workers: int | None = None,
) -> Results:
    """Do the runs that the folder still lacks. With `timeline`, log the first set's decisions."""
    experiment = read_experiment(path)
    tables = _read_tables(experiment, path.parent)
    about = {
        "experiment": experiment.model_dump(),
        "tables": {name: hashlib.sha256(to_bytes(t)).hexdigest() for name, t in tables.items()},
        "target": emulated.TARGET,
        "timeline": timeline,
    }
    MANIFEST.check(folder, about)  # Before a build that may take long, and again after it.
    build = find_build()
    programs = [_program(table, experiment, path.parent, build) for table in tables.values()]
    about |= {"build": build.digest(), "programs": {p.name: p.digest() for p in programs}}
    MANIFEST.check(folder, about)
    runs = results.runs_of(experiment.model_dump())
    todo = {run: _draw(experiment, tables, run) for run in runs if not run.path(folder).exists()}
    if len(todo) < len(runs):
        say(f"{len(runs) - len(todo)} of {len(runs)} runs are already in {folder}")

    def prepare(xen: Xen) -> Callable[[Run], None]:
        MANIFEST.check(folder, about | {"platform": xen.platform()})
        for table in tables.values():
            xen.load_table(to_bytes(table), *(["--force"] if experiment.force else []))
        xen.xl("dna-policy", "-w", experiment.min_ways, "-b", experiment.min_bandwidth)
        xen.start_guest(GUEST, max(map(len, todo.values())) + 1, programs)
        MANIFEST.write(folder, about | {"platform": xen.platform()})
        driver = Driver(xen)

        def do(run: Run) -> None:
            driver.bind(todo[run])
            decisions = timeline and run[1:] == runs[0][1:]
            outcome = driver.run(run.policy, experiment.duration_s, decisions)
            results.write_outcome(folder, run, outcome)

        return do

    if todo:
        folder.mkdir(parents=True, exist_ok=True)
        busy_s = sum(run.utilization for run in todo) * experiment.duration_s
        work_s = busy_s * HOST_S_PER_BUSY_S + len(todo) * SET_UP_S
        machines = min(workers or emulated.default_workers(work_s), len(todo))
        estimate = rough_time(emulated.BOOT_S + work_s / machines)
        say(f"{len(todo)} runs on the emulator: about {estimate}")
        work = emulated.Work(list(todo))
        emulated.spread(build, experiment.cores, machines, prepare, work, "Runs finished")

    found = results.read_results(folder)
    results.write_csv_files(folder, found)
    return found
