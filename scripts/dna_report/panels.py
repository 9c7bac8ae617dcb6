# SPDX-License-Identifier: GPL-2.0-only
"""The panels of an experiment's figures. The report sets them in rows, and a paper has one each."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from dna_report.analysis import Analysis
from dna_report.canvas import wrapped
from dna_report.latencies import NORMALISED, Groups
from dna_report.series import Series
from dna_report.statistics import Estimate
from dna_report.styles import Style, styles_for

BY_UTILIZATION, BY_POLICY = "utilization", "policy"
ROW_INCHES = 0.17
"""The height of a line of text in a panel that has a row for each variant."""


class Panel(NamedTuple):
    draw: Callable[[Axes], None]
    legend: dict[str, Style]
    rows: Sequence[str] = ()
    """The labels at its left, if it has a row for each variant."""

    def with_rows_within(self, inches: float) -> "Panel":
        return self._replace(rows=[wrapped(row, inches) for row in self.rows])

    @property
    def rows_inches(self) -> float:
        """The height that its rows need."""
        lines = max((row.count("\n") + 1 for row in self.rows), default=0)
        return ROW_INCHES * len(self.rows) * lines

    def show(self, axes: Axes) -> None:
        self.draw(axes)
        if self.rows:
            axes.set_yticks(range(len(self.rows)), self.rows)
            axes.set_ylim(len(self.rows) - 0.5, -0.5)


class Measure(NamedTuple):
    key: str
    """Its name in a Group."""
    label: str
    is_paired: bool = False

    @property
    def is_share(self) -> bool:
        return self.key in ("schedulable", "miss_ratio")

    def of(self, analysis: Analysis, groups: Groups, series: Series) -> Estimate:
        own = groups[series]
        if not self.is_paired:
            estimate = own[self.key]
        elif self.is_share:
            estimate = getattr(own.minus(groups[analysis.baselines[series]]), self.key)
        else:
            estimate = own.reduction(groups[analysis.baselines[series]], self.key)
        return Estimate(*(100 * part for part in estimate)) if self.is_share else estimate


MEASURES = {
    "sets-met": Measure("schedulable", "Sets with no miss (%)"),
    "miss-ratio": Measure("miss_ratio", "Jobs that missed (%)"),
    "mean-latency": Measure("mean", "Mean latency (ms)"),
    "tail-latency": Measure("p9999", "99.99th-percentile latency (ms)"),
    "worst-latency": Measure("worst", "Worst latency (ms)"),
    "sets-met-difference": Measure("schedulable", "Change in sets met (points)", True),
    "miss-ratio-difference": Measure("miss_ratio", "Change in miss ratio (points)", True),
    "mean-reduction": Measure("mean", "Mean latency, times lower", True),
    "tail-reduction": Measure("p9999", "Tail latency, times lower", True),
    "worst-reduction": Measure("worst", "Worst latency, times lower", True),
}
_PLAIN = FuncFormatter(lambda x, _: f"{round(x, 9) + 0:,.10g}".replace("-", "\N{MINUS SIGN}"))


def _styles(analysis: Analysis) -> dict[Series, Style]:
    styles = styles_for([each.policy for each in analysis.series])
    return dict(zip(analysis.series, styles, strict=True))


def _label(analysis: Analysis, measure: Measure, series: Series, without: str = "") -> str:
    def name(each: Series) -> str:
        return each.name_without(without) if without in each.swept else each.name

    if not measure.is_paired:
        return name(series)
    base = analysis.baselines[series]
    keeps_step = base.settings.get(without) == series.settings.get(without)
    shared = {word for word in name(series).split() if word in series.variant.split()[1:]}
    words = (name(base) if keeps_step else base.name).split()
    return f"{name(series)} vs {' '.join(word for word in words if word not in shared)}"


def _finish(axis: Axis, measure: Measure, estimates: Sequence[Estimate]) -> None:
    """Scale and label the axis that has the measure."""
    axes, xy = axis.axes, "x" if axis is axis.axes.xaxis else "y"
    values = [each.value for each in estimates]
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    if measure.is_paired:
        line = axes.axvline if xy == "x" else axes.axhline
        line(0 if measure.is_share else 1, color="k", linewidth=0.6, zorder=1)
    elif measure.is_share:
        top = 100 if measure.key == "schedulable" else np.nanmax(estimates) or 1
        axes.set(**{f"{xy}lim": (-0.04 * top, 1.04 * top)})
    elif max(values) <= 20 * min(values):
        axes.set(**{f"{xy}lim": (0, 1.06 * np.nanmax(estimates))})
    if not measure.is_share and max(values) > 20 * min(values):
        axes.set(**{f"{xy}scale": "log"})
        axis.set_major_locator(LogLocator(numticks=6))
        axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(_PLAIN)
    axis.set_label_text(measure.label)


def _curves(axes: Axes, curves: Sequence[tuple[dict[float, Estimate], Style]]) -> None:
    """The curves are moved a little sideways, so that their markers and intervals stay apart."""
    places = sorted({x for points, _ in curves for x in points})
    gaps = np.diff(places) if len(places) > 1 else np.zeros(1)
    step = min(gaps.min() / 2, gaps.sum() / 14) / max(len(curves), 4)
    for at, (points, style) in enumerate(curves):
        x = np.array(sorted(points)) + step * (at - (len(curves) - 1) / 2)
        value, low, high = np.array([points[each] for each in sorted(points)]).T
        axes.plot(x, value, **style)
        axes.vlines(x, low, high, color=style["color"], linewidth=0.5, zorder=1.5)


def _by_utilization(analysis: Analysis, measure: Measure, shown: Sequence[Series]) -> Panel:
    styles, groups = _styles(analysis), analysis.by_utilization.items()
    curves = [({u: measure.of(analysis, g, s) for u, g in groups}, styles[s]) for s in shown]

    def draw(axes: Axes) -> None:
        _curves(axes, curves)
        _finish(axes.yaxis, measure, [each for points, _ in curves for each in points.values()])
        axes.set_xlabel("Task set utilisation")
        if len(groups) <= 6 and _are_apart(list(analysis.by_utilization)):
            axes.set_xticks(list(analysis.by_utilization))
        axes.xaxis.set_major_formatter(_PLAIN)

    return Panel(draw, {_label(analysis, measure, each): styles[each] for each in shown})


def _are_apart(places: Sequence[float]) -> bool:
    """Whether there is room to label each of these, which are in order."""
    return len(places) < 2 or bool(np.diff(places).min() >= (places[-1] - places[0]) / 11)


def _pooled(analysis: Analysis) -> str:
    first, *others = analysis.by_utilization
    return f"utilisations {first} to {others[-1]}" if others else f"utilisation {first}"


def _by_policy(analysis: Analysis, measure: Measure, shown: Sequence[Series]) -> Panel:
    styles = _styles(analysis)
    estimates = [measure.of(analysis, analysis.overall, each) for each in shown]
    rows = [_label(analysis, measure, each) for each in shown]

    def draw(axes: Axes) -> None:
        for row, (series, (value, low, high)) in enumerate(zip(shown, estimates, strict=True)):
            axes.plot(
                [low, high], [row, row], color=styles[series]["color"], lw=1, marker="|", ms=4
            )
            axes.plot(value, row, **styles[series])
        _finish(axes.xaxis, measure, estimates)
        axes.set_xlabel(f"{measure.label}\nat {_pooled(analysis)}")

    return Panel(draw, {}, rows)


def _by_swept(analysis: Analysis, measure: Measure, shown: Sequence[Series], key: str) -> Panel:
    """A variant that does not have the key is the same at every value, so its curve is level."""
    values = analysis.values_of(key)
    # Values such as 1, 10 and 100 are spaced evenly.
    places = {value: value if _are_apart(values) else at for at, value in enumerate(values)}
    points: dict[str, dict[float, Estimate]] = {}
    policies = {}
    for series in shown:
        name = _label(analysis, measure, series, key)
        own = [places[series.settings[key]]] if key in series.settings else list(places.values())
        estimate = measure.of(analysis, analysis.overall, series)
        points.setdefault(name, {}).update(dict.fromkeys(own, estimate))
        policies[name] = series.policy
    legend = dict(zip(policies, styles_for(list(policies.values())), strict=True))

    def draw(axes: Axes) -> None:
        _curves(axes, [(points[name], style) for name, style in legend.items()])
        _finish(axes.yaxis, measure, [each for own in points.values() for each in own.values()])
        ticks = values[:: 1 + len(values) // 13]
        axes.set_xticks([places[each] for each in ticks], [f"{each:g}" for each in ticks])
        axes.set_xlabel(f"{key}, at {_pooled(analysis)}")

    return Panel(draw, legend)


def usual_axis(analysis: Analysis) -> str:
    return BY_UTILIZATION if len(analysis.by_utilization) > 1 else BY_POLICY


def measure_panel(analysis: Analysis, name: str, by: str) -> Panel:
    """`by` is BY_UTILIZATION, BY_POLICY or a swept key."""
    measure = MEASURES[name]
    shown = list(analysis.baselines) if measure.is_paired else analysis.series
    if by == BY_POLICY:
        return _by_policy(analysis, measure, shown)
    if by == BY_UTILIZATION:
        return _by_utilization(analysis, measure, shown)
    return _by_swept(analysis, measure, shown, by)


def cdf_panel(analysis: Analysis, utilization: float | None = None) -> Panel:
    """The default is to pool every utilisation."""
    groups = analysis.overall if utilization is None else analysis.by_utilization[utilization]
    styles, curves = _styles(analysis), {each: groups[each].cdf for each in analysis.series}
    first = min(NORMALISED[np.argmax(curve > 0)] for curve in curves.values())
    last = max(NORMALISED[np.argmax(curve == curve[-1])] for curve in curves.values())

    def draw(axes: Axes) -> None:
        if last > 10:
            left, right = min(first, 1) / 1.3, last * 1.3
            marks = np.geomspace(first, last, 5 * len(curves))
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(numticks=6))
            axes.xaxis.set_minor_locator(NullLocator())
        else:
            left, right = 0, 1.05 * max(last, 1)
            marks = np.linspace(first, last, 5 * len(curves))
            axes.xaxis.set_major_locator(MaxNLocator(5))
        for at, (series, curve) in enumerate(curves.items()):
            # The curves take turns to have a marker, so that those which coincide still show.
            own = NORMALISED.searchsorted(marks[at :: len(curves)] * 0.9999).tolist()
            axes.plot(NORMALISED, 100 * curve, markevery=own, **styles[series])
        axes.axvline(1, color="k", linewidth=0.6)
        axes.xaxis.set_major_formatter(_PLAIN)
        where = _pooled(analysis) if utilization is None else f"utilisation {utilization}"
        axes.set(xlim=(left, right), ylim=(0, 103), ylabel="Jobs (%)")
        axes.set_xlabel(f"Latency / deadline ({where})")

    return Panel(draw, {each.name: styles[each] for each in analysis.series})
