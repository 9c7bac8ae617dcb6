# SPDX-License-Identifier: GPL-2.0-only
"""How many ways change owner for the same decisions, with each layout of the masks."""

import itertools

import numpy as np
from numpy.typing import NDArray

from dna_core.console import columns
from dna_experiments import simulation
from dna_experiments.experiment_file import read_experiment
from dna_experiments.plan import ExperimentPlan, read_tables
from mixes import EXAMPLE

CHANGES = {"policies": ["dna", "dadna", "pace"], "utilizations": [2.0, 2.6], "tasksets": 5}
DURATION_S = 1
Rows = NDArray[np.int64]
"""A row for each decision, and a column for each core."""


def in_order(ways: Rows, order: tuple[int, ...]) -> Rows:
    own, masks = ways[:, order], np.empty_like(ways)
    masks[:, order] = (1 << own) - 1 << np.cumsum(own, axis=1) - own
    return masks


def gained(before: Rows, after: Rows) -> Rows:
    bits = (after & ~before)[..., None] >> np.arange(32) & 1
    return np.asarray(bits.sum(axis=(-1, -2)))


def with_foresight(ways: Rows) -> int:
    """The fewest that any sequence of orders could move, if it knew every decision to come."""
    orders = list(itertools.permutations(range(ways.shape[1])))
    choices, least = np.stack([in_order(ways, order) for order in orders], axis=1), np.zeros(1)
    for before, after in itertools.pairwise(choices):
        least = (least[:, None] + gained(before[:, None], after[None])).min(axis=0)
    return int(least.min())


def main() -> None:
    file = read_experiment(EXAMPLE).model_copy(update=CHANGES | {"duration_s": DURATION_S})
    plan = ExperimentPlan(file, read_tables(file, EXAMPLE.parent))
    totals = {policy: np.zeros(3, int) for policy in file.policies}
    for spec in plan.specs(plan.runs):
        log = simulation.run_one(plan, spec, (0, DURATION_S * 10**9)).decisions
        ways = log["ways"].reshape(-1, file.core_counts[0])
        masks = log["mask"].reshape(ways.shape) * (ways > 0)
        changed = np.r_[True, (ways[1:] != ways[:-1]).any(axis=1)]
        ways, masks = ways[changed], masks[changed]
        plain = in_order(ways, tuple(range(file.core_counts[0])))
        moved = [gained(each[:-1], each[1:]).sum() for each in (plain, masks)]
        totals[spec.run.variant] += [*moved, with_foresight(ways)]

    rows: list[list[object]] = [["policy", "in core order", "our layout", "with foresight"]]
    rows += [[policy, *map(int, found)] for policy, found in totals.items()]
    print(f"Simulator: ways that were given to another core\n{columns(rows)}")


if __name__ == "__main__":
    main()
