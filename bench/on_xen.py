# SPDX-License-Identifier: GPL-2.0-only
"""The policies on Xen at high load, beside the simulator. Argument: a folder, in which runs resume.

pace was tuned, and the simulator's SAVING_HITS was fitted, on controller, sort, sqlite3,
stream-filter and xz with the seeds 7 and 100. None of those is used here.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dna_core.console import columns
from dna_experiments import simulation
from dna_experiments.outcome import PARTS, Outcome
from dna_experiments.results import Results
from emulated_runs import HELD_OUT, misses, run_experiment, tables_of

HIGH = [3.0, 3.2, 3.4, 3.6]
BATCHES: dict[str, dict[str, object]] = {
    "high": {"policies": ["dadna", "pace"], "utilizations": HIGH, "tasksets": 6},
    "baselines": {"policies": ["vc2m", "dna"], "utilizations": HIGH[::3], "tasksets": 5},
    "overload": {"policies": ["dadna", "pace"], "utilizations": [3.8], "tasksets": 8},
}
DURATION_S = 0.8


class Pair(NamedTuple):
    """One run, as Xen made it and as the simulator does."""

    xen: Outcome
    simulated: Outcome


def pairs(results: Results) -> dict[str, dict[float, list[Pair]]]:
    plan, found = simulation.stored_plan(results), defaultdict[str, dict[float, list[Pair]]](dict)
    for run in results.finished:
        real = results.outcome(run)
        pair = Pair(real, simulation.run_one(plan, plan.spec(run, real.tasks)))
        found[run.variant].setdefault(run.utilization, []).append(pair)
    return found


def joined(outcomes: Sequence[Outcome], column: str) -> np.ndarray:
    return np.concatenate([each.jobs[column] for each in outcomes])


def deadlines(runs: Sequence[Pair]) -> list[object]:
    row: list[object] = [len(runs), sum(len(run.xen.jobs["job"]) for run in runs)]
    for outcomes in zip(*runs, strict=True):
        counts = list(map(misses, outcomes))
        row += [counts.count(0), sum(counts)]
    return row


def accuracy(runs: Sequence[Pair]) -> list[object]:
    real, made = (joined(outcomes, "execution_ns") for outcomes in zip(*runs, strict=True))
    agree = sum(bool(misses(run.xen)) == bool(misses(run.simulated)) for run in runs)
    total, median = made.sum() / real.sum() - 1, np.median(abs(made / real - 1))
    return [f"{total:+.1%}", f"{median:.1%}", f"{agree} of {len(runs)}"]


def overhead(runs: Sequence[Pair]) -> list[object]:
    real = [run.xen for run in runs]
    mean_us = np.mean([each.stats["cost_mean_ns"] for each in real]) / 1e3
    worst_us = max(each.stats["cost_max_ns"] for each in real) / 1e3
    taken = [core["xen_ns"] / each.end_ns for each in real for core in each.cores]
    return [f"{mean_us:.1f}", f"{worst_us:.0f}", f"{np.mean(taken):.2%}", f"{max(taken):.2%}"]


def late_parts(runs: Sequence[Pair]) -> list[object]:
    real = [run.xen for run in runs]
    late = joined(real, "finish_ns") > joined(real, "deadline_ns")
    sums = [joined(real, part)[late].sum() for part in PARTS]
    return [f"{each / max(sum(sums), 1):.1%}" for each in sums]


def main(folder: Path) -> None:
    common = {"tables": tables_of(HELD_OUT, folder), "duration_s": DURATION_S}
    by_load: dict[str, dict[float, list[Pair]]] = defaultdict(dict)
    for name, keys in BATCHES.items():
        for policy, own in pairs(run_experiment(folder / name, common | keys)).items():
            by_load[policy] |= own
    high = {p: [run for u in HIGH for run in own.get(u, [])] for p, own in by_load.items()}

    rows: list[list[object]] = [["policy", "utilisation", "sets", "jobs"]]
    rows[0] += ["Xen: met", "missed", "simulator: met", "missed"]
    for policy, own in by_load.items():
        rows += [[policy, u, *deadlines(runs)] for u, runs in own.items()]
        rows += [[policy, "3.0 to 3.6", *deadlines(high[policy])]]
    print(f"Emulator and simulator: sets met and jobs missed\n{columns(rows)}\n")

    for title, header, figures in (
        ("The simulator's execution times", ["total", "median job", "sets agreed"], accuracy),
        ("Xen's time", ["decision, us", "longest", "of a core", "of the worst"], overhead),
        ("Where late jobs' time went", list(PARTS), late_parts),
    ):
        rows = [["policy", *header], *([policy, *figures(runs)] for policy, runs in high.items())]
        print(f"{title}, at 3.0 to 3.6 on the emulator\n{columns(rows)}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
