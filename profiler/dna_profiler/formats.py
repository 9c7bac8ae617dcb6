# SPDX-License-Identifier: GPL-2.0-only
"""Telling which kind of measurement a file holds, and reading it."""

import itertools
from pathlib import Path
from typing import TextIO

from dna_common.errors import DnaError
from dna_common.files import open_text
from dna_common.findings import Findings
from dna_common.sheet import Sheet
from dna_profiler import perf_rows, perf_stat, window_csv, xen_log
from dna_profiler.windows import Config, Trace

MAX_FILE_MIB = 4096
PREAMBLE_LINES = 20_000
LONGEST_LINE = 4096

CSV, PERF, XEN_LOG = "CSV", "perf stat output", "Xen console logs"


def _kind(file: TextIO, path: Path) -> str | None:
    starts = iter(lambda: file.readline(LONGEST_LINE), "")
    for line in itertools.islice(starts, PREAMBLE_LINES):
        if "\0" in line and "\ufffd" in line:
            return None
        if perf_rows.parse(line):
            return PERF
        if xen_log.PART_OF_ONE.search(line):
            return XEN_LOG
        if window_csv.MAY_BE_HEADER.search(line):
            position = file.tell()
            file.seek(0)
            if Sheet(file, path, window_csv.is_header).names:
                return CSV
            file.seek(position)
    return None


def kind_of(path: Path) -> str | None:
    with open_text(path, MAX_FILE_MIB) as file:
        return _kind(file, path)


def names_its_configs(path: Path) -> bool:
    with open_text(path, MAX_FILE_MIB) as file:
        return kind_of(path) == CSV and window_csv.has_configs(
            Sheet(file, path, window_csv.is_header).names
        )


def read_file(path: Path, config: Config, findings: Findings) -> list[tuple[Config, Trace]]:
    """Its runs are at `config`, unless it has columns that say otherwise."""
    with open_text(path, MAX_FILE_MIB) as file:
        kind = _kind(file, path)
        file.seek(0)
        if kind == CSV:
            rows = Sheet(file, path, window_csv.is_header)
            return list(window_csv.read_runs(rows, config, findings))
        if kind:
            reader = perf_stat if kind == PERF else xen_log
            return [(config, run) for run in reader.read_runs(file, path, findings)]
        start = file.readline(60).strip()
    if "first,last,rate" in start:
        raise DnaError(f"{path} holds phases and no windows: use dna import")
    if path.name == "profile.json":
        raise DnaError(f"{path} only describes a profile: give its folder")
    raise DnaError(
        f"{path}, line 1: expected UTF-8 text with a header such as ns,instructions,references,"
        "misses, the output of perf stat -I MS -x ';' or a Xen log, but "
        + (f"it starts with {start!r}" if path.stat().st_size else "the file is empty")
    )
