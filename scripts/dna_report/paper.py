# SPDX-License-Identifier: GPL-2.0-only
"""`dna figure`: one panel at the width of a paper's column, or one table as LaTeX."""

import warnings
from collections.abc import Collection
from pathlib import Path

from matplotlib.figure import Figure

from dna_core.errors import DnaError, shortened
from dna_core.pictures import FORMATS
from dna_experiments.results import SCENARIOS
from dna_report import policies, scenarios
from dna_report.analysis import Analysis
from dna_report.canvas import drawing, framed
from dna_report.latex import tabular
from dna_report.outputs import LATEX, PANEL
from dna_report.panels import (
    BY_POLICY,
    BY_UTILIZATION,
    MEASURES,
    Panel,
    cdf_panel,
    measure_panel,
    usual_axis,
)
from dna_report.series import Choice, Folders, target_of
from dna_report.sheets import Sheet

PRINT_DPI = 600
PLOT_INCHES = 2.05
"""The height of a panel with its axes' labels. It fits the longest of those."""


def _require(name: str, known: Collection[str], is_table: bool) -> None:
    if name not in known:
        kind, others = (
            ("table", "A panel needs .pdf") if is_table else ("panel", "A table needs .tex")
        )
        raise DnaError(
            f"there is no {kind} {shortened(name)!r} for these results: "
            f"use {', '.join(known)}. {others}"
        )


def _panel(analysis: Analysis, name: str, by: str | None) -> Panel:
    if name == "cdf":
        return cdf_panel(analysis)
    if MEASURES[name].is_paired and not analysis.baselines:
        raise DnaError(f"{name} needs a policy other than the baseline")
    if by not in (None, *(axes := (BY_UTILIZATION, BY_POLICY, *analysis.swept))):
        raise DnaError(f"these results do not vary by {shortened(by)}: use {', '.join(axes)}")
    return measure_panel(analysis, name, by or usual_axis(analysis))


def _find(
    folders: Folders, choice: Choice, name: str, is_table: bool, by: str | None
) -> tuple[Panel | Sheet, list[str]]:
    """The panel or table of that name, and notes on the runs that it counts."""
    if "" in folders and folders[""].layout is SCENARIOS:
        if by or choice.baseline:
            raise DnaError("--by and --baseline are for experiments, and these are scenarios")
        panels, sheets, caveat = scenarios.for_paper(folders[""], choice)
        _require(name, sheets if is_table else panels, is_table)
        return sheets[name] if is_table else panels[name], [caveat] * bool(caveat)
    _require(name, policies.TABLES if is_table else [*MEASURES, "cdf"], is_table)
    if by and (is_table or name == "cdf"):
        raise DnaError(f"--by does not apply to {'a table' if is_table else name}")
    analysis = Analysis.of(folders, choice)
    found = policies.TABLES[name](analysis) if is_table else _panel(analysis, name, by)
    return found, analysis.notes


def alone(panel: Panel, target: str, inches: float) -> Figure:
    """The figure is exactly that wide, so that its text keeps its size in the paper."""
    panel = panel.with_rows_within(0.42 * inches)
    height = 0.75 + panel.rows_inches if panel.rows else PLOT_INCHES
    figure, bottom, top = framed(target, inches, height, panel.legend)
    figure.set_layout_engine("constrained", rect=(0, bottom, 1, top - bottom))
    panel.show(figure.subplots())
    return figure


def _picture(panel: Panel, target: str, inches: float, file_format: str) -> bytes:
    with drawing(for_print=True), warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph .* missing")
        try:
            return PANEL.render(alone(panel, target, inches), file_format, PRINT_DPI)
        except UserWarning as error:
            raise DnaError(f"a label cannot be printed, so give another --label: {error}") from None


def write_figure(
    folders: Folders, choice: Choice, name: str, by: str | None, inches: float, output: Path
) -> list[str]:
    """Returns notes on the runs that were counted."""
    file_format = output.suffix.lower().removeprefix(".")
    if file_format not in (*FORMATS, "tex"):
        raise DnaError(f"{output} must end in .pdf, .svg or .png, or in .tex for a table")
    kind = LATEX if file_format == "tex" else PANEL
    kind.check(output)
    found, notes = _find(folders, choice, name, kind is LATEX, by)
    target = target_of(folders, choice.labels)
    if isinstance(found, Panel):
        kind.write(output, _picture(found, target, inches, file_format))
    elif found.rows:
        kind.write(output, tabular(found, target).encode())
    else:
        raise DnaError(f"the table {name} has no rows for these results")
    return notes
