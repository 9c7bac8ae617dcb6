# SPDX-License-Identifier: GPL-2.0-only
"""What a Python policy is given: copies of what a C policy finds in `struct dna_state`.

Nothing here points into a simulation, so a policy may keep these objects for as long as it likes.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dna_allocator import native
from dna_allocator._native import lib
from dna_core.errors import DnaError

_cursor_at = functools.lru_cache(4 * native.MAX_CORES)(native.Job)
"""A cursor is large, so jobs borrow the recent ones instead of each owning one."""


class Span(NamedTuple):
    instructions: int
    ns: int
    misses: int


@dataclass(frozen=True, slots=True)
class Job:
    """A job at one position in its table. Its methods call the allocator's own arithmetic."""

    _table: native.LoadedTable = field(repr=False)
    program: str
    done: int

    def rate(self, ways: int, bandwidth: int) -> int:
        """Its present rate with that share, in instructions a second."""
        return _cursor_at(self._table, self.done).rate(ways, bandwidth)

    def time_left(self, ways: int, bandwidth: int) -> int:
        """The nanoseconds that it would still take with that share."""
        return _cursor_at(self._table, self.done).time_left(ways, bandwidth)

    def theta(self, ways: int, bandwidth: int, more_ways: int, more_bandwidth: int) -> float:
        """Its mean gain in rate from up to so many more ways and bandwidth partitions."""
        return _cursor_at(self._table, self.done).theta(ways, bandwidth, more_ways, more_bandwidth)

    def span(self, ways: int, bandwidth: int, start: int, end: int) -> Span:
        """What it takes to get from instruction `start` of its table to `end`, with that share."""
        self._table.require(ways, bandwidth)
        if not 0 <= start <= end <= native.MAX_INSTRUCTIONS:
            raise DnaError(f"a span needs 0 <= start <= end <= 10^15, and not {start} to {end}")
        span = lib.dna_span_of(self._table.pointer, ways, bandwidth, start, end)
        return Span(span.instructions, span.ns, span.misses)


class Core(NamedTuple):
    job: Job | None
    """None if the core is idle. The other fields are then zero."""
    fresh: bool
    slack: int
    demand: int
    retired: int
    wait: int


class State(NamedTuple):
    """docs/python.md explains each field."""

    limits: native.Limits
    now: int
    tick: int
    cores: tuple[Core, ...]
    shares: tuple[native.Share, ...]
    masks: tuple[int, ...]
    memory: dict[Any, Any]


def copy_state(
    state: Any, shares: Any, tables: Mapping[Any, native.LoadedTable], memory: dict[Any, Any]
) -> State:
    """`state` and `shares` are the arguments of decide(). `tables` is keyed by C's pointers."""
    count, limits, cores = state.nr_cores, state.limits, []
    for core in state.cores[0:count]:
        table = tables[core.job.table] if core.job else None
        job = Job(table, table.name, core.done) if table else None
        cores.append(Core(job, core.fresh, core.slack, core.demand, core.retired, core.wait))
    return State(
        native.Limits(limits.ways, limits.bandwidth, limits.min_ways, limits.min_bandwidth),
        state.now,
        state.tick,
        tuple(cores),
        tuple(native.Share(share.ways, share.bandwidth) for share in shares[0:count]),
        tuple(state.layout.masks[0:count]),
        memory,
    )
