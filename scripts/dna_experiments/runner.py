# SPDX-License-Identifier: GPL-2.0-only
"""`dna run`: making the runs that a results folder still lacks, on any target."""

import itertools
from pathlib import Path

from joblib import cpu_count

from dna_core.console import progress_bar, rough_time, say
from dna_core.errors import DnaError
from dna_emulator.build import find_build
from dna_experiments import simulation
from dna_experiments.driver import STALL_MS
from dna_experiments.plan import ExperimentPlan, Plan
from dna_experiments.results import Results, read_results
from dna_experiments.spec import Run
from dna_experiments.store import ResultsBatch
from dna_targets import parallel
from dna_targets.target import SIM, Targets
from dna_targets.trial import Trials
from dna_workloads.kernel import Kernel

REPORT_S = 5
"""About how long the report takes, for the estimate of the time."""


def _simulate(batch: ResultsBatch, plan: ExperimentPlan) -> None:
    targets, identity = batch.targets, simulation.identity(plan)
    batch.accept(identity)
    batch.say_what_is_outdated()
    if not (missing := batch.missing(batch.runs)):
        return
    seconds = simulation.estimate_s(plan, missing) / (targets.workers or cpu_count()) + REPORT_S
    estimate = f"the cluster at {targets.dask}" if targets.dask else f"about {rough_time(seconds)}"
    say(f"{len(missing)} run{'s' * (len(missing) > 1)} on the simulator: {estimate}")

    # The workers draw and place the task sets, since that can take as long as simulating them.
    sets: list[list[Run]] = [list(runs) for _, runs in itertools.groupby(missing, lambda r: r[1:])]
    # Take the utilisations in turn, so that the time left and a partial report are representative.
    sets.sort(key=lambda runs: runs[0].taskset)
    build = simulation.whole_build()
    calls = ((plan, runs, runs[0][1:] == batch.logged_set, build) for runs in sets)
    done = parallel.unordered(simulation.run_taskset, calls, targets.workers, targets.dask, True)
    with progress_bar(batch.title, len(missing)) as progress:
        for number, (spec, outcome) in enumerate(itertools.chain.from_iterable(done)):
            if not number:
                batch.begin(identity)
            batch.store(spec, outcome)
            progress.update()


def _run_on_xen(batch: ResultsBatch, base_folder: Path) -> None:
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
    batch.say_what_is_outdated()
    # With nothing left to run, the folder must still be checked against the programs and the build.
    for stage in batch.stages() or [batch.stage]:
        batch.stage = stage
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
    if not simulated and isinstance(plan, ExperimentPlan) and isinstance(plan.file.refill, list):
        raise DnaError(
            "refill belongs to the simulator's model, so it cannot be swept on Xen: "
            "give it one value, as with --set refill=1, or use --target sim"
        )
    batch = ResultsBatch(plan, output, targets, timeline, kernel)
    with batch.opened():
        was_made = not batch.missing(batch.runs[:1])
        if simulated:
            _simulate(batch, simulated)
        else:
            _run_on_xen(batch, base_folder)
        batch.finish()
        results = read_results(output)
        results.write_csv_files(output)
    if timeline and was_made and not results.outcome(results.planned[0]).decisions:
        say("note: the first task set had already run without --timeline. Use dna timeline")
    return results
