# SPDX-License-Identifier: GPL-2.0-only
"""`dna report`: report.html, and its figures and numbers as PDF and CSV."""

import base64
import io
import json
import math
from pathlib import Path

import jinja2
import matplotlib
from matplotlib.figure import Figure

from dna_common.files import write_whole, writing
from dna_report import tables
from dna_report.figures import all_figures
from dna_report.statistics import RESAMPLES, Analysis, Estimate
from dna_report.timeline import SHOWN_NS, draw_timeline
from dna_scripts.results import Results, Run

PAGE, FILES = "report.html", "report"


def _image(figure: Figure, kind: str) -> bytes:
    """The same results give the same bytes."""
    data, dateless = io.BytesIO(), {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    with matplotlib.rc_context({"svg.hashsalt": "dna", "pdf.fonttype": 42}):
        figure.savefig(data, format=kind, dpi=110, metadata=dateless.get(kind))
    return data.getvalue()


def _inline(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _interval(estimate: Estimate, style: str) -> str:
    return "" if math.isnan(estimate.low) else f"{estimate.low:{style}} to {estimate.high:{style}}"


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

    images = {}
    for name, figure in all_figures(analysis).items():
        write_whole(output / FILES / f"{name}.pdf", _image(figure, "pdf"))
        images[name] = _inline("svg+xml", _image(figure, "svg"))
    lines = [
        tables.summary(analysis),
        f"Report, figures and CSV: {output / PAGE}, {output / FILES}",
    ]
    if results.about.get("timeline"):
        write_whole(output / "timeline.png", picture := _image(_timeline(analysis), "png"))
        images["timeline"] = _inline("png", picture)
        lines.append(f"Each core's jobs, ways and bandwidth over time: {output / 'timeline.png'}")

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("dna_report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {"interval": _interval, "styled": format}
    page = pages.get_template(PAGE).stream(
        analysis=analysis,
        about=results.about,
        record=json.dumps(results.about, indent=2, ensure_ascii=False),
        sheets=sheets,
        images=images,
        resamples=RESAMPLES,
    )
    with writing(output / PAGE) as file:
        page.dump(file, "utf-8")
    return "\n".join(lines)
