# SPDX-License-Identifier: GPL-2.0-only
"""`dna report`: report.html, with its figures as PDF and its numbers as CSV.

The comparison at the heart of it comes from policies.py for an experiment, and from scenarios.py
for scenarios. The rest is the same for both.
"""

import base64
import json
import math
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from dna_core.outputs import FileKind, check_all
from dna_experiments.results import SCENARIOS, Layout, Results
from dna_report import policies, scenarios, tasks
from dna_report.outputs import FIGURE, FILES, PAGE, PAGE_KIND, TIMELINE, TIMELINE_FILE, sheet_kind
from dna_report.slices import SCENARIO_LIMITS
from dna_report.statistics import RESAMPLES, Estimate, Taskset
from dna_report.timeline import SHOWN_NS, draw_timeline


def _kinds(layout: Layout) -> dict[str, FileKind]:
    """Every file that a report on such a folder may write."""
    part = scenarios if layout is SCENARIOS else policies
    costs = f"{layout.variant_column},cost_mean_us,cost_mean_us_low"
    headers = part.SHEET_HEADERS | tasks.SHEET_HEADERS | {"decision-cost": costs}
    return {
        PAGE: PAGE_KIND,
        TIMELINE_FILE: TIMELINE,
        **{f"{FILES}/{name}.csv": sheet_kind(header) for name, header in headers.items()},
        **{f"{FILES}/{name}.pdf": FIGURE for name in part.FIGURES},
    }


def check_report(output: Path, layout: Layout, timeline: bool) -> None:
    """Raise an error if a report in that folder could replace a file that is not ours."""
    check_all(output, {n: k for n, k in _kinds(layout).items() if timeline or n != TIMELINE_FILE})


def _timeline(results: Results, sets: list[Taskset]) -> Figure:
    """Draw the task set whose decisions were logged, or another if that has not finished."""
    chosen = results.planned[0][1:] if results.planned[0][1:] in sets else sets[0]
    outcomes = {run: results.outcome(run) for run in results.finished if run[1:] == chosen}
    return draw_timeline(results, outcomes, (0, SHOWN_NS))


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _interval(estimate: Estimate, style: str) -> str:
    return "" if math.isnan(estimate.low) else f"{estimate.low:{style}} to {estimate.high:{style}}"


def _render_page(**values: object) -> bytes:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("dna_report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {"interval": _interval, "styled": format}
    return pages.get_template("report.html").render(**values).encode()


def write_report(results: Results, output: Path) -> str:
    """Returns a summary for the terminal."""
    comparison = (scenarios if results.layout is SCENARIOS else policies).compare(results)
    contents = {
        f"{FILES}/{name}.csv": sheet.csv(results.about["target"]).encode()
        for name, sheet in comparison.sheets.items()
        if sheet.rows
    }
    images = {}
    for name, figure in comparison.figures.items():
        contents[f"{FILES}/{name}.pdf"] = FIGURE.render(figure, "pdf")
        images[name] = _data_url("svg+xml", FIGURE.render(figure, "svg"))
    lines = [*comparison.summary, f"Report, figures and CSV: {output / PAGE}, {output / FILES}"]
    if results.about.get("timeline"):
        contents[TIMELINE_FILE] = TIMELINE.render(_timeline(results, comparison.sets), "png")
        images["timeline"] = _data_url("png", contents[TIMELINE_FILE])
        lines.append(f"Each core's jobs, ways and bandwidth over time: {output / TIMELINE_FILE}")

    contents[PAGE] = _render_page(
        results=results,
        comparison=comparison,
        sheets=comparison.sheets,
        images=images,
        record=json.dumps(results.about, indent=2, ensure_ascii=False),
        resamples=RESAMPLES,
        limits=SCENARIO_LIMITS if results.layout is SCENARIOS else "",
    )
    # Check every file first, so that nothing is written unless all of them can be.
    kinds = _kinds(results.layout)
    check_all(output, {name: kinds[name] for name in contents})
    for name, data in contents.items():
        kinds[name].write(output / name, data)
    return "\n".join(lines)
