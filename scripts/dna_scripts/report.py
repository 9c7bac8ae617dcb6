# SPDX-License-Identifier: GPL-2.0-only
"""Misses and latencies for each policy, as text."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dna_common.errors import DnaError
from dna_scripts.results import Outcome, Results, runs_of


def columns(rows: Sequence[Sequence[object]]) -> str:
    """The first column to the left, and the others to the right."""
    text = [[str(value) for value in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*text, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in text
    )


def _row(outcomes: Sequence[Outcome]) -> list[object]:
    jobs = [job for outcome in outcomes for job in outcome["jobs"]]
    latency = np.array([job["finish_ns"] - job["release_ns"] for job in jobs]) / 1e6
    missed = [sum(j["finish_ns"] > j["deadline_ns"] for j in each["jobs"]) for each in outcomes]
    return [
        f"{missed.count(0)}/{len(missed)}",
        len(jobs),
        sum(missed),
        f"{sum(missed) / len(jobs):.1%}",
        *(f"{value:.1f}" for value in (latency.mean(), np.percentile(latency, 99), latency.max())),
    ]


def summary(results: Results) -> str:
    groups = defaultdict(list)
    for run, outcome in results.outcomes.items():
        groups[run.policy, run.utilization].append(outcome)
    header = ["policy", "utilization", "sets met", "jobs", "misses", "miss ratio"]
    header += ["mean ms", "p99 ms", "max ms"]
    lines = [
        f"Target: {results.about['target']} ({results.about['platform']['cpu']}). "
        "Latency is from release to completion.",
        columns([header, *([*key, *_row(outcomes)] for key, outcomes in groups.items())]),
    ]
    if (planned := len(runs_of(results.about["experiment"]))) > len(results.outcomes):
        lines.append(f"Only {len(results.outcomes)} of {planned} runs have finished.")
    return "\n".join(lines)


def report(folder: Path, results: Results) -> str:
    """Draw what there is to draw in the folder, and return the summary."""
    if not results.outcomes:
        raise DnaError(f"no run in {folder} has finished yet: run dna run again to resume")
    text = summary(results)
    if logged := {run: each for run, each in results.outcomes.items() if each["decisions"]}:
        from dna_scripts.timeline import draw_timeline  # Matplotlib is slow to import.

        draw_timeline(results.about, logged, folder / "timeline.png")
        text += f"\nEach core's jobs, ways and bandwidth over time: {folder / 'timeline.png'}"
    return text
