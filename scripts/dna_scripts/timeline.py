# SPDX-License-Identifier: GPL-2.0-only
"""A picture of each core's jobs, ways and bandwidth over time."""

import io
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dna_common.files import write_whole
from dna_scripts.results import Outcome, Run

SHOWN_MS = 800
CORE_COLOURS = colormaps["Pastel1"]
PROGRAM_COLOURS = colormaps["tab10"]


def _draw_jobs(axes: Axes, outcome: Outcome, core: int, programs: list[str], end: float) -> None:
    own = [record for record in outcome["decisions"] if record["core"] == core]
    stretches = [
        next(group) for _, group in itertools.groupby(own, lambda r: (r["task"], r["job"]))
    ]
    edges = [*(record["time_ns"] / 1e6 for record in stretches), own[-1]["time_ns"] / 1e6]
    for record, (start, stop) in zip(stretches, itertools.pairwise(edges), strict=True):
        if record["task"] is not None and start < end:
            colour = PROGRAM_COLOURS(programs.index(record["program"]) % 10)
            axes.barh(
                core, stop - start, 0.7, start, color=colour, edgecolor="white", linewidth=0.6
            )
    late = [
        job["deadline_ns"] / 1e6
        for job in outcome["jobs"]
        if job["core"] == core and job["finish_ns"] > job["deadline_ns"]
    ]
    axes.plot(late, [core] * len(late), "kx", markersize=6)


def _draw_shares(axes: Axes, outcome: Outcome, cores: int, resource: str) -> None:
    """Stacked from core 0 up, as the masks are laid out."""
    records = outcome["decisions"]
    whole = len(records) - len(records) % cores
    times = [record["time_ns"] / 1e6 for record in records[:whole:cores]]
    shares = np.array([record[resource] for record in records[:whole]]).reshape(-1, cores).T
    colours = [CORE_COLOURS(core % 9) for core in range(cores)]
    axes.stackplot(times, *shares, step="post", colors=colours, edgecolor="0.35", linewidth=0.3)


def draw_timeline(about: Mapping[str, Any], outcomes: Mapping[Run, Outcome], path: Path) -> None:
    cores, platform = about["experiment"]["cores"], about["platform"]
    first = next(iter(outcomes))
    programs = sorted({task["program"] for task in outcomes[first]["tasks"]})
    end = min(SHOWN_MS, max(each["decisions"][-1]["time_ns"] for each in outcomes.values()) / 1e6)

    figure = Figure(figsize=(13, 1 + 3.6 * len(outcomes)), layout="constrained")
    grid = figure.subplots(3 * len(outcomes), 1, sharex=True)
    for (run, outcome), (jobs, *shares) in zip(outcomes.items(), grid.reshape(-1, 3), strict=True):
        jobs.set_title(run.policy, loc="left", fontweight="bold")
        jobs.set_yticks(range(cores), [f"core {core}" for core in range(cores)])
        for core in range(cores):
            _draw_jobs(jobs, outcome, core, programs, end)
        for axes, resource in zip(shares, ("ways", "bandwidth"), strict=True):
            _draw_shares(axes, outcome, cores, resource)
            axes.set(ylabel=resource, ylim=(0, platform[resource]))
    grid[-1].set(xlim=(0, end), xlabel="milliseconds since the first release")

    keys = [
        *(Patch(color=PROGRAM_COLOURS(i % 10), label=name) for i, name in enumerate(programs)),
        Line2D([], [], color="k", marker="x", linestyle="", label="missed deadline"),
        *(Patch(color=CORE_COLOURS(i % 9), label=f"core {i}'s share") for i in range(cores)),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=6, frameon=False)
    figure.suptitle(
        f"Task set {first.taskset} at utilisation {first.utilization}. "
        f"Target: {about['target']}, {platform['cpu']}"
    )
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    write_whole(path, image.getvalue())
