# SPDX-License-Identifier: GPL-2.0-only
"""The files that a report writes, and how an earlier report's are recognised."""

from dna_core.outputs import FileKind
from dna_core.pictures import Picture

PAGE, FILES, TIMELINE_FILE = "report.html", "report", "timeline.png"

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
JOB_PICTURE = Picture.of("dna explain", b"milliseconds, in total")


def sheet_kind(columns: str) -> FileKind:
    """A CSV file whose header begins with those columns and ends with the target."""
    return FileKind("a CSV file from dna report", rb"%b,(?:\w+,)*target\n" % columns.encode())
