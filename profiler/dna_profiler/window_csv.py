# SPDX-License-Identifier: GPL-2.0-only
"""CSV with a row for each window: one run, or a whole sweep."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dna_core.errors import DnaError
from dna_core.findings import Findings
from dna_profiler import csv_reader
from dna_profiler.totals import with_lengths
from dna_profiler.windows import COLUMNS, Trace, Windows, trace
from dna_tables.config import Config, check_config, config_text

NS_IN = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "sec": 10**9, "seconds": 10**9}
SPELLINGS = {
    "ns": rf"(?:time_|duration_|interval_|elapsed_|time_?stamp_)?({'|'.join(NS_IN)})",
    "instructions": "(?:retired_)?instructions(?:_retired|_u)?|inst_retired(?:_any)?|insns?|instr",
    "references": "(?:cache_|l3_|llc_)?(?:references|requests|req)",
    "misses": "(?:cache_|l3_|llc_)?miss(?:es)?",
    "window": "window|idx",
    "ways": "(?:cache_|l3_|llc_)?ways",
    "bandwidth": "(?:bandwidth|bw)(?:_partitions)?",
    "run": "(?:run|trial|rep|repeat|repetition|iteration)(?:_id|_number)?",
    "blocked": "blocked_ns",
    "traffic": "traffic",
    "lines": "bus_lines",
}
MAY_BE_HEADER = re.compile("ins[nt]", re.IGNORECASE)
KEYS = ("ways", "bandwidth", "run")
MAX_RUNS = 10**6


class Key(NamedTuple):
    ways: int
    bandwidth: int
    run: float


def _columns(names: list[str]) -> dict[str, list[str]]:
    found = {ours: [n for n in names if re.fullmatch(how, n)] for ours, how in SPELLINGS.items()}
    return {ours: theirs for ours, theirs in found.items() if theirs}


def is_header(names: list[str]) -> bool:
    """A header names an instructions column. So does a row from perf, but that also has numbers."""
    has_numbers = any(name.replace("_", "").isdigit() for name in names)
    return len(names) > 1 and "instructions" in _columns(names) and not has_numbers


def has_times(names: list[str]) -> bool:
    return "ns" in _columns(names)


def config_columns(names: list[str]) -> set[str]:
    return _columns(names).keys() & {"ways", "bandwidth"}


def _choose_columns(rows: csv_reader.CsvReader) -> dict[str, str]:
    found = _columns(rows.names)
    for ours, theirs in found.items():
        if len(theirs) > 1:
            raise DnaError(f"{rows.path}: columns {' and '.join(theirs)} both give the {ours}")
    if "ns" not in found and (jobs := [name for name in rows.names if name.startswith("job_")]):
        raise DnaError(
            f"{rows.path} has a row for each whole job, as its column {jobs[0]:.40} shows, and no "
            "column of window lengths. Phases need counts from within a job, as from perf stat -I"
        )
    if "ns" not in found:
        raise DnaError(
            f"{rows.path} has no column for each window's length. Name it by its unit: "
            f"{', '.join(NS_IN)}"
        )
    return {ours: theirs[0] for ours, theirs in found.items()}


def _blocks(
    rows: csv_reader.CsvReader, columns: dict[str, str], default: Config
) -> Iterator[Windows]:
    """Blocks of rows, with every column of SPELLINGS in that order and then the line's number."""
    labels: dict[str, float] = {}

    def run_label(text: str) -> float:
        if not text:
            raise ValueError("and every row must name its run")
        try:
            return csv_reader.decimal(text)
        except ValueError:
            return labels.setdefault(text.lower(), -1 - len(labels))

    scale = NS_IN[columns["ns"].rpartition("_")[2]]
    parsers = {
        "ns": csv_reader.count if scale < 10**6 else csv_reader.decimal,
        "instructions": csv_reader.count,
        "references": csv_reader.count_or_unknown,
        "misses": csv_reader.count_or_unknown,
        "blocked": csv_reader.count,
        "traffic": csv_reader.count_or_unknown,
        "lines": csv_reader.count_or_unknown,
        "run": run_label,
    }
    places = [list(SPELLINGS).index(ours) for ours in columns]
    for block in rows.blocks(
        {t: parsers.get(ours, csv_reader.whole) for ours, t in columns.items()}
    ):
        full = np.tile(
            [0, 0, np.nan, np.nan, 0, *default, 0, 0, np.nan, np.nan, 0], (len(block), 1)
        )
        full[:, [*places, -1]] = block
        full[:, 0] = np.rint(full[:, 0] * scale)
        yield full


def _gather(
    rows: csv_reader.CsvReader, columns: dict[str, str], default: Config
) -> dict[Key, list[Windows]]:
    parts: dict[Key, list[Windows]] = defaultdict(list)
    previous, first_lines = None, dict[Key, float]()
    for block in _blocks(rows, columns, default):
        if "run" in columns or "window" in columns:
            block[:] = block[np.lexsort(block[:, 5:8].T)]
        for part in np.split(block, 1 + np.flatnonzero(np.diff(block[:, 5:8], axis=0).any(axis=1))):
            ways, bandwidth, run, line = part[0, [5, 6, 7, -1]]
            key = Key(*check_config((int(ways), int(bandwidth)), rows.where(line)), run)
            if not columns.keys() & {"run", "window"}:
                start = line if key != previous else first_lines[key]
                headers = [n for n in rows.repeated_headers if start < n < part[-1, -1]]
                if headers or (key != previous and key in parts):
                    what = "the header" if headers else config_text(key[:2])
                    raise DnaError(
                        f"{rows.where([*headers, line][0])}: {what} comes again, for another run "
                        "or for more of the same one. Add a column named run"
                    )
                first_lines[key] = start
            parts[previous := key].append(part[:, [0, 1, 2, 3, 4, 8, 9, 10]])
        if len(parts) > MAX_RUNS:
            raise DnaError(f"{rows.path} has more than the limit of 10^6 runs")
    return parts


def _refuse_sum(where: str, instructions: Windows) -> None:
    for end, name in ((0, "first"), (-1, "last")):
        if np.count_nonzero(instructions) > 3 and 2 * instructions[end] == instructions.sum():
            raise DnaError(f"{where}: the {name} row is the sum of the others. Remove it")


def read_runs(
    rows: csv_reader.CsvReader, default: Config, findings: Findings, is_ours: bool
) -> Iterator[tuple[Config, Trace]]:
    """`default` stands in for the columns of the configuration that the file lacks.

    A file that `dna profile` wrote `is_ours`: it is known to have no running totals, and to be one
    run. If it has several jobs, each is read as a run.
    """
    columns = _choose_columns(rows)
    if has_jobs := is_ours and "job" in rows.names:
        columns["run"] = "job"
    if absent := [name for name in COLUMNS if name not in columns]:
        findings.add(f"there is no column of {' or '.join(absent)}", str(rows.path))
    if unused := [name for name in rows.names if name and name not in columns.values()]:
        findings.add(f"the columns {', '.join(unused)!r:.200} were ignored", str(rows.path))
    if "ways" in columns and "bandwidth" not in columns:
        findings.add(f"no column gives the bandwidth, taken as {default[1]}", str(rows.path))
    if not (parts := _gather(rows, columns, default)):
        raise DnaError(f"{rows.path} has a header and no windows")
    if not is_ours and not columns.keys() & {"run", "window"}:
        what = "there is no column named run, so each configuration in a file was read as one run"
        findings.add(what, str(rows.path))
    if rows.doubtful_end and rows.doubtful_end[0] in (columns["ns"], columns["instructions"]):
        what = "the last line has no line end and a short last number, which may be cut off"
        findings.add(what, rows.doubtful_end[1])

    for key in sorted(parts):
        windows = np.concatenate(parts.pop(key))
        where = str(rows.path)
        if has_jobs:
            where += f" (job {key.run:g})"
        elif columns.keys() & set(KEYS):
            where += f" ({config_text(key[:2])}, run {abs(key.run):g})"
        if "window" in columns:
            windows = windows[np.argsort(windows[:, 4], kind="stable")]
            if (repeats := windows[1:, 4][np.diff(windows[:, 4]) == 0]).size:
                raise DnaError(
                    f"{where}: window {repeats[0]:.0f} comes twice. If there are several runs, "
                    "tell them apart in a column named run"
                )
        windows, blocked_ns, bus = windows[:, :4], windows[:, 5].sum(), windows[:, 6:]
        if not is_ours:
            _refuse_sum(where, windows[:, 1])
            windows = with_lengths(where, windows, "stamp" in columns["ns"], findings)
        yield key[:2], trace(where, windows, blocked_ns, bus)
