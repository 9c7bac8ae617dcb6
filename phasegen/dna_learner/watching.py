# SPDX-License-Identifier: GPL-2.0-only
"""From Xen's samples of all the tasks to whole jobs, with the ways that each window could use.

A job's mask is a poor guide to that. New ways are of no use until it has filled them, and it loses
lines whenever another task fills the ways that they are in. So this follows each task's lines.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dna_profiler.windows import LINE_BYTES, Floats
from dna_targets.xen import Record

VcpuId = tuple[int, int]
"""A domain's number and a vCPU's."""
NS, INSTRUCTIONS, REFERENCES, MISSES, TRAFFIC = range(5)
MAX_WINDOWS = 100_000
"""A job that never ends must not use up our memory."""


class Job(NamedTuple):
    vcpu: VcpuId
    windows: Floats
    """A row for each, with the columns above. Its time leaves out throttling."""
    ways: np.ndarray
    """For each window, the ways that it could use."""

    def total(self, column: int) -> float:
        return float(self.windows[:, column].sum())


@dataclass
class _Head:
    """The job that a task has under way."""

    number: int
    is_whole: bool
    totals: Floats = field(default_factory=lambda: np.zeros(5))
    rows: list[tuple[Floats, int]] = field(default_factory=list)


def _totals(sample: Record) -> Floats:
    counts = (sample[key] for key in ("instructions", "references", "misses", "traffic"))
    return np.array([sample["execution_ns"] - sample["throttled_ns"], *counts], dtype=np.float64)


class Watcher:
    def __init__(self, ways: int, way_kib: int, interval_ns: int) -> None:
        self._bits, self._way_lines = 1 << np.arange(ways), way_kib * 1024 / LINE_BYTES
        self._interval_ns = interval_ns
        self._heads: dict[VcpuId, _Head] = {}
        self._lines: dict[VcpuId, Floats] = {}
        """The part of each way that holds the task's lines."""

    def _mask(self, sample: Record) -> Floats:
        return np.asarray(int(sample["mask"], 16) & self._bits > 0, dtype=np.float64)

    def _fill(self, vcpu: VcpuId, mask: Floats, misses: float) -> float:
        """Its misses replace other tasks' lines in its mask. Returns its mean ways' worth."""
        own = self._lines[vcpu]
        before, room = own.sum(), (1 - own) * mask
        taken = min(misses / self._way_lines / max(room.sum(), 1e-9), 1)
        for other in self._lines.keys() - {vcpu}:
            self._lines[other] *= 1 - taken * mask
        own += taken * room
        return float(before + own.sum()) / 2

    def _add(self, vcpu: VcpuId, head: _Head, sample: Record, is_warm: bool) -> None:
        totals, mask = _totals(sample), self._mask(sample)
        window, fetched = totals - head.totals, (totals + head.totals)[MISSES] / 2 / self._way_lines
        # A warm task may have filled its ways before we began to watch.
        self._lines.setdefault(vcpu, mask * is_warm)
        held = self._fill(vcpu, mask, window[MISSES])
        # A job that still has every line that it fetched would run no faster in a profile.
        ways = mask.sum() if held > fetched - 0.5 and not is_warm else max(round(held), 1)
        head.totals, head.is_whole = totals, head.is_whole and len(head.rows) < MAX_WINDOWS
        if head.is_whole and window[INSTRUCTIONS] > 0:
            head.rows.append((window, int(ways)))

    def jobs(self, samples: Iterable[Record], warm: Collection[VcpuId]) -> Iterator[Job]:
        """The jobs that these samples complete, but for any that failed or were seen in part.

        The `warm` tasks keep their lines from one job to the next.
        """
        for sample in samples:
            vcpu = sample["domid"], sample["vcpu"]
            head = self._heads.get(vcpu)
            if not head or head.number != sample["job"]:
                is_whole = sample["execution_ns"] < 2 * self._interval_ns
                head = self._heads[vcpu] = _Head(sample["job"], is_whole)
            self._add(vcpu, head, sample, vcpu in warm)
            if not sample["last"]:
                continue
            del self._heads[vcpu]
            if vcpu in warm:
                # It has fetched whatever it has a use for, even if that fills few of its ways.
                self._lines[vcpu] = np.maximum(self._lines[vcpu], self._mask(sample))
            else:
                del self._lines[vcpu]
            if head.is_whole and head.rows and not sample["status"]:
                yield Job(vcpu, *map(np.array, zip(*head.rows, strict=True)))

    def interrupt(self) -> None:
        """Some samples were lost, so no job under way can be used."""
        self._heads.clear()
