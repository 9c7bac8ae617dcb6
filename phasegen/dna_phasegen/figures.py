# SPDX-License-Identifier: GPL-2.0-only
"""The paper's figures 1 to 3, for any table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator, NullLocator

from dna_core.errors import DnaError
from dna_core.pictures import FORMATS, Picture
from dna_phasegen.cluster import label_windows
from dna_phasegen.curve import Curve, Floats
from dna_phasegen.excerpts import configs_to_show, stored_runs
from dna_profiler.windows import INSTRUCTIONS, MISSES, NS, REFERENCES, Windows
from dna_tables.config import Config
from dna_tables.table import Table, ms_text, origin

PLOT = Picture.of(
    "dna show", b"million instructions retired", [(14, 3.3 * rows + 0.7) for rows in (1, 2, 3)]
)
RATE, REQUESTS, MISSED = "#0072b2", "#e69f00", "#c1272d"
LABELS = {
    INSTRUCTIONS: "million instructions a second",
    REFERENCES: "million requests a second",
    MISSES: "million misses a second",
}


def _millions_a_second(windows: Windows, column: int) -> Floats:
    return np.asarray(windows[:, column] * 1e3 / np.maximum(windows[:, NS], 1))


def _draw_counter(
    axes: Axes, runs: Sequence[Windows], column: int, colour: str, label: str
) -> None:
    for number, run in enumerate(runs):
        rates = _millions_a_second(run, column)
        if not np.isnan(rates).all():
            style = {"alpha": 0.3} if number else {"label": label}
            edges = Curve.of_run(run).done / 1e6
            axes.stairs(rates, edges, baseline=None, color=colour, linewidth=1, **style)


def _mark_phases(axes: Axes, phases: Curve) -> None:
    edges = phases.done / 1e6
    for start, end in zip(edges[1::2], edges[2::2], strict=False):
        axes.axvspan(start, end, color="0.92", linewidth=0, zorder=0)
    axes.set(xlim=(0, edges[-1]), xlabel="million instructions retired")


def _show_message(axes: Axes, text: str) -> None:
    axes.set_axis_off()
    axes.text(0.5, 0.5, text, ha="center", color="0.4", transform=axes.transAxes)


def _draw_clusters(axes: Axes, runs: Sequence[Windows], seed: int) -> None:
    windows = np.concatenate(runs)
    counted = [column for column in (MISSES, REFERENCES) if not np.isnan(windows[:, column]).all()]
    if not counted:
        _show_message(axes, "No clusters: only instructions were counted")
        return
    labels = label_windows(windows, seed)
    x, y = (_millions_a_second(windows, column) for column in (counted[0], INSTRUCTIONS))
    for number, label in enumerate(np.unique(labels)):
        own, marker = labels == label, "o^s"[number // 10]
        axes.scatter(x[own], y[own], s=14, color=f"C{number % 10}", marker=marker, alpha=0.7)
    axes.set(xlabel=LABELS[counted[0]], ylabel=LABELS[INSTRUCTIONS])
    axes.set_title(f"{len(windows)} windows, in {number + 1} of the paper's clusters", size=10)


def _draw_config(row: Sequence[Axes], table: Table, config: Config, runs: list[Windows]) -> None:
    phases, rate = Curve.of_phases(table.cells[config].phases), row[0]
    _draw_counter(rate, runs, INSTRUCTIONS, RATE, "measured")
    edges = phases.done / 1e6
    rate.stairs(phases.rates * 1e3, edges, baseline=None, color="k", linewidth=1.4, label="phases")
    _mark_phases(rate, phases)
    rate.set_ylabel(LABELS[INSTRUCTIONS])
    rate.legend(fontsize=8)
    count = len(phases.rates)
    rate.set_title(
        f"Ways {config[0]}, bandwidth {config[1]}: {count} phase{'s' * (count > 1)} "
        f"in {ms_text(float(phases.ns[-1]))} ms",
        size=10,
    )
    if not runs:
        return

    cache = row[1]
    _draw_counter(cache, runs, REFERENCES, REQUESTS, "requests")
    _draw_counter(cache, runs, MISSES, MISSED, "misses")
    if cache.patches:
        cache.legend(fontsize=8)
        _mark_phases(cache, phases)
        cache.set_ylabel("million a second")
        cache.set_title("The shared cache", size=10)
    else:
        _show_message(cache, "Cache requests and misses were not counted")
    seed = table.notes.get("seed")
    _draw_clusters(row[2], runs, seed if isinstance(seed, int) and 0 <= seed < 2**32 else 0)


def _draw_times(figure: SubFigure, table: Table) -> None:
    surface, by_ways, by_bandwidth = figure.subplots(1, 3)
    ways, bandwidth = (range(1, most + 1) for most in table.grid)
    ms = np.array([[table.cells[w, b].mean_ns / 1e6 for w in ways] for b in bandwidth])
    scale = LogNorm(ms.min(), max(ms.max(), 1.01 * ms.min()))
    extent = (0.5, ways[-1] + 0.5, 0.5, bandwidth[-1] + 0.5)
    image = surface.imshow(ms, "viridis_r", scale, origin="lower", extent=extent, aspect="auto")
    bar = figure.colorbar(image, ax=surface, label="ms")
    ticks = sorted({float(f"{tick:.2g}") for tick in np.geomspace(ms.min(), ms.max(), 7)})
    ticks = [tick for tick in ticks if ms.min() <= tick <= ms.max()] or [ms.min()]
    bar.set_ticks(ticks, labels=[f"{tick:g}" for tick in ticks])
    bar.ax.yaxis.set_minor_locator(NullLocator())
    measured = [config for config, cell in table.cells.items() if cell.measured]
    if is_sparse := 0 < len(measured) < len(table.cells):
        surface.scatter(*np.array(measured).T, s=9, color="w", edgecolors="k", linewidths=0.5)
    surface.set(xlabel="ways", ylabel="bandwidth partitions")
    surface.set_title("Mean run time" + "; dots were measured" * is_sparse, size=10)
    surface.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    for axes, x, lines, along, across in (
        (by_ways, ways, ms, "ways", "bandwidth"),
        (by_bandwidth, bandwidth, ms.T, "bandwidth partitions", "ways"),
    ):
        for value in sorted({n for n in (1, 3, 6, 10, len(lines)) if n <= len(lines)}):
            dots = [n - 1 for n in x if ((n, value) if x is ways else (value, n)) in measured]
            axes.plot(x, lines[value - 1], ".-", linewidth=1, markevery=dots, label=str(value))
        axes.set(xlabel=along, ylabel="ms", yscale="log" if ms.max() > 10 * ms.min() else "linear")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
        axes.legend(title=across, fontsize=8, title_fontsize=8)
        axes.set_title(f"Mean run time by {along}", size=10)
    for axes in (surface, by_ways, by_bandwidth):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def draw(table: Table, path: Path | str | None = None) -> Figure:
    """Phases with few resources and with many, their clusters, and run time over the grid."""
    kind = Path(path).suffix[1:].lower() if path else FORMATS[0]
    if kind not in FORMATS:
        raise DnaError(f"cannot draw {path}: its name must end in .{', .'.join(FORMATS)}")
    stored = stored_runs(table)
    measured = [config for config, cell in table.cells.items() if cell.measured]
    shown = list(stored) or configs_to_show(measured or table.cells, table.grid)

    rows, has_grid = len(shown) if stored else 1, len(table.cells) > 1
    figure = Figure(figsize=(14, 3.3 * (rows + has_grid) + 0.7), layout="constrained")
    parts = figure.subfigures(
        1 + has_grid, squeeze=False, height_ratios=[rows, 1.1][: 1 + has_grid]
    )
    top = parts[0, 0]
    title = f"{table.name}\n{origin(table)}"
    figure.suptitle(title if stored else f"{title}. It holds no windows", parse_math=False, size=11)
    panels = (
        top.subplots(rows, 3, squeeze=False)
        if stored
        else top.subplots(1, len(shown), squeeze=False).T
    )
    for row, config in zip(panels, shown, strict=True):
        _draw_config(row, table, config, stored.get(config, []))
    for column in panels.T[:2]:
        highest = max(axes.get_ylim()[1] for axes in column)
        for axes in column:
            axes.set_ylim(0, highest)
    if has_grid:
        _draw_times(parts[1, 0], table)

    if path:
        PLOT.write(Path(path), PLOT.render(figure, kind))
    return figure
