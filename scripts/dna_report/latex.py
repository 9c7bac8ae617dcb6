# SPDX-License-Identifier: GPL-2.0-only
"""A sheet as a LaTeX tabular, which needs no package."""

import re

from dna_report.sheets import POINTS, Column, Sheet, Value, interval, styled
from dna_report.statistics import Estimate

FIRST_LINE = "% A table from dna. It is replaced when the command is repeated.\n"

_ESCAPES = {
    **{each: f"\\{each}" for each in "#$%&_{}"},
    # A row that began with one of these would be read as an argument of the \\ before it.
    **{each: f"{{{each}}}" for each in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
    "µ": r"\ensuremath{\mu}",
}


def escaped(text: str) -> str:
    text = "".join(_ESCAPES.get(c, c if c.isprintable() else " ") for c in text)
    # TeX would join these into a dash or a low quotation mark.
    return re.sub(r"([-,])(?=\1)", r"\1{}", text)


def _number(text: str) -> str:
    return text.replace("%", r"\%").replace("-", "$-$")


def _cells(value: Value, column: Column) -> tuple[str, str]:
    """The value, and the interval that goes under it."""
    if isinstance(value, Estimate):
        ends = _number(interval(value, column.style))
        if column.style != POINTS:  # Without signs, the shorter form is clear too.
            ends = re.sub(r"(\\%)? to ", "--", ends)
        return _number(styled(value.value, column.style)), ends and rf"{{\scriptsize {ends}}}"
    return f"{value:,}" if isinstance(value, int) else escaped(str(value)), ""


def _row(cells: tuple[str, ...] | list[str]) -> str:
    return " & ".join(cells) + r" \\"


def tabular(sheet: Sheet, target: str) -> str:
    """The target is named in a note, which is as wide as the table."""
    alignment = "".join("l" if isinstance(value, str) else "r" for value in sheet.rows[0])
    titles = [escaped(column.title).partition(", ") for column in sheet.columns]
    lines = [_row([title for title, _, _ in titles])]
    if any(unit for _, _, unit in titles):
        lines.append(_row([unit and f"({unit})" for _, _, unit in titles]))
    lines.append(r"\hline")
    note = f"Target: {target}."
    for row in sheet.rows:
        values, intervals = zip(*map(_cells, row, sheet.columns), strict=True)
        lines.append(_row(values))
        if any(intervals):
            lines.append(_row(intervals))
            note = f"Target: {target}. Small print gives 95% confidence intervals."
    return FIRST_LINE + "\n".join(
        [
            r"\begingroup\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.1}%",
            rf"\setbox0=\hbox{{\begin{{tabular}}{{@{{}}{alignment}@{{}}}}",
            r"\hline",
            *lines,
            r"\hline",
            r"\end{tabular}}%",
            r"\edef\dnawidth{\the\wd0}\leavevmode\vbox{\box0\kern2pt",
            rf"\hbox{{\parbox{{\dnawidth}}{{\raggedright\scriptsize {escaped(note)}}}}}}}\endgroup",
            "",
        ]
    )
