# SPDX-License-Identifier: GPL-2.0-only
"""The panels of scenarios, and the figure that their report makes of them."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dna_report.canvas import framed
from dna_report.panels import Panel
from dna_report.statistics import Estimate, error_bars
from dna_report.styles import styles_for

_FILLS = ("#c6dbef", "#0072b2")
"""A pale one and a dark one, which stay so in grey."""


def misses_panel(ratios: Mapping[str, Mapping[float, float]]) -> Panel:
    """`ratios` has each scenario's miss ratio by rising utilisation."""
    legend = dict(zip(ratios, styles_for(list(ratios)), strict=True))

    def draw(axes: Axes) -> None:
        for name, own in ratios.items():
            axes.plot(list(own), [100 * ratio for ratio in own.values()], **legend[name])
        axes.set(xlabel="Utilisation", ylabel="Watched jobs that missed (%)")

    return Panel(draw, legend)


def bars_panel(
    factors: Mapping[str, float], layers: Mapping[str, Sequence[Estimate]], label: str
) -> Panel:
    """A row for each of `factors`, which is written beside its bar. Later layers lie on top."""

    fills = _FILLS if len(layers) > 1 else ("#009e73",)

    def draw(axes: Axes) -> None:
        for fill, estimates in zip(fills, layers.values(), strict=True):
            values, errors = [each.value for each in estimates], error_bars(estimates)
            bars = axes.barh(range(len(values)), values, xerr=errors, fc=fill, ec="k", lw=0.4)
            if fill == fills[0]:
                texts = [f"{factor:.2f}\N{MULTIPLICATION SIGN}" for factor in factors.values()]
                axes.bar_label(bars, texts, padding=2)
        axes.set(xlabel=label, xmargin=0.3)
        axes.grid(False, axis="y")

    swatch = {"linestyle": "", "marker": "s", "ms": 7, "mec": "k", "mew": 0.4}
    legend = {
        name: swatch | {"mfc": fill} for name, fill in zip(layers, fills, strict=True) if name
    }
    return Panel(draw, legend, list(factors))


def stacked(target: str, panels: Sequence[Panel]) -> Figure:
    inches = [1 + 1.5 * panel.rows_inches if panel.rows else 3.6 for panel in panels]
    legend = {name: style for panel in panels for name, style in panel.legend.items()}
    figure, bottom, top = framed(target, 9, sum(inches), legend)
    figure.set_layout_engine("constrained", rect=(0, bottom, 1, top - bottom))
    grid = figure.subplots(len(inches), height_ratios=inches, squeeze=False)
    for panel, axes in zip(panels, grid[:, 0], strict=True):
        panel.show(axes)
    return figure
