# SPDX-License-Identifier: GPL-2.0-only
"""A picture of each task's jobs, and each core's ways and bandwidth, over time."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from dna_experiments.outcome import Outcome
from dna_experiments.results import Results
from dna_experiments.spec import Run
from dna_report.lanes import LANE_INCHES, draw_lanes, lane_keys
from dna_report.slices import Window

SHOWN_NS = 800 * 10**6
MAX_RUNS_SHOWN = 16
CORE_COLOURS = colormaps["Pastel1"]


def _draw_shares(axes: Axes, outcome: Outcome, cores: int, resource: str, end_ns: int) -> None:
    """Draw each core's share of a resource, stacked from core 0 up as the masks are laid out."""
    whole = len(outcome.decisions["core"]) // cores * cores
    times = outcome.decisions["time_ns"][:whole:cores]
    shares = outcome.decisions[resource][:whole].reshape(-1, cores)
    shown = np.append(True, np.diff(shares, axis=0).any(axis=1)) & (times < end_ns)
    if shown.any():
        times, shares = (
            np.append(times[shown], end_ns),
            np.vstack([shares[shown], shares[shown][-1]]),
        )
        colours = [CORE_COLOURS(core % 9) for core in range(cores)]
        axes.stackplot(times / 1e6, *shares.T, step="post", colors=colours, ec="0.35", lw=0.3)


def draw_timeline(results: Results, outcomes: Mapping[Run, Outcome], window: Window) -> Figure:
    """One task set under one or more variants."""
    cores, platform = max(map(results.cores, outcomes)), results.about["platform"]
    first = next(iter(outcomes))
    programs = sorted({task.program for outcome in outcomes.values() for task in outcome.tasks})
    end_ns = min(window[1], max(each.end_ns for each in outcomes.values()) or window[1])
    logged = any(outcome.decisions for outcome in outcomes.values())
    resources = ("ways", "bandwidth") if logged else ()

    rows = 1 + len(resources)
    inches = [
        height
        for outcome in outcomes.values()
        for height in (LANE_INCHES * max(2, len(outcome.tasks)), *[0.85] * len(resources))
    ]
    figure = Figure(figsize=(13, 1.3 + 0.6 * len(outcomes) + sum(inches)), layout="constrained")
    grid = figure.subplots(len(inches), 1, sharex=True, squeeze=False, height_ratios=inches)
    any_blocked = False
    for (run, outcome), (jobs, *rest) in zip(outcomes.items(), grid.reshape(-1, rows), strict=True):
        jobs.set_title(run.variant, loc="left", fontweight="bold", parse_math=False)
        any_blocked |= draw_lanes(
            jobs, results, range(results.cores(run)), outcome, programs, window
        )
        for axes, resource in zip(rest, resources, strict=True):
            if outcome.decisions:
                _draw_shares(axes, outcome, results.cores(run), resource, end_ns)
            axes.set(ylabel=resource, ylim=(0, platform[resource]))
    grid[-1, 0].set(xlim=(window[0] / 1e6, end_ns / 1e6), xlabel="milliseconds since the start")

    keys = [
        *lane_keys(any_blocked),
        *(
            Patch(color=CORE_COLOURS(i % 9), label=f"core {i}'s share")
            for i in range(cores * logged)
        ),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=9, frameon=False)
    title = f"Task set {first.taskset} at utilisation {first.utilization}. Target: {results.target}"
    figure.suptitle(title, parse_math=False)
    return figure
