# SPDX-License-Identifier: GPL-2.0-only
"""dna check against Xen on the emulator. Argument: a folder, in which the runs resume."""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from dna_core.console import columns
from dna_emulator.build import find_build
from dna_experiments.experiment_file import read_experiment
from dna_experiments.outcome import Outcome
from dna_experiments.plan import ExperimentPlan, read_tables
from dna_experiments.schedulability import SCHEDULABLE, UNSCHEDULABLE, Checker
from dna_experiments.spec import RunSpec
from dna_targets.fleet import Collector, run_on_hosts
from dna_targets.target import Targets
from dna_targets.work_queue import WorkQueue
from emulated_runs import misses
from mixes import EXAMPLE

DURATION_S = 0.5
# Each of these sets has all its periods scaled until it only just passes.
AT_THE_LIMIT = {"policies": ["vc2m", "even", "pace"], "utilizations": [2.0], "tasksets": 25}
# These are run as they are drawn, unless their tables alone overload a core.
AS_DRAWN = {"policies": ["vc2m"], "utilizations": [n / 5 for n in range(5, 14)], "tasksets": 6}
SLOWEST, FASTEST, STEPS = 4.0, 0.5, 10


def plan_of(changes: dict[str, object], seed: int) -> ExperimentPlan:
    update = changes | {"duration_s": DURATION_S, "seed": seed}
    file = read_experiment(EXAMPLE).model_copy(update=update)
    return ExperimentPlan(file, read_tables(file, EXAMPLE.parent))


def at_the_limit(checker: Checker, spec: RunSpec) -> RunSpec:
    def scaled(factor: float) -> RunSpec:
        tasks = [task._replace(period_us=round(task.period_us * factor)) for task in spec.tasks]
        return replace(spec, tasks=tasks)

    fails, passes = FASTEST, SLOWEST
    for _ in range(STEPS):
        middle = (fails * passes) ** 0.5
        if all(core.passes for core in checker.static_test(scaled(middle)).values()):
            passes = middle
        else:
            fails = middle
    return scaled(passes)


class _Keeper(Collector[RunSpec, Outcome]):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder

    def store(self, item: RunSpec, result: Outcome) -> None:
        result.write(item.run.path(self.folder))


def on_xen(plan: ExperimentPlan, specs: list[RunSpec], folder: Path) -> list[Outcome]:
    if missing := [spec for spec in specs if not spec.run.path(folder).exists()]:
        (folder / "runs").mkdir(parents=True, exist_ok=True)
        build = find_build()
        testbed = plan.testbed(plan.programs(EXAMPLE.parent, build.programs), None, True)
        run_on_hosts(testbed, WorkQueue(missing), _Keeper(folder), Targets(), build)
    return [Outcome.read(spec.run.path(folder), is_scenario=False) for spec in specs]


def closest(outcome: Outcome) -> float:
    """The longest response, as a part of its deadline."""
    jobs = outcome.jobs
    response, allowed = (jobs[key] - jobs["release_ns"] for key in ("finish_ns", "deadline_ns"))
    return float((response / allowed).max())


def main(folder: Path) -> None:
    checker = Checker(plan := plan_of(AT_THE_LIMIT, seed=2))
    specs = [at_the_limit(checker, spec) for spec in plan.specs(plan.runs)]
    if any(checker.check(spec).answer != SCHEDULABLE for spec in specs):
        sys.exit("a set does not pass even with its longest periods")
    done = list(zip(specs, on_xen(plan, specs, folder / "at-the-limit"), strict=True))
    rows: list[list[object]] = [["policy", "passes", "missed on Xen", "closest to a deadline"]]
    for policy in plan.file.policies:
        own = [outcome for spec, outcome in done if spec.run.variant == policy]
        rows += [[policy, len(own), sum(misses(each) > 0 for each in own)]]
        rows[-1] += [f"{max(map(closest, own)):.1%}"]
    print(f"Emulator: sets that only just pass\n{columns(rows)}\n")

    checker = Checker(plan := plan_of(AS_DRAWN, seed=3))
    answers = {spec.run: checker.check(spec).answer for spec in plan.specs(plan.runs)}
    specs = plan.specs([run for run in plan.runs if answers[run] != UNSCHEDULABLE])
    tally = Counter(
        (answers[spec.run], "missed" if misses(outcome) else "met")
        for spec, outcome in zip(specs, on_xen(plan, specs, folder / "as-drawn"), strict=True)
    )
    tally[UNSCHEDULABLE, "not run"] = len(answers) - len(specs)
    rows = [["dna check", "Xen", "sets"], *([*key, n] for key, n in sorted(tally.items()))]
    print(f"Emulator: drawn sets under vc2m\n{columns(rows)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
