# SPDX-License-Identifier: GPL-2.0-only
"""The part of a report that compares a batch's variants."""

from typing import NamedTuple

from matplotlib.figure import Figure

from dna_report.sheets import Sheet
from dna_report.statistics import Taskset


class Comparison(NamedTuple):
    title: str
    template: str
    """The file with its sections of the page."""
    sets: list[Taskset]
    """The task sets that it counts."""
    sheets: dict[str, Sheet]
    figures: dict[str, Figure]
    summary: list[str]
    """Lines for the terminal."""
    caveat: str
    """What is missing, if the batch is unfinished."""
    details: object
    """Whatever else its template shows."""
