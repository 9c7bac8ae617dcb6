# SPDX-License-Identifier: GPL-2.0-only
"""Random task sets, as in section VIII-A of the paper."""

import random
from collections.abc import Mapping
from typing import NamedTuple

LIGHTEST, HEAVIEST = 0.1, 0.4


class Task(NamedTuple):
    program: str
    utilization: float
    period_us: int
    core: int


def _utilizations(total: float, draw: random.Random) -> list[float]:
    """Draw until the rest fits one task, and start again if that would be too light."""
    while True:
        drawn: list[float] = []
        while total - sum(drawn) > HEAVIEST:
            drawn.append(LIGHTEST + draw.random() * (HEAVIEST - LIGHTEST))
        if total - sum(drawn) >= LIGHTEST:
            return [*drawn, total - sum(drawn)]


def draw_taskset(
    reference_ns: Mapping[str, int], utilization: float, cores: int, seed: int, number: int
) -> list[Task]:
    """A set that depends on nothing else, placed by worst fit in falling utilisation.

    `reference_ns` is each program's worst time with the whole cache and all the bandwidth.
    """
    # Only random() is promised to give the same numbers in every version of Python.
    draw = random.Random(f"{seed} {utilization:.6f} {number}")
    programs = sorted(reference_ns)
    load = [0.0] * cores
    tasks = []
    for share in sorted(_utilizations(utilization, draw), reverse=True):
        program = programs[int(draw.random() * len(programs))]
        core = load.index(min(load))
        load[core] += share
        tasks.append(Task(program, share, round(reference_ns[program] / share / 1000), core))
    return tasks
