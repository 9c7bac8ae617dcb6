# SPDX-License-Identifier: GPL-2.0-only
"""Comparing an experiment's policies, as the paper does."""

from collections.abc import Iterator

import numpy as np

from dna_core.console import columns
from dna_experiments.spec import Run
from dna_report.analysis import Analysis
from dna_report.comparison import Comparison
from dna_report.latencies import LATENCIES, NORMALISED, Groups
from dna_report.policy_figures import DRAWERS, all_figures
from dna_report.sheets import (
    POINTS,
    UTILIZATION,
    Column,
    Sheet,
    Value,
    decision_costs,
    with_interval,
)
from dna_report.tasks import task_sheets

FIGURES = tuple(DRAWERS)
SHEET_HEADERS = {
    "summary": "policy,sets,met,miss_ratio",
    "deadlines": "utilization,policy,sets,jobs,missed",
    "paired": "utilization,policy,baseline,sets,better,worse",
    "paired-summary": "policy,baseline,sets,better,worse",
    "sweep": "swept,value,policy,schedulable",
    "latency": "utilization,policy,mean_ms,mean_ms_low",
    "reduction": "utilization,policy,baseline,mean,mean_low",
    "cdf": "utilization,policy,latency_over_deadline",
}
"""How each CSV file begins, so that an earlier report's can be recognised."""
POLICY, BASELINE = Column("policy", "Policy"), Column("baseline", "Against")
KEYS = [UTILIZATION, POLICY]
SETS = Column("sets", "Sets")
SCHEDULABLE = Column("schedulable", "Sets met", ".0%")
MISS_RATIO = Column("miss_ratio", "Miss ratio", ".2%")
MEAN, TAIL, WORST = (Column(f"{key}_ms", f"{text}, ms", ",.1f") for key, text in LATENCIES.items())


def _groups(analysis: Analysis) -> Iterator[tuple[Value, Groups]]:
    if len(analysis.by_utilization) > 1:
        yield "all", analysis.overall
    yield from analysis.by_utilization.items()


def summary(analysis: Analysis) -> Sheet:
    rows: list[list[Value]] = [
        [series.name, len(g.samples), g.met, g["miss_ratio"], g["mean"], g["worst"]]
        for series, g in analysis.overall.items()
    ]
    return Sheet([POLICY, SETS, Column("met", "Met"), MISS_RATIO, MEAN, WORST], rows)


def deadlines(analysis: Analysis) -> Sheet:
    counts = [SETS, Column("jobs", "Jobs"), Column("missed", "Missed")]
    rows: list[list[Value]] = [
        [u, series.name, len(g.samples), g.jobs, g.missed, g["schedulable"], g["miss_ratio"]]
        for u, groups in _groups(analysis)
        for series, g in groups.items()
    ]
    return Sheet([*KEYS, *counts, SCHEDULABLE, MISS_RATIO], rows)


def paired(analysis: Analysis) -> Sheet:
    rows: list[list[Value]] = [
        [u, own.name, base.name, len(groups[own].samples), *groups[own].minus(groups[base])]
        for u, groups in _groups(analysis)
        for own, base in analysis.baselines.items()
    ]
    differences = [
        Column("better", "Better"),
        Column("worse", "Worse"),
        Column("schedulable_difference", "Sets met, points", POINTS),
        Column("miss_ratio_difference", "Miss ratio, points", POINTS),
    ]
    return Sheet([*KEYS, BASELINE, SETS, *differences], rows)


def paired_summary(analysis: Analysis) -> Sheet:
    whole = paired(analysis)
    return Sheet(whole.columns[1:], [row[1:] for row in whole.rows[: len(analysis.baselines)]])


def sweep(analysis: Analysis) -> Sheet:
    rows: list[list[Value]] = [
        [
            key,
            f"{series.settings[key]:.10g}",
            series.name,
            g["schedulable"],
            g["miss_ratio"],
            g["mean"],
        ]
        for key in analysis.swept
        for series, g in analysis.overall.items()
        if key in series.settings
    ]
    keys = [Column("swept", "Swept"), Column("value", "Value"), POLICY]
    return Sheet([*keys, SCHEDULABLE, MISS_RATIO, MEAN], rows)


def latencies(analysis: Analysis) -> Sheet:
    rows: list[list[Value]] = [
        [u, series.name, *(group[key] for key in LATENCIES)]
        for u, groups in _groups(analysis)
        for series, group in groups.items()
    ]
    return Sheet([*KEYS, MEAN, TAIL, WORST], rows)


def reductions(analysis: Analysis) -> Sheet:
    titles = [Column(key, title, ".2f") for key, title in LATENCIES.items()]
    rows: list[list[Value]] = [
        [u, own.name, base.name, *(groups[own].reduction(groups[base], key) for key in LATENCIES)]
        for u, groups in _groups(analysis)
        for own, base in analysis.baselines.items()
    ]
    return Sheet([*KEYS, BASELINE, *titles], rows)


def cdfs(analysis: Analysis) -> Sheet:
    rows: list[list[Value]] = [
        [u, name, f"{NORMALISED[at]:.6g}", f"{cdf[at]:.6g}"]
        for u, groups in analysis.by_utilization.items()
        for name, cdf in ((series.name, group.cdf) for series, group in groups.items())
        for at in np.flatnonzero(np.diff(cdf, prepend=0))
    ]
    return Sheet([*KEYS, Column("latency_over_deadline", ""), Column("share_of_jobs", "")], rows)


def costs(analysis: Analysis) -> Sheet:
    groups = analysis.overall.items()
    return decision_costs(
        POLICY, {series.name: ([s.stats for s in g.samples], g.bootstrap) for series, g in groups}
    )


TABLES = {
    "summary": summary,
    "deadlines": deadlines,
    "paired-summary": paired_summary,
    "paired": paired,
    "sweep": sweep,
    "latency": latencies,
    "reduction": reductions,
    "decision-cost": costs,
}
"""The sheets that also come as LaTeX."""


def _paired_lines(analysis: Analysis) -> list[str]:
    has_intervals = analysis.overall[analysis.series[0]].bootstrap.has_intervals
    if not analysis.baselines or not (has_intervals or len(analysis.folders) > 1):
        return []
    rows: list[list[object]] = [["policy", "against", "better", "worse", "sets met", "miss ratio"]]
    for own, base in analysis.baselines.items():
        better, worse, *changes = analysis.overall[own].minus(analysis.overall[base])
        texts = (with_interval(each, POINTS) for each in changes)
        rows.append([own.name, base.name, better, worse, *texts])
    intervals = "with 95% intervals" if has_intervals else "from too few sets for intervals"
    return [f"Paired differences in percentage points, {intervals}:", columns(rows)]


def terminal_lines(analysis: Analysis) -> list[str]:
    """A comparison of folders leaves each utilisation's rows to its page."""
    header = ["policy", "utilization", "sets met", "jobs", "misses", "miss ratio"]
    shown = list(_groups(analysis))[: 1 if len(analysis.folders) > 1 else None]
    rows = [
        [
            *(series.name, u, f"{g.met}/{len(g.samples)}", g.jobs, g.missed),
            f"{g['miss_ratio'].value:.1%}",
            *(f"{g[key].value:.1f}" for key in LATENCIES),
        ]
        for u, groups in shown
        for series, g in groups.items()
    ]
    return [
        f"Target: {analysis.target}. Latency is from release to completion.",
        columns([[*header, "mean ms", "p99.99 ms", "max ms"], *rows]),
        *_paired_lines(analysis),
        *analysis.notes,
    ]


def compare(analysis: Analysis) -> Comparison:
    sheets = {name: make(analysis) for name, make in TABLES.items()} | {"cdf": cdfs(analysis)}
    names = list(analysis.folders)
    if len(names) == 1:
        totals = {
            Run(series.variant, *taskset): sample.tasks
            for series, group in analysis.overall.items()
            for taskset, sample in zip(analysis.sets, group.samples, strict=True)
        }
        sheets |= task_sheets(analysis.folders[names[0]], totals)
        names = list(dict.fromkeys(series.policy for series in analysis.overall))
    count = len(analysis.sets)
    return Comparison(
        title=f"{', '.join(names)[:300]} on {count} task set{'s' * (count > 1)}",
        template="policies.html",
        sets=analysis.sets,
        sheets=sheets,
        figures=all_figures(analysis),
        summary=terminal_lines(analysis),
        caveat=" ".join(analysis.notes),
        details=analysis,
    )
