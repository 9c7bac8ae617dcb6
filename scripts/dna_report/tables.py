# SPDX-License-Identifier: GPL-2.0-only
"""The report's numbers, as tables that the page and the CSV files both show."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dna_common.files import csv_text
from dna_common.progress import columns
from dna_report.statistics import LATENCIES, NORMALISED, Analysis, Estimate, Group

Value = str | int | float | Estimate


class Column(NamedTuple):
    key: str
    title: str
    style: str = ""
    """For format(). A column that has one holds estimates."""


class Sheet(NamedTuple):
    columns: list[Column]
    rows: list[list[Value]]

    def csv(self, target: str) -> str:
        """An estimate is three columns, of which the interval's are empty if there is none."""

        def fields(value: Value) -> list[object]:
            if not isinstance(value, Estimate):
                return [value]
            return ["" if math.isnan(part) else f"{part:.6g}" for part in value]

        ends = ("", "_low", "_high")
        header = [c.key + end for c in self.columns for end in ends[: 3 if c.style else 1]]
        rows = ([*(field for v in row for field in fields(v)), target] for row in self.rows)
        return csv_text([*header, "target"], rows)


KEYS = [Column("utilization", "Utilisation"), Column("policy", "Policy")]


def _groups(analysis: Analysis) -> Iterator[tuple[Value, dict[str, Group]]]:
    if len(analysis.by_utilization) > 1:
        yield "all", analysis.overall
    yield from analysis.by_utilization.items()


def deadlines(analysis: Analysis) -> Sheet:
    counts = [Column("sets", "Sets"), Column("jobs", "Jobs"), Column("missed", "Missed")]
    shares = [
        Column("schedulable", "Schedulable", ".0%"),
        Column("miss_ratio", "Miss ratio", ".2%"),
    ]
    rows: list[list[Value]] = [
        [u, policy, len(g.samples), g.jobs, g.missed, g.schedulable, g["miss_ratio"]]
        for u, groups in _groups(analysis)
        for policy, g in groups.items()
    ]
    return Sheet([*KEYS, *counts, *shares], rows)


def latencies(analysis: Analysis) -> Sheet:
    titles = [Column(f"{key}_ms", f"{title}, ms", ",.1f") for key, title in LATENCIES.items()]
    rows: list[list[Value]] = [
        [u, policy, *(group[key] for key in LATENCIES)]
        for u, groups in _groups(analysis)
        for policy, group in groups.items()
    ]
    return Sheet([*KEYS, *titles], rows)


def reductions(analysis: Analysis) -> Sheet:
    titles, base = (
        [Column(key, title, ".2f") for key, title in LATENCIES.items()],
        analysis.baseline,
    )
    rows: list[list[Value]] = [
        [u, policy, base, *(group.reduction(groups[base], key) for key in LATENCIES)]
        for u, groups in _groups(analysis)
        for policy, group in groups.items()
        if policy != base
    ]
    return Sheet([*KEYS, Column("baseline", "Against"), *titles], rows)


def costs(analysis: Analysis) -> Sheet:
    kinds = {"cost_mean": "Mean", "cost_p99": "Mean 99th percentile", "cost_max": "Maximum"}
    rows: list[list[Value]] = [
        [policy, *(group[key] for key in kinds)]
        for policy, group in analysis.overall.items()
        if group.has_costs
    ]
    return Sheet([KEYS[1], *(Column(f"{k}_us", f"{t}, µs", ".1f") for k, t in kinds.items())], rows)


def cdfs(analysis: Analysis) -> Sheet:
    rows: list[list[Value]] = [
        [u, policy, f"{NORMALISED[at]:.6g}", f"{cdf[at]:.6g}"]
        for u, groups in analysis.by_utilization.items()
        for policy, cdf in ((policy, group.cdf) for policy, group in groups.items())
        for at in np.flatnonzero(np.diff(cdf, prepend=0))
    ]
    return Sheet([*KEYS, Column("latency_over_deadline", ""), Column("share_of_jobs", "")], rows)


SHEETS = {
    "deadlines": deadlines,
    "latency": latencies,
    "reduction": reductions,
    "decision-cost": costs,
    "cdf": cdfs,
}


def summary(analysis: Analysis) -> str:
    """For the terminal."""
    header = ["policy", "utilization", "sets met", "jobs", "misses", "miss ratio"]
    rows = [
        [
            *(policy, u, f"{g.met}/{len(g.samples)}", g.jobs, g.missed),
            f"{g['miss_ratio'].value:.1%}",
            *(f"{g[key].value:.1f}" for key in LATENCIES),
        ]
        for u, groups in _groups(analysis)
        for policy, g in groups.items()
    ]
    lines = [
        f"Target: {analysis.results.target}. Latency is from release to completion.",
        columns([[*header, "mean ms", "p99.99 ms", "max ms"], *rows]),
        analysis.caveat,
    ]
    return "\n".join(filter(None, lines))
