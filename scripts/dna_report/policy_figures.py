# SPDX-License-Identifier: GPL-2.0-only
"""The figures of an experiment's report, among which are the paper's figures 5 to 7."""

import re
from collections.abc import Callable, Sequence

from matplotlib.figure import Figure

from dna_report.analysis import Analysis
from dna_report.canvas import framed, inches_of
from dna_report.panels import BY_POLICY, BY_UTILIZATION, Panel, cdf_panel, measure_panel, usual_axis

PAPERS_CDFS = (1.4, 2.0, 2.6)
WIDTH = 11
_LATENCIES = ("mean-latency", "tail-latency", "worst-latency")


def _row_of(analysis: Analysis, panels: Sequence[Panel]) -> Figure:
    """The margins are set here, because Matplotlib's layout would double the drawing time."""
    panels = [panel.with_rows_within(3) for panel in panels]
    rows = panels[0].rows
    below, inner = (0.7, 0.4 + 1.3 * panels[0].rows_inches) if rows else (0.55, 2.7)
    figure, bottom, _ = framed(analysis.target, WIDTH, below + inner + 0.1, panels[0].legend)
    left, gap = (0.25 + max(map(inches_of, rows)), 0.4) if rows else (0.95, 0.95)
    width = (WIDTH - left - 0.25 - gap * (len(panels) - 1)) / len(panels)
    height = figure.get_figheight()
    for at, panel in enumerate(panels):
        x = left + at * (width + gap)
        axes = figure.add_axes((x / WIDTH, bottom + below / height, width / WIDTH, inner / height))
        panel.show(axes)
        if rows and at:
            axes.tick_params(labelleft=False)
    return figure


def _measures(analysis: Analysis, names: Sequence[str], by: str | None = None) -> Figure:
    by = by or usual_axis(analysis)
    return _row_of(analysis, [measure_panel(analysis, name, by) for name in names])


def _cdf_utilizations(analysis: Analysis) -> list[float]:
    """The paper's three utilisations, and the highest, since the baseline may fail only there."""
    known = list(analysis.by_utilization)
    if set(PAPERS_CDFS) <= set(known):
        return sorted({*PAPERS_CDFS, known[-1]})
    return sorted({known[0], known[len(known) // 2], known[-1]})


DRAWERS: dict[str, Callable[[Analysis], Figure]] = {
    "deadlines": lambda a: _measures(a, ("sets-met", "miss-ratio")),
    "paired": lambda a: _measures(a, ("sets-met-difference", "miss-ratio-difference")),
    "latency": lambda a: _measures(a, _LATENCIES, BY_POLICY),
    "cdf": lambda a: _row_of(a, [cdf_panel(a, u) for u in _cdf_utilizations(a)]),
    "latency-by-utilization": lambda a: _measures(a, _LATENCIES, BY_UTILIZATION),
    "reduction": lambda a: _measures(a, ("mean-reduction", "tail-reduction", "worst-reduction")),
}


def sweep_name(key: str) -> str:
    return "sweep-" + re.sub(r"\W", "_", key)


def all_figures(analysis: Analysis) -> dict[str, Figure]:
    is_wanted = {
        "latency-by-utilization": len(analysis.by_utilization) > 1,
        "paired": bool(analysis.baselines),
        "reduction": bool(analysis.baselines),
    }
    figures = {name: draw(analysis) for name, draw in DRAWERS.items() if is_wanted.get(name, True)}
    for key in analysis.swept:
        figures[sweep_name(key)] = _measures(
            analysis, ("sets-met", "miss-ratio", "mean-latency"), key
        )
    return figures
