# SPDX-License-Identifier: GPL-2.0-only
"""The output of `perf stat -I MS -x SEPARATOR`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from dna_common.errors import DnaError
from dna_common.findings import Findings
from dna_profiler.windows import COLUMNS, INSTRUCTIONS, NS, Trace, trace

TIME = re.compile(r"\s*(\d{1,6}\.\d{6,9})([,;\t|:])", re.ASCII)
# For each counter, the names of its events from the best to the least good.
EVENTS = {
    "instructions": (r"instructions|inst_retired\.any(_p)?|r0*c0",),
    "references": (
        r"cache-references|longest_lat_cache\.reference|r0*4f2e|event=0x2e,umask=0x4f",
        "llc-loads",
    ),
    "misses": (
        r"cache-misses|longest_lat_cache\.miss|r0*412e|event=0x2e,umask=0x41",
        "llc-load-misses",
    ),
}


@cache
def _row_pattern(separator: str) -> re.Pattern[str]:
    """Columns cannot be counted: raw events and some locales put unquoted commas in them."""
    s = re.escape(separator)
    return re.compile(
        rf"""(?: (?P<place> [SN]\d+(?:-\w+)* {s} \d+ | CPU\d+ | [^{s}]*-\d+ ) {s} )?
        (?P<value> \d{{1,15}} | <not\ counted> | <not\ supported> ) (?:[.,]\d+)? {s}
        [a-z%]* {s} (?P<event> [a-z].*? ) {s} (?: \d+[.,]\d+% {s} )?
        \d+ {s} (?P<running> \d+ ) (?:[.,]\d+)? (?: {s} | \s*$ )""",
        re.VERBOSE | re.ASCII | re.IGNORECASE,
    )


def _plain(line: str) -> str:
    """Without the quotes and padding that a spreadsheet adds."""
    return re.sub(r'"| +(?=[,;|])|(?<=[,;|]) +', "", line)


def is_row(line: str) -> bool:
    time = TIME.match(line := _plain(line))
    return bool(time and _row_pattern(time[2]).match(line, time.end()))


@cache
def _meaning(event: str) -> tuple[str, int] | None:
    bare = re.sub(r"^\w+/(.*)/\w*$|:\w*$", r"\1", event)
    for counter, choices in EVENTS.items():
        for rank, names in enumerate(choices):
            if re.fullmatch(rf"({names})(,\w+=.*)?|.*,name=({names})", bare):
                return counter, rank
    return None


@dataclass
class _Run:
    where: str
    ends: list[int] = field(default_factory=list)
    counts: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    """Of each event, in those intervals in which it was counted."""
    unsupported: dict[str, int] = field(default_factory=dict)
    multiplexed: set[str] = field(default_factory=set)
    places: set[str] = field(default_factory=set)
    rows_at_end: set[tuple[str, str]] = field(default_factory=set)
    first_lines: list[int] = field(default_factory=list)
    listed: set[int] = field(default_factory=set)
    """The intervals that have a row for instructions, with or without a count."""

    def add(self, end: int, row: re.Match[str], path: Path, number: int) -> None:
        if not self.ends or end > self.ends[-1]:
            self.ends.append(end)
            self.first_lines.append(number)
            self.rows_at_end.clear()
        event, value, place = row["event"].lower(), row["value"].lower(), row["place"] or ""
        counts, interval = self.counts[event], len(self.ends) - 1
        if (event, place) in self.rows_at_end and _meaning(event):
            raise DnaError(f"{path}, line {number}: {event} comes twice in one interval")
        self.rows_at_end.add((event, place))
        if (_meaning(event) or [""])[0] == "instructions":
            self.listed.add(interval)

        if value == "<not supported>":
            self.unsupported.setdefault(event, number)
        elif value != "<not counted>":
            counts[interval] = counts.get(interval, 0) + int(value)
            self.places.add(place)
            if int(row["running"]) < 100:
                self.multiplexed.add(event)

    def _best_event(self, counter: str, findings: Findings) -> str | None:
        """A hybrid CPU has an event for each kind of core, and the program ran on one."""
        ranked = [
            (not self.counts[event], meaning[1], -sum(self.counts[event].values()), event)
            for event in self.counts
            if (meaning := _meaning(event)) and meaning[0] == counter
        ]
        best, *others = [choice[-1] for choice in sorted(ranked)] or [""]
        if others := [event for event in others if self.counts[event]]:
            findings.add(f"{best} was used for {counter}, and not {', '.join(others)}", self.where)
        if best in self.multiplexed:
            findings.add(f"{best} shared its counter, so its counts are estimates", self.where)
        if best and self.counts[best]:
            return best
        if counter != "instructions":
            findings.add(f"perf did not count the cache's {counter}", self.where)
            return None
        if best in self.unsupported:
            raise DnaError(
                f"{self.where}, line {self.unsupported[best]}: {best} is <not supported>. "
                "That machine has no hardware counters, as in many virtual machines"
            )
        raise DnaError(f"{self.where} has no count of instructions: give perf -e instructions")

    def finish(self, findings: Findings) -> Trace:
        windows = np.full((len(self.ends), len(COLUMNS)), np.nan)
        windows[:, NS] = np.diff(self.ends, prepend=0)
        for counter in EVENTS:
            if event := self._best_event(counter, findings):
                counts = self.counts[event]
                windows[list(counts), COLUMNS.index(counter)] = list(counts.values())
        # The last may have been cut short.
        if lacking := set(range(len(self.ends) - 1)) - self.listed:
            line = self.first_lines[min(lacking)]
            raise DnaError(f"{self.where}, line {line}: this interval has no row for instructions")
        if len(self.places) > 1:
            findings.add("counts of several CPUs or threads were added up", self.where)

        # Xen's clock for a job stops while it sleeps, so a table's must too.
        if (asleep := np.isnan(windows[:, INSTRUCTIONS])).any():
            findings.add(
                "intervals in which instructions were <not counted> were dropped",
                f"{self.where}: {asleep.sum()}, of {windows[asleep, NS].sum() / 1e6:.1f} ms",
            )
        return trace(self.where, windows[~asleep])


def read_runs(lines: Iterable[str], path: Path, findings: Findings) -> Iterator[Trace]:
    run, others = _Run(str(path)), 0
    for number, line in enumerate(map(_plain, lines), 1):
        time = TIME.match(line)
        if row := time and _row_pattern(time[2]).match(line, time.end()):
            end = round(float(time[1]) * 1e9)
            if run.ends and end < run.ends[-1]:
                yield run.finish(findings)
                run = _Run(f"{path} (the run from line {number})")
            run.add(end, row, path, number)
        elif not time:
            others += bool(line.strip()) and not line.startswith("#")
        elif not line.endswith("\n"):
            findings.add("a last line that was cut short was dropped", f"{path}, line {number}")
        elif time[2] * 3 not in line:  # A row with only a metric leaves the count's columns empty.
            raise DnaError(f"{path}, line {number}: this row is damaged: {line.strip()!r:.100}")
    if others:
        findings.add("lines that are not perf's counts were skipped", f"{path}: {others}")
    yield run.finish(findings)
