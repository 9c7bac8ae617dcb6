# SPDX-License-Identifier: GPL-2.0-only
"""`dna check`: whether a task set is schedulable, before it is run."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dna_allocator import native
from dna_allocator.simulate import simulate
from dna_experiments.plan import ExperimentPlan, load_table
from dna_experiments.simulation import periodic_tasks
from dna_experiments.spec import RunSpec
from dna_tables.table import Table, from_bytes

SCHEDULABLE, UNSCHEDULABLE = "schedulable", "unschedulable"
LIKELY, UNLIKELY, UNKNOWN = "likely", "unlikely", "unknown"
MAX_S, MAX_JOBS, TRIAL_S = 600, 10**6, 20
COSTS = {
    "table": "running",
    "bus": "the bus",
    "refill": "refills",
    "blocked": "blocking",
    "xen": "Xen",
}
LEGEND = """\
"schedulable" means that every core passes the static test. That allows for the bus, for refills
after preemption, for blocking and for Xen's own time. It assumes that jobs do the work that was
profiled, and that nothing outside the task set uses the machine. A share that was not measured has
modelled times: dna show --cells lists those. "unschedulable" means that the tables' worst times
alone overload a core or pass a deadline. "likely" and "unlikely" rest only on a simulation with
every job at its worst time, and promise nothing. Tasks without stop_s are taken to run for ever."""


class Verdict(NamedTuple):
    answer: str
    reason: str


def lack_of(table: Table, min_ways: int) -> str | None:
    """What keeps the static test from relying on a table, if anything does."""
    sizes = table.platform.way_kib, table.platform.unit_mbps
    if table.is_learnt:
        return "was learnt, so its worst times are guesses"
    if not (table.knows_memory and table.latency.points and all(sizes)):
        return "does not say how the memory bus slows it"
    if table.notes.get("runs", 1) < 2:
        return "has one run's times and no worst"
    if not any(cell.measured for (ways, _), cell in table.cells.items() if ways <= min_ways):
        return f"was never measured with as few as {min_ways} ways"
    return None


def _overloaded(
    plan: ExperimentPlan, spec: RunSpec, tests: dict[int, native.CoreTest]
) -> Verdict | None:
    """Do the worst times alone rule the set out, with the best share that each core can get?"""
    is_fixed, loads = native.is_planned(spec.variant.policy), dict[int, float]()
    for number, task in enumerate(spec.tasks):
        times = plan.worst_ns[task.program] - plan.worst_blocked_ns[task.program]
        ways, bandwidth = tests[task.core].share if is_fixed else (0, 0)
        ns = times[ways - 1, bandwidth - 1] if is_fixed else times.min()
        if 0 < task.deadline_us < ns / 1000:
            return Verdict(
                UNSCHEDULABLE, f"task {number} takes {ns / 1e6:.3f} ms, past its deadline"
            )
        if not task.stop_us:
            loads[task.core] = loads.get(task.core, 0) + ns / 1000 / task.period_us
    for core, load in sorted(loads.items(), key=lambda each: -each[1]):
        if load > 1 + 1e-9:
            return Verdict(UNSCHEDULABLE, f"core {core} has a utilisation of {load:.3f}")
    return None


def _fullest(tests: dict[int, native.CoreTest]) -> str:
    core = max(tests, key=lambda core: (not tests[core].passes, tests[core].demand))
    (ways, bandwidth), _, costs, is_unbounded, demand = tests[core]
    if is_unbounded:
        return f"core {core} has a task that blocks, and the refills after that have no bound"
    load = sum(costs.values())
    parts = ", ".join(f"{cost:.3f} {COSTS[name]}" for name, cost in costs.items() if cost >= 5e-4)
    return (
        f"core {core}, with {ways} ways and {bandwidth} partitions, needs at most {load:.3f} "
        + f"({parts})"
        + f", and {demand:.3f} of the time until its tightest deadline" * (demand > load + 0.005)
    )


def _first_miss(plan: ExperimentPlan, spec: RunSpec, seconds: float, holding: bool) -> str | None:
    """Simulate every job at its table's worst. With `holding`, a blocked job keeps its core."""
    slowest = [
        task._replace(variation=np.ones_like(task.variation), lengths=1, holds_core=holding)
        for task in periodic_tasks(plan, replace(spec, duration_s=seconds))
    ]
    own = plan.variants[spec.run.variant]
    jobs, _ = simulate(
        own.policy, plan.limits, own.cores, slowest, None, own.parameters, own.tick_us * 1000
    )
    due = jobs["deadline_ns"]
    if not len(missed := np.flatnonzero(jobs["finish_ns"] > due)):
        return None
    first = missed[due[missed].argmin()]
    which = f"task {jobs['task'][first]} on core {jobs['core'][first]}"
    return f"a job of {which} misses its deadline at {due[first] / 1e9:.3f} s"


def _by_simulation(plan: ExperimentPlan, spec: RunSpec) -> Verdict:
    """Go on past the last task's start or stop, for a trial's length or four hyperperiods."""
    tasks, tick_us = spec.tasks, plan.variants[spec.run.variant].tick_us
    hyperperiod_us = math.lcm(tick_us, *(task.period_us for task in tasks))
    settled_s = max(max(task.start_us, task.stop_us) for task in tasks) / 1e6
    length_s = max(TRIAL_S, 2 * max(task.period_us for task in tasks) / 1e6)
    length_s = min(round(length_s * 1e6), 4 * hyperperiod_us) / 1e6
    seconds = min(settled_s + length_s, MAX_S, MAX_JOBS / sum(1e6 / t.period_us for t in tasks))

    if miss := _first_miss(plan, spec, seconds, holding=False):
        return Verdict(UNLIKELY, f"in simulation, {miss}")
    if seconds <= settled_s:
        return Verdict(UNKNOWN, f"no miss in {seconds:.3g} s, but tasks start or stop after that")
    blocks = any(plan.worst_blocked_ns[task.program] for task in tasks)
    if blocks and _first_miss(plan, spec, seconds, holding=True):
        return Verdict(UNKNOWN, "no miss if jobs block as they start, but they may block anywhere")
    return Verdict(LIKELY, f"no miss in {seconds:.3g} s of simulation")


class Checker:
    def __init__(self, plan: ExperimentPlan) -> None:
        self._plan = plan
        least = plan.limits.min_ways
        lacks = {name: lack_of(from_bytes(data), least) for name, data in plan.table_files.items()}
        self.lacks = {name: lack for name, lack in lacks.items() if lack}
        """For each table that the static test cannot rely on, the reason."""

    def static_test(self, spec: RunSpec) -> dict[int, native.CoreTest]:
        """The result for each core that has tasks. It is empty if the policy plans no shares."""
        plan, variant = self._plan, self._plan.variants[spec.run.variant]
        if not native.has_plan(variant.policy):
            return {}
        loads = [
            native.Load(
                load_table(plan.table_files[task.program]),
                task.period_us * 1000,
                task.core,
                task.deadline_us * 1000,
            )
            for task in spec.tasks
        ]
        tick_ns = variant.tick_us * 1000
        return native.static_test(
            variant.policy, plan.limits, variant.cores, loads, variant.parameters, tick_ns
        )

    def check(self, spec: RunSpec) -> Verdict:
        if spec.variant.policy not in native.policies():
            return Verdict(UNKNOWN, "tables say nothing about sharing the cache")
        if names := self._plan.file.unprofiled:
            return Verdict(UNKNOWN, f"{names[0]} has no table")
        if spec.variant.guards:
            return Verdict(UNKNOWN, "tables say nothing about guards")

        tests = self.static_test(spec)
        is_tested = tests and not any(task.program in self.lacks for task in spec.tasks)
        if is_tested and all(test.passes for test in tests.values()):
            return Verdict(SCHEDULABLE, _fullest(tests))
        if overloaded := _overloaded(self._plan, spec, tests):
            return overloaded
        answer, reason = _by_simulation(self._plan, spec)
        if is_tested and answer == LIKELY:
            reason += f", but {_fullest(tests)}"
        return Verdict(answer, reason)
