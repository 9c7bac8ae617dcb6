# SPDX-License-Identifier: GPL-2.0-only
"""Choosing the few configurations from which the model can predict all the others.

First come the anchors, each where the time is most in doubt. Spot checks follow, each as far as it
can be from what has been measured. model.py defines both.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dna_allocator.native import TICK_NS
from dna_core.console import say
from dna_core.errors import DnaError
from dna_core.findings import Report
from dna_profiler.model import Model, between
from dna_profiler.windows import NS, Windows
from dna_tables.config import Config, config_text

USUAL = 12
"""No more configurations than this are measured, unless the model fails."""
SHARE = 4
"""Even then, at most one configuration in so many is measured."""
CHECKS = 3
"""So many spot checks are made if there is room, and there is always room for one."""
# An anchor is added for a doubt above the first. Above the second, it is added even beyond USUAL.
SLIGHT_DOUBT, GRAVE_DOUBT = 0.03, 0.25
# After a spot check that is this far out, checks go on until so many in a row have been closer.
FAILURE, PASSES_NEEDED = 0.1, 2


def limits(ways: Sequence[int], bandwidth: Sequence[int]) -> tuple[int, int]:
    """How many configurations are measured as a rule, and how many at the most."""
    if (most := len(ways) * len(bandwidth) // SHARE) < 4:
        raise DnaError(
            f"an adaptive sweep needs at least {4 * SHARE} configurations to choose from"
        )
    return min(USUAL, most), most


def _most_doubtful(times: dict[int, float], ways: Sequence[int]) -> tuple[float, int]:
    """The doubt, and the ways that have it: how far their estimate is from the nearer anchor's."""
    anchors, others = sorted(times), [each for each in ways if each not in times]
    if not others:
        return 0, 0
    known = np.array([times[anchor] for anchor in anchors])
    estimates, above = between(anchors, known, others), np.searchsorted(anchors, others)
    doubts = np.abs(np.log(estimates / known[[above - 1, above]])).min(axis=0)
    return math.expm1(doubts.max()), others[doubts.argmax()]


def _furthest(choices: Sequence[Config], measured: Sequence[Config]) -> Config:
    steps = np.log(choices)[:, None] - np.log(measured)
    return choices[int(np.linalg.norm(steps, axis=2).min(axis=1).argmax())]


def rounds(
    ways: Sequence[int],
    bandwidth: Sequence[int],
    unit_mbps: int,
    runs_at: Callable[[Config], Sequence[Windows]],
    report: Report = say,
    is_loop: bool = False,
) -> Iterator[list[Config]]:
    """Measure each round before asking for the next. The same runs always give the same rounds."""
    (usual, most), low, top = limits(ways, bandwidth), bandwidth[0], bandwidth[-1]
    middle = ways[(len(ways) - 1) * 2 // 5]
    anchors, checks = dict[int, Sequence[Windows]](), dict[Config, float]()

    wanted = sorted({ways[0], middle, ways[-1]})
    while wanted:
        yield [(each, top) for each in wanted]
        anchors |= {each: runs_at((each, top)) for each in wanted}
        # Ways matter most where bandwidth is scarce, so the doubt is judged there.
        model = Model(anchors, top, unit_mbps, {}, is_loop)
        doubt, at = _most_doubtful({each: model.mean_ns((each, low)) for each in anchors}, ways)
        room = most if doubt > GRAVE_DOUBT else usual if doubt > SLIGHT_DOUBT else 0
        wanted = [at] if len(anchors) + 1 < room else []

    choices = list(itertools.product(sorted(anchors), bandwidth[:-1]))
    to_pass = max(1, min(CHECKS, usual - len(anchors)))
    failed = False
    # With more than the fewest ways, a warm job may have no traffic to throttle.
    first = ways[0] if is_loop else middle, low
    while choices and to_pass and len(anchors) + len(checks) < most:
        measured = [*checks, *((each, top) for each in anchors)]
        choices.remove(config := _furthest(choices, measured) if checks else first)
        yield [config]
        predicted = Model(anchors, top, unit_mbps, checks, is_loop).mean_ns(config)
        checks[config] = float(np.mean([run[:, NS].sum() for run in runs_at(config)]))
        to_pass -= 1
        # A few lines can cost a short job one more tick, and no number of checks would show where.
        is_one_step = is_loop and abs(predicted - checks[config]) < TICK_NS
        if abs(error := predicted / checks[config] - 1) > FAILURE and not is_one_step:
            report(f"At {config_text(config)} the model was out by {error:+.0%}: checking more")
            failed, to_pass = True, max(to_pass, PASSES_NEEDED)

    if doubt > GRAVE_DOUBT or (failed and to_pass):
        report("warning: the model may still be far out. Run this again without --adaptive")
