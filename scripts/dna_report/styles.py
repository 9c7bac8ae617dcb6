# SPDX-License-Identifier: GPL-2.0-only
"""How each curve looks. No two share a marker, so colour is never needed to tell them apart."""

from collections.abc import Sequence
from typing import Any

from matplotlib.font_manager import FontProperties
from matplotlib.patheffects import withStroke
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

Style = dict[str, Any]

SHAPES = "so^*vXD<P>"
# Okabe and Ito's palette, with a grey and a wine colour for the two that are too pale for lines.
COLOURS = ("#d55e00", "#0072b2", "#009e73", "#000000", "#e69f00", "#777777", "#cc79a7", "#882255")
DASHES = ((4, 2), (), (4, 1, 1, 1), (), (6, 1.5, 1, 1.5, 1, 1.5), (1, 1.5), (8, 2))
USUAL = ("vc2m", "dna", "dadna", "pace", "even", "none")
"""Each of these policies has the shape, colour and dashes at its own index, in every figure."""


def _numeral(number: int) -> Any:
    path = TextPath((0, 0), str(number), prop=FontProperties(family="DejaVu Sans", weight="bold"))
    centre = path.get_extents().get_points().mean(axis=0)
    return path.transformed(Affine2D().translate(*-centre))


def _style(index: int, is_hollow: bool) -> Style:
    colour, dashes = COLOURS[index % len(COLOURS)], DASHES[index % len(DASHES)]
    dashes = (2, 1) if is_hollow else dashes
    style: Style = {"color": colour, "linestyle": (0, dashes) if dashes else "-", "linewidth": 1}
    if index >= len(SHAPES):
        number = index - len(SHAPES) + 1
        halo = [withStroke(linewidth=2.2, foreground="white")]  # It hides the line behind it.
        style |= {"marker": _numeral(number), "ms": max(5.5, 4.5 * len(str(number)))}
        return style | {"mew": 0, "mfc": "k", "path_effects": halo}
    size = {"*": 6.5, "s": 3.6, "D": 3.4, "o": 4}.get(SHAPES[index], 4.6)
    fill = "white" if is_hollow else colour
    return style | {"marker": SHAPES[index], "ms": size, "mew": 0.7, "mfc": fill}


def styles_for(policies: Sequence[str]) -> list[Style]:
    """One for each curve, given its policy.

    A policy's second curve has the hollow form of its first one's marker. Further curves take the
    markers that are left, and then numerals.
    """
    chosen: dict[int, tuple[int, bool]] = {}
    firsts = {policy: USUAL.index(policy) for policy in policies if policy in USUAL}
    free = [index for index in range(len(SHAPES)) if index not in firsts.values()]
    for at, policy in enumerate(policies):
        if policy not in firsts and free:
            firsts[policy] = free.pop(0)
        if policy in firsts and (earlier := policies[:at].count(policy)) < 2:
            chosen[at] = firsts[policy], earlier == 1
    marks = [(index, is_hollow) for index in range(len(SHAPES)) for is_hollow in (False, True)]
    spare = sorted(set(marks) - set(chosen.values()), key=lambda m: (m[0] not in free, m))
    rest = iter([*spare, *((len(SHAPES) + n, False) for n in range(len(policies)))])
    return [_style(*(chosen.get(at) or next(rest))) for at in range(len(policies))]
