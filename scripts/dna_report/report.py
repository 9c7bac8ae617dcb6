# SPDX-License-Identifier: GPL-2.0-only
"""`dna report`: report.html, and its figures and numbers as PDF and CSV."""

import json
from pathlib import Path

from matplotlib.figure import Figure

from dna_common.files import write_whole
from dna_report import tables
from dna_report.figures import all_figures
from dna_report.page import FILES, PAGE, image, inline, save_figure, write_page
from dna_report.statistics import RESAMPLES, Analysis
from dna_report.timeline import SHOWN_NS, draw_timeline
from dna_scripts.results import Results, Run


def _timeline(analysis: Analysis) -> Figure:
    """Of the task set whose decisions were logged, if that has finished."""
    results = analysis.results
    first = results.planned[0][1:] if results.planned[0][1:] in analysis.sets else analysis.sets[0]
    outcomes = {run: results.outcome(run) for run in (Run(p, *first) for p in analysis.policies)}
    return draw_timeline(results, outcomes, (0, SHOWN_NS))


def report(results: Results, output: Path) -> str:
    """Returns a summary for the terminal."""
    analysis = Analysis.of(results)
    sheets = {name: make(analysis) for name, make in tables.SHEETS.items()}
    for name, sheet in sheets.items():
        if sheet.rows:
            write_whole(output / FILES / f"{name}.csv", sheet.csv(results.about["target"]).encode())

    images = {name: save_figure(each, output, name) for name, each in all_figures(analysis).items()}
    lines = [
        tables.summary(analysis),
        f"Report, figures and CSV: {output / PAGE}, {output / FILES}",
    ]
    if results.about.get("timeline"):
        write_whole(output / "timeline.png", picture := image(_timeline(analysis), "png"))
        images["timeline"] = inline("png", picture)
        lines.append(f"Each core's jobs, ways and bandwidth over time: {output / 'timeline.png'}")

    write_page(
        "report.html",
        output,
        analysis=analysis,
        about=results.about,
        record=json.dumps(results.about, indent=2, ensure_ascii=False),
        sheets=sheets,
        images=images,
        resamples=RESAMPLES,
    )
    return "\n".join(lines)
