# SPDX-License-Identifier: GPL-2.0-only
"""A picture of one job: its parts, the tasks on its core, and the core's share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dna_experiments.results import Results
from dna_report.job_text import heading
from dna_report.jobs import PART_NAMES
from dna_report.lanes import LANE_INCHES, draw_lanes, lane_keys
from dna_report.one_job import Explained, Record

PART_COLOURS = ("#bbbbbb", "#e69f00", "#f0e442", "#d55e00", "#000000", "#cc79a7", "#0072b2")
TABLE_BARS = {"at_its_shares": "table, at its shares", "whole_machine": "table, whole machine"}


def _draw_parts(axes: Axes, job: Record) -> None:
    """The response, with its running time first so that it lines up with the table's times."""
    response_ns = job["finish_ns"] - job["release_ns"]
    known = {
        part: (name, job.get(part), colour)
        for (part, name), colour in zip(PART_NAMES.items(), PART_COLOURS, strict=True)
    }
    bars = [known.pop("running_ns"), known.pop("throttled_ns"), *reversed(known.values())]
    if "running_ns" not in job:
        rest = "the rest, not recorded", response_ns - job["execution_ns"], PART_COLOURS[0]
        bars = [("execution", job["execution_ns"], PART_COLOURS[-1]), rest]
    left = 0.0
    for name, ns, colour in bars:
        if ns:
            axes.barh(
                "this job", ns / 1e6, left=left, color=colour, label=f"{name} {ns / 1e6:,.2f}"
            )
            left += ns / 1e6
    for key, title in TABLE_BARS.items():
        if cost := job["table"] and job["table"][key]:
            bar = axes.barh(title, cost["execution_ns"] / 1e6, color="#9ecae1")
            axes.bar_label(bar, fmt=" {:,.2f}")
    allowed_ms = (job["deadline_ns"] - job["release_ns"]) / 1e6
    if allowed_ms < 4 * left:
        axes.axvline(allowed_ms, color="red", linestyle="--", label=f"deadline {allowed_ms:,.2f}")
    axes.set(xlabel="milliseconds, in total")
    axes.invert_yaxis()
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1.05), frameon=False, fontsize=9)


def _draw_share(axes: Axes, results: Results, explained: Explained) -> None:
    log, platform = explained.outcome.decisions, results.about["platform"]
    own = np.flatnonzero(
        (log["core"] == explained.facts["core"]) & (log["time_ns"] <= explained.window[1])
    )
    own = own[max(0, int(np.searchsorted(log["time_ns"][own], explained.window[0])) - 1) :]
    edges = np.append(log["time_ns"][own], min(explained.window[1], explained.outcome.end_ns)) / 1e6
    for resource, width in (("ways", 2.4), ("bandwidth", 1)):
        axes.stairs(log[resource][own], edges, baseline=None, linewidth=width, label=resource)
    axes.set(ylabel="its core's share", ylim=(0, 1 + max(platform["ways"], platform["bandwidth"])))
    axes.locator_params(axis="y", integer=True)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)


def draw_job(results: Results, explained: Explained) -> Figure:
    outcome, _, window, job = explained
    tasks = sum(task.core == job["core"] for task in outcome.tasks)
    inches = [1.7, max(1.4, 1.5 * LANE_INCHES * tasks), *[1.4] * bool(outcome.decisions)]
    figure = Figure(figsize=(12, 1.8 + sum(inches)), layout="constrained")
    parts, *over_time = figure.subplots(len(inches), height_ratios=inches)
    _draw_parts(parts, job)
    lanes, programs = over_time[0], sorted({task.program for task in outcome.tasks})
    any_blocked = draw_lanes(lanes, results, {job["core"]}, outcome, programs, window)
    keys = lane_keys(any_blocked)
    if outcome.decisions:
        _draw_share(over_time[1], results, explained)
    for axes in over_time:
        span = job["release_ns"] / 1e6, job["finish_ns"] / 1e6
        shade = axes.axvspan(*span, color="#fff6dd", zorder=0, label="this job's response")
        axes.set_xlim(window[0] / 1e6, window[1] / 1e6)
        axes.ticklabel_format(axis="x", useOffset=False)
    over_time[-1].set_xlabel("milliseconds into the run")
    lanes.legend(
        handles=[shade, *keys],
        loc="upper left",
        bbox_to_anchor=(1, 1.05),
        frameon=False,
        fontsize=9,
    )
    where = f"Task set {job['taskset']} at utilisation {job['utilization']}"
    title = f"{heading(results, explained)}\n{where}. Target: {results.target}"
    figure.suptitle(title, parse_math=False)
    return figure
