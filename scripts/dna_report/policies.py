# SPDX-License-Identifier: GPL-2.0-only
"""Comparing an experiment's policies, as the paper does."""

from collections.abc import Iterator

import numpy as np

from dna_core.console import columns
from dna_experiments.results import Results
from dna_experiments.spec import Run
from dna_report.comparison import Comparison
from dna_report.latencies import LATENCIES, NORMALISED, Analysis, Group
from dna_report.policy_figures import DRAWERS, all_figures
from dna_report.sheets import UTILIZATION, Column, Sheet, Value, decision_costs
from dna_report.tasks import task_sheets

FIGURES = tuple(DRAWERS)
SHEET_HEADERS = {
    "deadlines": "utilization,policy,sets,jobs,missed",
    "latency": "utilization,policy,mean_ms,mean_ms_low",
    "reduction": "utilization,policy,baseline,mean,mean_low",
    "cdf": "utilization,policy,latency_over_deadline",
}
"""How each CSV file begins, so that an earlier report's can be recognised."""
POLICY = Column("policy", "Policy")
KEYS = [UTILIZATION, POLICY]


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
    titles = [Column(key, title, ".2f") for key, title in LATENCIES.items()]
    base = analysis.baseline
    rows: list[list[Value]] = [
        [u, policy, base, *(group.reduction(groups[base], key) for key in LATENCIES)]
        for u, groups in _groups(analysis)
        for policy, group in groups.items()
        if policy != base
    ]
    return Sheet([*KEYS, Column("baseline", "Against"), *titles], rows)


def cdfs(analysis: Analysis) -> Sheet:
    rows: list[list[Value]] = [
        [u, policy, f"{NORMALISED[at]:.6g}", f"{cdf[at]:.6g}"]
        for u, groups in analysis.by_utilization.items()
        for policy, cdf in ((policy, group.cdf) for policy, group in groups.items())
        for at in np.flatnonzero(np.diff(cdf, prepend=0))
    ]
    return Sheet([*KEYS, Column("latency_over_deadline", ""), Column("share_of_jobs", "")], rows)


def _summary(analysis: Analysis) -> list[str]:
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
    return [line for line in lines if line]


def compare(results: Results) -> Comparison:
    analysis = Analysis.of(results)
    stats = {p: ([s.stats for s in g.samples], g.bootstrap) for p, g in analysis.overall.items()}
    totals = {
        Run(policy, *taskset): sample.tasks
        for policy, group in analysis.overall.items()
        for taskset, sample in zip(analysis.sets, group.samples, strict=True)
    }
    count = len(analysis.sets)
    return Comparison(
        title=f"{', '.join(analysis.policies)} on {count} task set{'s' * (count > 1)}",
        template="policies.html",
        sets=analysis.sets,
        sheets={
            "deadlines": deadlines(analysis),
            "latency": latencies(analysis),
            "reduction": reductions(analysis),
            "cdf": cdfs(analysis),
            "decision-cost": decision_costs(POLICY, stats),
            **task_sheets(results, totals),
        },
        figures=all_figures(analysis),
        summary=_summary(analysis),
        caveat=analysis.caveat,
        details=analysis,
    )
