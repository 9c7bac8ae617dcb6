# SPDX-License-Identifier: GPL-2.0-only
"""`dna check`: whether a task set is schedulable, before it is run."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dna_allocator import native
from dna_allocator.native import TICK_NS
from dna_allocator.simulate import Columns, simulate
from dna_experiments.plan import ExperimentPlan, load_table
from dna_experiments.simulation import periodic_tasks
from dna_experiments.spec import RunSpec, Task

YES, NO, UNKNOWN = "schedulable", "unschedulable", "unknown"
MAX_S, MAX_JOBS, TRIAL_S = 600, 10**6, 20
ASSUMPTIONS = """\
Tasks without stop_s are taken to run for ever, whatever duration_s is. This assumes that no job
is slower or blocks for longer than the worst run in its table, that Xen and the guest take no
time, and that a preempted job loses nothing from the cache. A pass counts blocked time as if the
job held its core. Dynamic policies are simulated with every job at that worst, though a faster
run can change later decisions and so slow another task. A verdict is only as good as these
assumptions."""


class Verdict(NamedTuple):
    answer: str
    reason: str


def _core_loads(
    plan: ExperimentPlan, tasks: Sequence[Task], shares: Sequence[native.Share]
) -> list[Verdict]:
    """EDF's utilisation test, for each core that has tasks.

    It holds for jobs that block, wherever they do, if that time is counted as work.
    """
    found = []
    for core in sorted({task.core for task in tasks}):
        ways, bandwidth = shares[core]
        own = [
            (task, Fraction(plan.worst_ns[task.program][ways - 1, bandwidth - 1]) / 1000)
            for task in tasks
            if task.core == core
        ]
        lasting = sum(
            (us - Fraction(plan.worst_blocked_ns[task.program], 1000)) / task.period_us
            for task, us in own
            if not task.stop_us
        )
        load = sum(us / task.period_us for task, us in own)
        density = sum(us / (task.deadline_us or task.period_us) for task, us in own)
        reason = f"core {core} has a utilisation of {float(load):.3f}"
        reason += ", with blocked time" * any(
            plan.worst_blocked_ns[task.program] for task, _ in own
        )
        if lasting > 1:
            found.append(Verdict(NO, reason))
        elif density > 1:  # Short deadlines, blocking or tasks that leave make the test inexact.
            found.append(Verdict(UNKNOWN, reason))
        else:
            found.append(Verdict(YES, reason))
    return found


def _worst(verdicts: Sequence[Verdict]) -> Verdict:
    def load(verdict: Verdict) -> float:
        return float(verdict.reason.partition(",")[0].split()[-1])

    return max(verdicts, key=lambda v: ((YES, UNKNOWN, NO).index(v.answer), load(v)))


def _at_worst(plan: ExperimentPlan, spec: RunSpec, seconds: float, holding: bool) -> Columns:
    """The jobs of a simulation in which each takes its table's worst time."""
    slowest = [
        task._replace(variation=np.ones_like(task.variation), holds_core=holding)
        for task in periodic_tasks(plan, replace(spec, duration_s=seconds))
    ]
    policy, parameters = spec.variant.policy, spec.variant.parameters
    return simulate(policy, plan.limits, plan.file.cores, slowest, settings=parameters)[0]


def _falls_behind(jobs: Columns, from_ns: int, round_ns: int) -> bool:
    """Whether any response is longer in the second round after `from_ns` than in the first."""
    rounds, response = (
        (jobs["release_ns"] - from_ns) // round_ns,
        jobs["finish_ns"] - jobs["release_ns"],
    )
    return bool((response[rounds == 1] > response[rounds == 0] + 1000).any())


def _by_hyperperiod(plan: ExperimentPlan, spec: RunSpec, holding: bool) -> Verdict:
    """With `holding`, a blocked job keeps its core from other jobs."""
    tasks = spec.tasks
    hyperperiod_us = math.lcm(TICK_NS // 1000, *(task.period_us for task in tasks))
    # Simulate one more hyperperiod than is judged, so that releases do not end within those. With
    # offsets a core may never go idle, so after the last task joins or leaves, allow one of them
    # to settle and two to compare.
    settled_us = max(max(task.start_us, task.stop_us) for task in tasks)
    needed_us = settled_us + hyperperiod_us * (4 if settled_us else 2)
    reach_s = min(MAX_S, MAX_JOBS / sum(1e6 / task.period_us for task in tasks))
    in_reach = needed_us <= int(reach_s * 1e6)
    seconds = needed_us / 1e6 if in_reach else min(reach_s, settled_us / 1e6 + TRIAL_S)

    jobs = _at_worst(plan, spec, seconds, holding)
    due, until_ns = jobs["deadline_ns"], 1000 * (needed_us - hyperperiod_us)
    if len(missed := np.flatnonzero((jobs["finish_ns"] > due) & (due <= until_ns))):
        first = missed[due[missed].argmin()]
        which = f"task {jobs['task'][first]} on core {jobs['core'][first]}"
        return Verdict(NO, f"a job of {which} misses its deadline at {due[first] / 1e9:.3f} s")
    compared = 1000 * (settled_us + hyperperiod_us), 1000 * hyperperiod_us
    if in_reach and settled_us and _falls_behind(jobs, *compared):
        return Verdict(UNKNOWN, "no miss yet, but responses grow from one hyperperiod to the next")
    if in_reach:
        after = f", or up to the last change at {settled_us / 1e6:g} s" * bool(settled_us)
        return Verdict(YES, f"no miss in the hyperperiod of {hyperperiod_us / 1e6:g} s{after}")
    return Verdict(UNKNOWN, f"the hyperperiod is out of reach; no miss in {seconds:.3g} s")


def _by_simulation(plan: ExperimentPlan, spec: RunSpec) -> Verdict:
    """A table does not say when a job blocks, and the simulator's choice need not be the worst."""
    verdict = _by_hyperperiod(plan, spec, holding=False)
    if verdict.answer != YES or not any(plan.worst_blocked_ns[t.program] for t in spec.tasks):
        return verdict
    if _by_hyperperiod(plan, spec, holding=True).answer == YES:
        return verdict
    return Verdict(UNKNOWN, "no miss if jobs block as they start, but they may block at any point")


def check(plan: ExperimentPlan, spec: RunSpec) -> Verdict:
    policy, tasks = spec.variant.policy, spec.tasks
    if policy not in native.policies():
        return Verdict(UNKNOWN, "tables say nothing about sharing the cache")
    if not native.is_planned(policy):
        return _by_simulation(plan, spec)

    loads = [
        native.Load(load_table(plan.table_files[task.program]), task.period_us * 1000, task.core)
        for task in tasks
    ]
    idle = [None] * plan.file.cores
    shares = native.decide(policy, plan.limits, idle, loads, spec.variant.parameters).shares
    verdict = _worst(_core_loads(plan, tasks, shares))
    return _by_simulation(plan, spec) if verdict.answer == UNKNOWN else verdict
