# SPDX-License-Identifier: GPL-2.0-only
"""Making runs on the simulator."""

import contextlib
import functools
import hashlib
import inspect
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dna_allocator import native
from dna_allocator.simulate import Periodic, jobs_between, simulate
from dna_allocator.sources import shared_digest
from dna_core.console import say
from dna_core.errors import DnaError
from dna_experiments.experiment_file import Experiment
from dna_experiments.outcome import Outcome
from dna_experiments.placement import worst_fit
from dna_experiments.plan import ExperimentPlan, Plan, load_table
from dna_experiments.results import Results, table_path
from dna_experiments.spec import Run, RunSpec
from dna_experiments.tasksets import draw_taskset
from dna_tables.table import read_table

MAX_JOBS = 5 * 10**6
MAX_WORK_NS = 1e18
HOST_S_PER_TICK, HOST_S_PER_FIXED_TICK = 2e-6, 0.5e-6
"""About how long it takes to simulate one tick of four cores, with decisions and without."""
DECISION_NS, HOUSEKEEPING = 20_000, 0.0025
"""A dynamic policy's cost in each tick, and housekeeping's part of a job, on the emulator."""
LOGGED_NS = (0, 10**10)
"""The part of a run whose decisions are stored, if any are."""


def require_possible(plan: Plan) -> ExperimentPlan:
    """Returns the plan, if the simulator can run it."""
    if not isinstance(plan, ExperimentPlan):
        raise DnaError("the simulator has no guests to run scenarios in: use --target emulator")
    if names := plan.file.unprofiled:
        raise DnaError(
            f"the simulator runs tables, and {names[0]} has none: use --target emulator or ssh://HOST"
        )
    if refused := [name for name in plan.file.policies if name not in native.policies()]:
        raise DnaError(
            f"the simulator cannot run policy {refused[0]}: tables say how a program runs in a "
            "partition of its own, and nothing about sharing. Use --target emulator or ssh://HOST"
        )
    return plan


def identity(plan: ExperimentPlan) -> dict[str, Any]:
    origins = sorted({each.cpu or "an unknown machine" for each in plan.platforms.values()})
    platform = {
        "cpu": f"tables from {' and '.join(origins)}",
        "ways": plan.limits.ways,
        "bandwidth": plan.limits.bandwidth,
    }
    return {"build": _build(), "platform": platform}


@functools.cache
def _python_digest() -> str:
    """It covers the modules that draw the task sets, place them, and give them to the simulator."""
    own = (draw_taskset, worst_fit, ExperimentPlan, RunSpec, run_one, simulate, native)
    contents = (Path(inspect.getfile(each)).read_bytes() for each in own)
    return hashlib.sha256(b"".join(contents)).hexdigest()[:12]


def _build() -> str:
    """The code that every policy's runs depend on."""
    return f"simulator {shared_digest()} {_python_digest()}"


def whole_build() -> str:
    """All of the code, with every policy."""
    return f"simulator {native.SOURCE_DIGEST} {_python_digest()}"


def estimate_s(plan: ExperimentPlan, runs: Sequence[Run]) -> float:
    seconds = len(runs) * 0.01
    for label, count in Counter(run.variant for run in runs).items():
        variant = plan.variants[label]
        tick_s = HOST_S_PER_FIXED_TICK if native.is_planned(variant.policy) else HOST_S_PER_TICK
        ticks = plan.file.duration_s * 1000 / variant.tick_ms
        seconds += count * ticks * tick_s * variant.cores / 4
    return seconds


def _variation(key: str, jobs: int) -> NDArray[np.float64]:
    """Triangular from -1 to 1. It comes from a hash, so it is the same in every NumPy version."""
    bits = np.frombuffer(hashlib.shake_128(key.encode()).digest(4 * jobs), dtype="<u2")
    return np.asarray(bits.reshape(-1, 2).sum(axis=1) / 0xFFFF - 1)


def _lengths(key: str, jobs: int, choices: Sequence[float]) -> NDArray[np.float64] | float:
    if not choices:
        return 1
    drawn = np.frombuffer(hashlib.shake_128(f"lengths {key}".encode()).digest(jobs), dtype=np.uint8)
    return np.array(choices)[drawn % len(choices)]


def periodic_tasks(plan: ExperimentPlan, spec: RunSpec) -> list[Periodic]:
    made, all_jobs, work_ns = [], 0, 0.0
    variant = plan.variants[spec.run.variant]
    # The cores take turns to decide.
    decision_ns = 0 if native.is_planned(spec.variant.policy) else DECISION_NS / variant.cores
    for number, task in enumerate(spec.tasks):
        end_ns = min(round(spec.duration_s * 1e9), task.stop_us * 1000 or 10**18)
        offset_ns, period_ns = task.start_us * 1000, task.period_us * 1000
        jobs = jobs_between(offset_ns, end_ns, period_ns)
        all_jobs, work_ns = all_jobs + jobs, work_ns + jobs * plan.worst_ns[task.program].max()
        if all_jobs > MAX_JOBS or work_ns > MAX_WORK_NS:
            raise DnaError(
                f"a run is limited to {MAX_JOBS:,} jobs and 10^9 s of work: shorten duration_s"
            )
        platform, table = plan.platforms[task.program], load_table(plan.table_files[task.program])
        made.append(
            Periodic(
                table=table,
                core=task.core,
                offset_ns=offset_ns,
                period_ns=period_ns,
                deadline_ns=task.deadline_us * 1000 or period_ns,
                variation=_variation(f"{spec.seed} {number}", jobs),
                way_kib=platform.way_kib or plan.file.way_kib,
                refill=variant.refill,
                unit_mbps=platform.unit_mbps or plan.unit_mbps,
                xen=decision_ns / (variant.tick_us * 1000),
                housekeeping=HOUSEKEEPING,
                lengths=_lengths(f"{spec.seed} {number}", jobs, table.lengths),
            )
        )
    return made


def run_one(
    plan: ExperimentPlan, spec: RunSpec, logged_ns: tuple[int, int] | None = None
) -> Outcome:
    """Decisions are logged between the two times of `logged_ns`."""
    run, variant, tasks = spec.run, spec.variant, periodic_tasks(plan, spec)
    cores, tick_ns = plan.variants[run.variant].cores, plan.variants[run.variant].tick_us * 1000
    try:
        jobs, decisions = simulate(
            variant.policy, plan.limits, cores, tasks, logged_ns, variant.parameters, tick_ns
        )
    except DnaError as error:
        raise DnaError(f"task set {run.taskset} at {run.utilization:g}: {error}") from error
    return Outcome(spec.tasks, jobs, decisions if logged_ns else {})


def run_taskset(
    plan: ExperimentPlan, runs: Sequence[Run], log_decisions: bool, build: str
) -> list[tuple[RunSpec, Outcome]]:
    """Simulate one set under several variants. This may be a Dask worker, so check its `build`."""
    if build != (own := whole_build()):
        raise DnaError(f"a worker has {own}, and not {build}: install the same dna there")
    logged_ns = LOGGED_NS if log_decisions else None
    return [(spec, run_one(plan, spec, logged_ns)) for spec in plan.specs(runs)]


def stored_plan(results: Results, **changes: object) -> ExperimentPlan:
    """The plan of an experiment's folder, with `changes` to the keys of its file."""
    tables = {n: read_table(table_path(results.folder, n)) for n in results.about["tables"]}
    return ExperimentPlan(Experiment.model_validate(results.about["experiment"] | changes), tables)


def with_decisions(results: Results, run: Run, window_ns: tuple[int, int]) -> Outcome:
    """Recover a simulated run's decisions by simulating it again, since that repeats exactly."""
    stored, plan = replace(results.outcome(run), decisions={}), stored_plan(results)
    # A static policy decides only at a switch, which may be as long ago as a job's length.
    start_ns = max(0, window_ns[0] - int(stored.jobs["execution_ns"].max()))
    with contextlib.suppress(DnaError):  # The policy, or one of its parameters, may have gone.
        again = run_one(plan, plan.spec(run, stored.tasks), (start_ns, window_ns[1]))
        if np.array_equal(again.jobs["finish_ns"], stored.jobs["finish_ns"]):
            return again if len(again.decisions["core"]) else stored
    say("warning: the simulator has changed since this run, so its decisions cannot be recovered")
    return stored
