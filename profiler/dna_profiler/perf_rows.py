# SPDX-License-Identifier: GPL-2.0-only
"""One line of `perf stat -I MS -x SEPARATOR`."""

import re
from functools import cache
from typing import NamedTuple

TIME = re.compile(r"(?<![\d.])(\d{1,6}\.\d{6,9})([,;\t|:])", re.ASCII)
# For each counter, the names of its events from the best to the least good.
EVENTS = {
    "instructions": (r"instructions|inst_retired\.any(_p)?|r0*c0|event=0xc0(,umask=0x0+)?",),
    "references": (
        r"cache-references|longest_lat_cache\.reference|r0*4f2e|event=0x2e,umask=0x4f",
        "llc-loads",
    ),
    "misses": (
        r"cache-misses|longest_lat_cache\.miss|r0*412e|event=0x2e,umask=0x41",
        "llc-load-misses",
    ),
}


class Event(NamedTuple):
    counter: str
    rank: int
    name: str
    rings: str
    """u or k, or empty for both."""


class Row(NamedTuple):
    end_ns: int
    event: Event | None
    """None if it is not one of ours."""
    place: str
    core_kind: str
    """On a hybrid CPU."""
    value: str
    running_ns: int
    running_share: float


@cache
def _pattern(separator: str) -> re.Pattern[str]:
    """Columns cannot be counted: raw events and some locales put unquoted commas in them."""
    s = re.escape(separator)
    return re.compile(
        rf"""(?: (?P<place> [SN]\d+(?:-\w+)* {s} \d+ | CPU\d+ | [^{s}]*-\d+ ) {s} )?
        (?P<value> \d{{1,15}} | <not\ counted> | <not\ supported> ) (?:[.,]\d+)? {s}
        [a-z%/]* {s} (?P<event> [a-z].*? ) {s} (?: \d+[.,]\d+% {s} )?
        (?P<running> \d{{1,15}} ) {s} (?P<percent> \d{{1,3}} (?:[.,]\d+)? ) (?: {s} | \s*$ )""",
        re.VERBOSE | re.ASCII | re.IGNORECASE,
    )


@cache
def _event(text: str) -> tuple[Event | None, str, str]:
    """From such as `cpu_core/instructions:u/,cgroup`: the event, its PMU and what follows it."""
    parts = re.fullmatch(r"(\w+)/(.*?)(?::(\w+))?/(\w*)(.*)|([\w.-]+)(?::(\w+))?(.*)", text)
    if not parts:
        return None, "", ""
    name, rest = parts[2] or parts[6] or "", parts[5] or parts[8] or ""
    rings = set(parts[3] or parts[4] or parts[7] or "") & set("uk")
    kind = re.search(r"cpu_(core|atom)", text)
    for counter, choices in EVENTS.items():
        for rank, names in enumerate(choices):
            if re.fullmatch(rf"({names})(,name=.*)?|.*,name=({names})", name):
                event = Event(counter, rank, name, rings.pop() if len(rings) == 1 else "")
                return event, kind[1] if kind else "", "" if kind else rest
    return None, "", ""


def parse(line: str) -> Row | None:
    """A spreadsheet may have added quotes and padding, and the program its own words in front."""
    line = re.sub(r'"| +(?=[,;|])|(?<=[,;|]) +', "", line)
    for time in TIME.finditer(line):
        if row := _pattern(time[2]).match(line, time.end()):
            event, core_kind, group = _event(row["event"].lower())
            place, share = (row["place"] or "") + group, float(row["percent"].replace(",", "."))
            end, value = round(float(time[1]) * 1e9), row["value"].lower()
            return Row(end, event, place, core_kind, value, int(row["running"]), share / 100)
    return None


def is_damaged(line: str) -> bool:
    """Of a line that does not parse. A row with only a metric leaves the other columns empty."""
    time = TIME.match(line.lstrip(' "'))
    return bool(time and line.count(time[2]) >= 3 and time[2] * 3 not in line)
