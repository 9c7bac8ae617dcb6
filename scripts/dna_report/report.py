# SPDX-License-Identifier: GPL-2.0-only
"""`dna report` and `dna compare`: a page, its figures as PDF, and its numbers as CSV and LaTeX.

The comparison at the heart of it comes from policies.py for an experiment, and from scenarios.py
for scenarios. The rest is the same for both.
"""

import base64
import json
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from dna_allocator import native
from dna_core.console import say
from dna_core.errors import DnaError
from dna_core.outputs import FileKind, check_all
from dna_experiments.results import SCENARIOS, Layout, Results
from dna_experiments.spec import MACHINE_KEYS
from dna_report import policies, scenarios, tasks
from dna_report.analysis import Analysis
from dna_report.canvas import drawing
from dna_report.comparison import Comparison
from dna_report.latex import tabular
from dna_report.outputs import (
    COMPARISON_FILES,
    COMPARISON_PAGE,
    FIGURE,
    FILES,
    LATEX,
    PAGE,
    PAGE_KIND,
    TIMELINE,
    TIMELINE_FILE,
    sheet_kind,
)
from dna_report.policy_figures import sweep_name
from dna_report.series import Choice, Folders, target_of
from dna_report.sheets import interval, styled
from dna_report.slices import SCENARIO_LIMITS
from dna_report.statistics import RESAMPLES, Taskset
from dna_report.timeline import MAX_RUNS_SHOWN, SHOWN_NS, draw_timeline


def _kinds(layout: Layout, files: str, figures: Iterable[str]) -> dict[str, FileKind]:
    """Every file that a report may write in its folder `files`."""
    part = scenarios if layout is SCENARIOS else policies
    costs = f"{layout.variant_column},cost_mean_us,cost_mean_us_low"
    headers = part.SHEET_HEADERS | tasks.SHEET_HEADERS | {"decision-cost": costs}
    return {
        **{f"{files}/{name}.csv": sheet_kind(header) for name, header in headers.items()},
        **{f"{files}/{name}.tex": LATEX for name in part.TABLES},
        **{f"{files}/{name}.pdf": FIGURE for name in (*part.FIGURES, *figures)},
    }


def check_report(output: Path, layout: Layout, timeline: bool, swept: Iterable[str] = ()) -> None:
    """Raise an error if a report in that folder could replace a file that is not ours."""
    kinds = {PAGE: PAGE_KIND, **_kinds(layout, FILES, map(sweep_name, swept))}
    check_all(output, kinds | ({TIMELINE_FILE: TIMELINE} if timeline else {}))


def _timeline(results: Results, sets: list[Taskset]) -> Figure:
    """Draw the task set whose decisions were logged, or another if that has not finished."""
    chosen = results.planned[0][1:] if results.planned[0][1:] in sets else sets[0]
    runs = [run for run in results.finished if run[1:] == chosen]
    if len(runs) > MAX_RUNS_SHOWN:
        say(f"note: {TIMELINE_FILE} has the first {MAX_RUNS_SHOWN} variants. Use dna timeline")
    outcomes = {run: results.outcome(run) for run in runs[:MAX_RUNS_SHOWN]}
    return draw_timeline(results, outcomes, (0, SHOWN_NS))


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _render_page(**values: object) -> bytes:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("dna_report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {"interval": interval, "styled": styled, "sweep_name": sweep_name}
    pages.filters["quoted"] = shlex.quote
    pages.filters["record"] = lambda about: json.dumps(about, indent=2, ensure_ascii=False)
    return pages.get_template("report.html").render(**values).encode()


def _remove_outdated(layout: Layout, output: Path, files: str, current: Collection[str]) -> None:
    """An earlier report may have had more files, whose numbers must not pass for this one's."""
    keys = {each.name for policy in native.policies() for each in native.parameters(policy)}
    for name, kind in _kinds(layout, files, map(sweep_name, {*keys, *MACHINE_KEYS})).items():
        if name not in current and kind.matches(output / name):
            (output / name).unlink()


def _write(comparison: Comparison, folders: Folders, output: Path) -> list[str]:
    """Returns lines for the terminal."""
    results, is_alone = next(iter(folders.values())), len(folders) == 1
    page, files = (PAGE, FILES) if is_alone else (COMPARISON_PAGE, COMPARISON_FILES)
    kinds = _kinds(results.layout, files, comparison.figures)
    kinds |= {page: PAGE_KIND, TIMELINE_FILE: TIMELINE}
    target = target_of(folders, {})
    targets = [f"{name}:" * bool(name) + each.about["target"] for name, each in folders.items()]
    contents, images = {}, {}
    for name, sheet in comparison.sheets.items():
        if sheet.rows:
            contents[f"{files}/{name}.csv"] = sheet.csv(" ".join(targets)).encode()
            if f"{files}/{name}.tex" in kinds:
                contents[f"{files}/{name}.tex"] = tabular(sheet, target).encode()
    for name, figure in comparison.figures.items():
        contents[f"{files}/{name}.pdf"] = FIGURE.render(figure, "pdf")
        images[name] = _data_url("svg+xml", FIGURE.render(figure, "svg"))
    lines = [f"Report, figures and CSV: {output / page}, {output / files}"]
    if is_alone and results.about.get("timeline"):
        with matplotlib.style.context("default"):
            contents[TIMELINE_FILE] = TIMELINE.render(_timeline(results, comparison.sets), "png")
        images["timeline"] = _data_url("png", contents[TIMELINE_FILE])
        lines.append(f"Each core's jobs, ways and bandwidth over time: {output / TIMELINE_FILE}")

    contents[page] = _render_page(
        results=results if is_alone else None,
        folders=folders,
        target=target,
        files=files,
        comparison=comparison,
        sheets=comparison.sheets,
        images=images,
        resamples=RESAMPLES,
        limits=SCENARIO_LIMITS if results.layout is SCENARIOS else "",
    )
    # Check every file first, so that nothing is written unless all of them can be.
    check_all(output, {name: kinds[name] for name in contents})
    for name, data in contents.items():
        kinds[name].write(output / name, data)
    _remove_outdated(results.layout, output, files, contents.keys())
    return lines


def write_report(results: Results, output: Path, baseline: str | None = None) -> str:
    """Returns a summary for the terminal."""
    folders = {"": results}
    with drawing():
        if results.layout is not SCENARIOS:
            comparison = policies.compare(Analysis.of(folders, Choice(baseline=baseline)))
        elif baseline is None:
            comparison = scenarios.compare(results)
        else:
            raise DnaError("--baseline is for experiments: that of scenarios is the first one")
        return "\n".join([*comparison.summary, *_write(comparison, folders, output)])


def compare_folders(folders: Folders, choice: Choice, output: Path | None) -> str:
    """Returns a summary for the terminal. Without `output`, nothing is written."""
    analysis = Analysis.of(folders, choice)
    if output is None:
        return "\n".join(policies.terminal_lines(analysis))
    with drawing():
        comparison = policies.compare(analysis)
        return "\n".join([*comparison.summary, *_write(comparison, folders, output)])
