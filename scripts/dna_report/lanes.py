# SPDX-License-Identifier: GPL-2.0-only
"""Lanes: a row of a picture for each task, with its slices, releases, deadlines and misses."""

from collections.abc import Collection
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dna_experiments.outcome import Outcome
from dna_experiments.results import Results
from dna_report.jobs import are_late, task_label
from dna_report.slices import Slice, Window, slices

PROGRAM_COLOURS = colormaps["tab10"]
LANE_INCHES = 0.26
BAR_HEIGHT = 0.5
MAX_MARKED = 300
"""More slices or releases than this in a row would merge, so their edges and marks are left out."""
BLOCKED: dict[str, Any] = {
    "facecolor": "white",
    "edgecolor": "0.6",
    "hatch": "////",
    "linewidth": 0,
}
MARKS: dict[str, dict[str, Any]] = {
    "release": {"marker": "^", "color": "k", "markersize": 4, "linestyle": ""},
    "deadline": {"marker": "v", "color": "0.45", "markersize": 4, "linestyle": ""},
    "missed deadline": {"marker": "X", "color": "red", "mec": "white", "ms": 9, "linestyle": ""},
}
WAITING: dict[str, Any] = {"color": "0.4", "linewidth": 0.8}


def _box(each: Slice, lane: int, low: float, high: float) -> list[tuple[float, float]]:
    """The corners of the part of a bar between two shares of its height. Lanes count downwards."""
    left, right = each.start_ns / 1e6, each.end_ns / 1e6
    bottom, top = (lane - BAR_HEIGHT * (share - 0.5) for share in (low, high))
    return [(left, bottom), (left, top), (right, top), (right, bottom)]


def _draw_slices(
    axes: Axes, own: list[Slice], lanes: dict[int, int], colours: dict[int, Any]
) -> bool:
    """A bar is filled to the share for which its job ran. Returns whether any was blocked."""
    running = PolyCollection(
        [_box(each, lanes[each.task], 0, each.running) for each in own],
        facecolors=[colours[each.task] for each in own],
        edgecolor="white",
        linewidth=0.6 if len(own) < MAX_MARKED else 0,
    )
    axes.add_collection(running)
    if blocked := [_box(s, lanes[s.task], s.running, 1) for s in own if s.running < 1]:
        axes.add_collection(PolyCollection(blocked, **BLOCKED))
    return bool(blocked)


def _draw_marks(axes: Axes, outcome: Outcome, task: int, lane: int, window: Window) -> None:
    jobs = outcome.jobs
    own = (jobs["task"] == task) & (jobs["release_ns"] <= window[1])
    own &= np.maximum(jobs["deadline_ns"], jobs["finish_ns"]) >= window[0]
    release, due, finish = (jobs[k][own] / 1e6 for k in ("release_ns", "deadline_ns", "finish_ns"))
    marks = [("missed deadline", due[are_late(jobs)[own]], 0.0)]
    if ((release >= window[0] / 1e6).sum()) < MAX_MARKED:
        axes.hlines([lane] * len(release), release, finish, zorder=0.5, **WAITING)
        marks += [("release", release, 0.33), ("deadline", due, -0.33)]
    for name, times, offset in marks:
        axes.plot(times, [lane + offset] * len(times), label=name, **MARKS[name])


def draw_lanes(
    axes: Axes,
    results: Results,
    cores: Collection[int],
    outcome: Outcome,
    programs: list[str],
    window: Window,
) -> bool:
    """Draw those cores' tasks, coloured by place in `programs`. Returns whether any was blocked."""
    tasks = outcome.tasks
    shown = sorted((n for n, t in enumerate(tasks) if t.core in cores), key=lambda n: tasks[n].core)
    lanes = {task: lane for lane, task in enumerate(shown)}
    colours = {n: PROGRAM_COLOURS(programs.index(tasks[n].program) % 10) for n in shown}
    blocked = [_draw_slices(axes, slices(outcome, c, window), lanes, colours) for c in cores]
    for task, lane in lanes.items():
        _draw_marks(axes, outcome, task, lane, window)
        if lane and tasks[task].core != tasks[shown[lane - 1]].core:
            axes.axhline(lane - 0.5, color="0.75", linewidth=0.6)
    labels = [f"{task_label(results, outcome, n)}, core {tasks[n].core}" for n in shown]
    axes.set_yticks(range(len(shown)), labels, fontsize=9, parse_math=False)
    axes.set_ylim(len(shown) - 0.45, -0.55)
    return any(blocked)


def lane_keys(any_blocked: bool) -> list[Artist]:
    return [
        *(Line2D([], [], label=name, **style) for name, style in MARKS.items()),
        Line2D([], [], label="waiting", **WAITING),
        *[Patch(label="share of the time blocked", **BLOCKED)] * any_blocked,
    ]
