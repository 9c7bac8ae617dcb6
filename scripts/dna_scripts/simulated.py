# SPDX-License-Identifier: GPL-2.0-only
"""The sim target."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dna_allocator import native
from dna_allocator.simulate import Periodic, jobs_between, simulate
from dna_common.errors import DnaError
from dna_scripts.plan import Plan, loaded
from dna_scripts.results import Outcome, Run
from dna_scripts.tasksets import Task

# Fitted once to the emulator by bench/validate.py, and frozen: policies are tuned against it.
REFILL_CALIBRATION = 1.0
MAX_JOBS = 5 * 10**6
MAX_WORK_NS = 1e18
HOST_S_A_TICK = 1.2e-6


def check(plan: Plan) -> None:
    if refused := [name for name in plan.experiment.policies if name not in native.policies()]:
        raise DnaError(
            f"the simulator cannot run policy {refused[0]}: tables say how a program runs in a "
            "partition of its own, and nothing about sharing. Use --target emulator or ssh://HOST"
        )


def identity(plan: Plan) -> dict[str, Any]:
    origins = sorted({each.cpu or "an unknown machine" for each in plan.platforms.values()})
    platform = {
        "cpu": f"tables from {' and '.join(origins)}",
        "ways": plan.limits.ways,
        "bandwidth": plan.limits.bandwidth,
    }
    return {"build": _build(), "platform": platform}


def _build() -> str:
    return f"simulator {native.SOURCE_DIGEST}, refill calibration {REFILL_CALIBRATION:g}"


def estimate_s(plan: Plan, runs: Sequence[Run]) -> float:
    ticking = sum(not native.is_planned(run.policy) for run in runs)
    ticks = ticking * plan.experiment.duration_s * 1000 * plan.experiment.cores / 4
    return ticks * HOST_S_A_TICK + len(runs) * 0.01


def _luck(key: str, jobs: int) -> NDArray[np.float64]:
    """Triangular from -1 to 1, and the same under every policy and version of NumPy."""
    bits = np.frombuffer(hashlib.shake_128(key.encode()).digest(4 * jobs), dtype="<u2")
    return np.asarray(bits.reshape(-1, 2).sum(axis=1) / 0xFFFF - 1)


def periodic_tasks(plan: Plan, tasks: Sequence[Task], run: Run) -> list[Periodic]:
    asked, made, all_jobs, work_ns = plan.experiment, [], 0, 0.0
    for number, task in enumerate(tasks):
        end_ns = min(round(asked.duration_s * 1e9), task.stop_us * 1000 or 10**18)
        offset_ns, period_ns = task.start_us * 1000, task.period_us * 1000
        jobs = jobs_between(offset_ns, end_ns, period_ns)
        all_jobs, work_ns = all_jobs + jobs, work_ns + jobs * plan.times[task.program].max()
        if all_jobs > MAX_JOBS or work_ns > MAX_WORK_NS:
            raise DnaError(
                f"a run is limited to {MAX_JOBS:,} jobs and 10^9 s of work: shorten duration_s"
            )
        platform = plan.platforms[task.program]
        unit_mbps = platform.unit_mbps or plan.unit_mbps
        way_ns = (platform.way_kib or asked.way_kib) * 1024 * 1e3 / unit_mbps
        made.append(
            Periodic(
                table=loaded(plan.files[task.program]),
                core=task.core,
                offset_ns=offset_ns,
                period_ns=period_ns,
                deadline_ns=task.deadline_us * 1000 or period_ns,
                luck=_luck(f"{asked.seed} {run.utilization:.6f} {run.taskset} {number}", jobs),
                way_ns=way_ns * asked.refill * REFILL_CALIBRATION,
            )
        )
    return made


def run_one(
    plan: Plan, tasks: Sequence[Task], run: Run, logged_ns: tuple[int, int] | None = None
) -> Outcome:
    periodic = periodic_tasks(plan, tasks, run)
    cores, settings = plan.experiment.cores, plan.experiment.parameters.get(run.policy)
    try:
        jobs, decisions = simulate(run.policy, plan.limits, cores, periodic, logged_ns, settings)
    except DnaError as error:
        raise DnaError(f"task set {run.taskset} at {run.utilization:g}: {error}") from error
    return Outcome(list(tasks), jobs, decisions if logged_ns else {})


def run_taskset(
    plan: Plan, runs: Sequence[Run], logged_ns: tuple[int, int] | None, build: str
) -> list[tuple[Run, Outcome]]:
    """One set under several policies. `build` is that of whoever asks, who may be elsewhere."""
    if build != _build():
        raise DnaError(f"a worker has {_build()}, and not {build}: install the same dna there")
    tasks = plan.taskset(runs[0].utilization, runs[0].taskset)
    return [(run, run_one(plan, tasks, run, logged_ns)) for run in runs]
