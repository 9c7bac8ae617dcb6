# SPDX-License-Identifier: GPL-2.0-only
"""The files that a report writes, and how an earlier report's are recognised."""

import re

from dna_core.outputs import FileKind
from dna_core.pictures import Picture
from dna_report.latex import FIRST_LINE

PAGE, FILES, TIMELINE_FILE = "report.html", "report", "timeline.png"
COMPARISON_PAGE, COMPARISON_FILES = "comparison.html", "comparison"

PAGE_KIND = FileKind(
    "a page from dna report",
    rb'<!DOCTYPE html>\s*<html lang="en">.{,5000}<p class="notice"><strong>Target: ',
)
FIGURE = Picture.of("dna report", rb"Target: (?:simulator|emulator|hardware)[ ,]")
TIMELINE = Picture.of(
    "dna timeline",
    b"milliseconds since the start",
    [(13, 1.3 + (0.6 + rows) * runs) for rows in (1, 3) for runs in range(1, 8)],
)
PANEL = Picture.of("dna figure", rb"(?!)")  # Version 0.1.0 had none, so no label matches.
LATEX = FileKind("a LaTeX table from dna", re.escape(FIRST_LINE.encode()))
JOB_PICTURE = Picture.of("dna explain", b"milliseconds, in total")


def sheet_kind(columns: str) -> FileKind:
    """A CSV file whose header begins with those columns and ends with the target."""
    return FileKind("a CSV file from dna report", rb"%b,(?:\w+,)*target\n" % columns.encode())
