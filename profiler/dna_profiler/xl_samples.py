# SPDX-License-Identifier: GPL-2.0-only
"""Xen's samples of running jobs, as `xl dna-samples` prints them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from dna_core.documents import parse_json
from dna_core.errors import DnaError
from dna_core.findings import Findings
from dna_profiler.windows import MISSES, NS, TRAFFIC, Floats, Trace, Windows, trace

START = re.compile(
    r'\s*(\[\s*\{\s*")?cpu\b.*\btime_ns\b.*\bexecution_ns\b'
    r"|\s*cpu\s+domid\s+vcpu\s+job\s+time\s+execution\b"
)
# The text table's times are exact, since they are milliseconds to six places.
TIME = re.compile(r"(-?\d+)\.(\d{6})ms")
TOTALS = ("execution_ns", "instructions", "references", "misses", "traffic", "time_ns")
FIELDS = ("domid", "vcpu", "job", "status", *TOTALS)
# A shorter gap in a job's execution is Xen passing through its scheduler.
MIN_BLOCKED_NS = 20_000


class Measured(NamedTuple):
    windows: Windows
    blocked_ns: Windows
    """For each window, how long the job was blocked."""
    job: Floats | None = None
    """If there are several jobs, the number of each window's job."""


def joined(jobs: Sequence[Measured]) -> Measured:
    return Measured(
        np.concatenate([job.windows for job in jobs]),
        np.concatenate([job.blocked_ns for job in jobs]),
        np.repeat(np.arange(len(jobs), dtype=float), [len(job.windows) for job in jobs]),
    )


def real_write_backs(core: Mapping[str, int]) -> float:
    """The share of the write-backs charged to a core that its bandwidth monitor also saw."""
    charged = core["traffic"] - core["misses"]
    return float(np.clip((core["monitored"] - core["misses"]) / max(charged, 1), 0, 1))


def measured(samples: Sequence[Mapping[str, int]], start_ns: int, real: float = 1) -> Measured:
    """Turn the running totals of one job, which had its core to itself, into windows.

    `real` is the share of its charged write-backs that crossed the bus.
    """
    totals = np.array([[0, 0, 0, 0, 0, start_ns], *([s[key] for key in TOTALS] for s in samples)])
    # A sample with no execution since the one before adds its time to that window.
    steps = np.diff(totals[np.append(np.diff(totals[:, NS]) != 0, True)], axis=0).astype(float)
    gaps = steps[:, -1] - steps[:, NS]
    lines = np.rint(steps[:, MISSES] + real * (steps[:, TRAFFIC] - steps[:, MISSES]))
    return Measured(
        np.column_stack([steps[:, :-1], lines]), np.where(gaps < MIN_BLOCKED_NS, 0, gaps)
    )


def blocked_in(job: Mapping[str, int]) -> int:
    """How long a job with its own core was blocked. 1% is allowed for Xen's short gaps."""
    gap = job["finish_ns"] - job["start_ns"] - job["execution_ns"]
    return gap if gap >= MIN_BLOCKED_NS + job["execution_ns"] // 100 else 0


def _from_text(row: dict[str, str]) -> dict[str, str]:
    """Give a row JSON's names and units. Those of version 0.1.0 already have them."""
    for name in ("time", "execution"):
        if time := TIME.fullmatch(row.get(name, "")):
            row[f"{name}_ns"] = time[1] + time[2]
    if "cache_misses" in row:
        row["misses"] = row["cache_misses"]
    return row


def _records(file: TextIO, path: Path) -> list[dict[str, int]]:
    text = file.read().strip()
    names, *rows = map(str.split, text.splitlines())
    try:
        if text.startswith("["):
            records = parse_json(text, path)
        else:
            records = [_from_text(dict(zip(names, row, strict=True))) for row in rows if row]
        # Version 0.1.0 printed no traffic, since it charged only misses.
        records = [{"traffic": record["misses"], **record} for record in records]
        return [{key: int(np.int64(record[key])) for key in FIELDS} for record in records]
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise DnaError(f"{path}: every sample needs a number for {', '.join(FIELDS)}") from error


def read_runs(file: TextIO, path: Path, findings: Findings) -> Iterator[Trace]:
    """Each job is a run."""
    records, jobs = _records(file, path), defaultdict(list)
    if len({(record["domid"], record["vcpu"]) for record in records}) != 1:
        raise DnaError(f"{path} must hold the samples of one task, which had a core to itself")
    for record in records:
        jobs[record["job"]].append(record)
    for number, samples in jobs.items():
        where, first = f"{path} (job {number})", samples[0]
        if status := samples[-1]["status"]:
            raise DnaError(f"{where} failed with exit status {status}, so it is no measurement")
        windows, blocked_ns, _ = measured(samples, first["time_ns"] - first["execution_ns"])
        yield trace(where, windows[:, :TRAFFIC], blocked_ns.sum(), windows[:, TRAFFIC:])
    findings.add("samples do not show any time that a job was blocked before its first", str(path))
