# SPDX-License-Identifier: GPL-2.0-only
"""From the rows of `perf stat -I` to runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from dna_common.errors import DnaError
from dna_common.findings import Findings
from dna_profiler import perf_rows
from dna_profiler.perf_rows import Event, Row
from dna_profiler.windows import COLUMNS, INSTRUCTIONS, NS, Trace, Windows, trace

MOSTLY_RUNNING = 0.8


class _Run:
    def __init__(self, path: Path, where: str, findings: Findings) -> None:
        self.path, self.where, self.findings = path, where, findings
        self.ends: list[int] = []
        self.first_lines: list[int] = []
        self.rows: dict[Event, dict[int, list[Row]]] = defaultdict(lambda: defaultdict(list))

    def add(self, row: Row, number: int) -> None:
        if not self.ends or row.end_ns > self.ends[-1]:
            self.ends.append(row.end_ns)
            self.first_lines.append(number)
        if row.event:
            others = self.rows[row.event][len(self.ends) - 1]
            if any(
                (other.place, other.core_kind) == (row.place, row.core_kind) for other in others
            ):
                raise DnaError(
                    f"{self.path}, line {number}: {row.event.name} comes twice in one interval"
                )
            others.append(row)

    def _counted(self, event: Event) -> Iterator[tuple[int, Row]]:
        for interval, rows in self.rows[event].items():
            yield from ((interval, row) for row in rows if row.value.isdigit())

    def _choose(self, counter: str) -> list[Event]:
        """The best event that was counted, or its user and kernel halves."""
        events = [e for e in self.rows if e.counter == counter and any(self._counted(e))]
        events.sort(key=lambda event: (event.rank, bool(event.rings), event.name))
        chosen = [
            e for e in events if (e.name, not e.rings) == (events[0].name, not events[0].rings)
        ]
        if unused := [f"{e.name}:{e.rings}".rstrip(":") for e in events if e not in chosen]:
            what = f"{chosen[0].name} was used for {counter}, and not {', '.join(unused)}"
            self.findings.add(what, self.where)
        return chosen

    def _counts(self, events: list[Event]) -> Windows:
        counts = np.full(len(self.ends), np.nan)
        rows = [pair for event in events for pair in self._counted(event)]
        # perf scales up the count of each kind of core as if the program had never left it.
        moved = len({row.core_kind for _, row in rows}) > 1
        for interval, row in rows:
            value = int(row.value) * (row.running_share if moved else 1)
            counts[interval] = np.nan_to_num(counts[interval]) + round(value)
        if moved:
            self.findings.add("the program ran on both kinds of core of a hybrid CPU", self.where)
        elif any(row.running_share < 1 for _, row in rows):
            what = f"{events[0].name} shared its counter, so its counts are estimates"
            self.findings.add(what, self.where)
        if len({row.place for _, row in rows}) > 1:
            self.findings.add("counts of several CPUs or threads were added up", self.where)
        return counts

    def _instruction_rows(self) -> list[list[Row]]:
        """Of each interval. Only the last may have none, from being cut short."""
        own = [rows for event, rows in self.rows.items() if event.counter == "instructions"]
        found = [[row for rows in own for row in rows.get(n, [])] for n in range(len(self.ends))]
        values = {row.value for rows in found for row in rows}
        if values == {"<not supported>"}:
            raise DnaError(
                f"{self.path}, line {self.first_lines[0]}: instructions is <not supported>. "
                "That machine has no hardware counters, as in many virtual machines"
            )
        if not any(value.isdigit() for value in values):
            raise DnaError(f"{self.where} has no count of instructions: give perf -e instructions")
        if [] in found[:-1]:
            line = self.first_lines[found.index([])]
            raise DnaError(f"{self.path}, line {line}: this interval has no row for instructions")
        return found

    def _without_gaps(self, windows: Windows, rows: list[list[Row]]) -> Windows:
        """`<not counted>` claims 100% if the program slept, and 0% if it had no counter."""
        unknown = np.isnan(windows[:, INSTRUCTIONS])
        unseen = unknown & [any(row.running_share < 1 for row in own) for own in rows]
        rates = windows[~unknown, INSTRUCTIONS] / np.maximum(windows[~unknown, NS], 1)
        rates = np.interp(np.flatnonzero(unseen), np.flatnonzero(~unknown), rates)
        windows[unseen, INSTRUCTIONS] = np.rint(rates * windows[unseen, NS])
        # Xen's clock for a job stops while it sleeps, so a table's must too.
        asleep = unknown & ~unseen
        for what, which in {
            "intervals that multiplexing left out were given their neighbours' rate": unseen,
            "intervals in which instructions were <not counted> were dropped": asleep,
        }.items():
            if which.any():
                ms = windows[which, NS].sum() / 1e6
                self.findings.add(what, f"{self.where}: {which.sum()}, of {ms:.1f} ms")
        return windows[~asleep]

    def finish(self) -> Trace:
        rows = self._instruction_rows()
        windows = np.full((len(self.ends), len(COLUMNS)), np.nan)
        windows[:, NS] = np.diff(self.ends, prepend=0)
        for counter in perf_rows.EVENTS:
            if events := self._choose(counter):
                windows[:, COLUMNS.index(counter)] = self._counts(events)
            else:
                self.findings.add(f"perf did not count the cache's {counter}", self.where)
        windows = self._without_gaps(windows, rows)

        running = sum(
            max((row.running_ns / (row.running_share or 1) for row in own), default=0)
            for own in rows
        )
        if running < MOSTLY_RUNNING * (elapsed := windows[:, NS].sum()):
            self.findings.add(
                "the program was often asleep or preempted, and that time counts in its rates",
                f"{self.where}: it ran for {running / 1e6:.1f} ms of {elapsed / 1e6:.1f}",
            )
        return trace(self.where, windows)


def read_runs(lines: Iterable[str], path: Path, findings: Findings) -> Iterator[Trace]:
    run, others = _Run(path, str(path), findings), 0
    for number, line in enumerate(lines, 1):
        if row := perf_rows.parse(line):
            if run.ends and row.end_ns < run.ends[-1]:
                yield run.finish()
                run = _Run(path, f"{path} (the run from line {number})", findings)
            run.add(row, number)
        elif not perf_rows.TIME.search(line):
            others += bool(line.strip()) and not line.startswith("#")
        elif not line.endswith("\n"):
            findings.add("a last line that was cut short was dropped", f"{path}, line {number}")
        elif perf_rows.is_damaged(line):
            raise DnaError(f"{path}, line {number}: this row is damaged: {line.strip()!r:.100}")
    if others:
        findings.add("lines that are not perf's counts were skipped", f"{path}: {others}")
    yield run.finish()
