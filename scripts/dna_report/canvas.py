# SPDX-License-Identifier: GPL-2.0-only
"""What surrounds a figure's panels: its target above them, and its legend below."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from dna_report.styles import Style

_SETTINGS = {
    "text.parse_math": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.titlesize": "medium",
    "axes.titley": 1.0,  # Finding a title's place would measure every tick's label again.
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
}
_FOR_PRINT = {
    # Matplotlib ships both fonts. The first goes with the Times of IEEE's and ACM's papers.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 9,
    "text.hinting": "no_hinting",  # Text is then as wide in every format.
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "axes.linewidth": 0.6,
}
_HANDLE_EMS, _GAP_EMS = 2.6, 1.0


def drawing(for_print: bool = False) -> AbstractContextManager[Any]:
    """Make and render figures within this. No text is then read as mathematics or as TeX."""
    return matplotlib.style.context(["default", _SETTINGS, _FOR_PRINT if for_print else {}])


def _points() -> float:
    return FontProperties(size=matplotlib.rcParams["legend.fontsize"]).get_size_in_points()


def inches_of(text: str) -> float:
    """Its width in the font of legends and ticks."""
    font = FontProperties(size=_points())
    sizes = (text_to_path.get_text_width_height_descent(t, font, False) for t in text.split("\n"))
    return 1.03 * max(width for width, _, _ in sizes) / 72


def wrapped(text: str, inches: float) -> str:
    """Lines are broken at spaces, and within a word only if it is too long by itself."""
    if inches_of(text) <= inches:
        return text
    lines = [""]
    for word in text.split():
        if inches_of(joined := f"{lines[-1]} {word}".strip()) <= inches:
            lines[-1] = joined
            continue
        lines += [""] * bool(lines[-1])
        for letter in word:
            lines += [""] * (inches_of(lines[-1] + letter) > inches)
            lines[-1] += letter
    return "\n".join(lines)


def framed(
    target: str, width: float, height: float, legend: Mapping[str, Style]
) -> tuple[Figure, float, float]:
    """A figure with `height` inches for panels, and where those begin and end, as fractions."""
    em, room = _points() / 72, width - 0.08
    caption = f"Target: {target}"
    # Its lines are of about equal length, so that the last is not a lone word.
    lines = math.ceil(inches_of(caption) / room)
    caption = wrapped(caption, min(room, inches_of(caption) / lines + 0.5))
    above = 1.25 * em * (caption.count("\n") + 1) + 0.05

    handle = (_HANDLE_EMS + 0.4) * em
    names = [wrapped(name, room - handle) for name in legend]
    widest = max(map(inches_of, names), default=0) + handle + _GAP_EMS * em
    rows = math.ceil(len(names) / max(1, int((room + _GAP_EMS * em) / widest)))
    figure, below = Figure(figsize=(width, height)), 0.0
    if names:
        box = figure.legend(
            [Line2D([], [], **style) for style in legend.values()],
            ["-"] * len(names),
            loc="lower center",
            ncols=math.ceil(len(names) / rows),
            frameon=False,
            handlelength=_HANDLE_EMS,
            handletextpad=0.4,
            columnspacing=_GAP_EMS,
            labelspacing=0.25,
            borderpad=0,
            borderaxespad=0.3,
        )
        # Matplotlib would leave out a label that begins with an underscore.
        for text, name in zip(box.get_texts(), names, strict=True):
            text.set_text(name)
        below = box.get_window_extent().height / figure.dpi + 0.6 * em
    total = above + height + below
    figure.set_figheight(total)
    figure.text(0.5, 1 - 0.03 / total, caption, ha="center", va="top", size=_points(), color="0.25")
    return figure, below / total, 1 - above / total
