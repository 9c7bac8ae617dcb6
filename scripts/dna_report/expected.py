# SPDX-License-Identifier: GPL-2.0-only
"""What a job's table predicts for it, given the shares that it had."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dna_experiments.outcome import Outcome
from dna_report.statistics import Floats
from dna_tables.table import Table


class Stretches(NamedTuple):
    """The times for which a job had its core, from each logged decision to the next."""

    start_ns: NDArray[np.int64]
    length_ns: NDArray[np.int64]
    ways: NDArray[np.int64]
    bandwidth: NDArray[np.int64]
    done: Floats
    """The fraction of its instructions that it had retired as each began, and then 1."""


def stretches_of(outcome: Outcome, job: Mapping[str, int]) -> Stretches | None:
    """None if no logged decision saw the job."""
    if not outcome.decisions:
        return None
    log = {
        key: all_[outcome.decisions["core"] == job["core"]]
        for key, all_ in outcome.decisions.items()
    }
    own = (log["task"] == job["task"]) & (log["job"] == job["job"])
    edges = np.append(log["time_ns"], job["finish_ns"]).clip(job["release_ns"], job["finish_ns"])
    own &= np.diff(edges) > 0
    if not own.any():
        return None
    starts, ends = edges[:-1][own], edges[1:][own]
    # Xen reads a job's progress up to a tick before it decides. Interpolate over the time for
    # which the job had the core, since it makes no progress in between.
    held = np.append(0, np.cumsum(ends - starts))
    seen = np.interp(
        log.get("seen_ns", log["time_ns"])[own],
        np.column_stack([starts, ends]).ravel(),
        np.repeat(held, 2)[1:-1],
    )
    retired = log["instructions"][own] / max(1, job["instructions"])
    done = np.interp(held, np.append(seen, held[-1]), np.append(retired, 1)).clip(0, 1)
    done[0] = 0
    return Stretches(starts, ends - starts, log["ways"][own], log["bandwidth"][own], done)


class Cost(NamedTuple):
    execution_ns: float
    misses: float
    """NaN if the table does not know them."""
    instructions: float


def _between(table: Table, ways: int, bandwidth: int, start: float, end: float) -> Floats:
    """The Cost of the part of a job between two fractions. Zero of a resource means no limit."""
    most = table.grid
    cell = table.cells[min(ways or most[0], most[0]), min(bandwidth or most[1], most[1])]
    last, rate = np.array(cell.phases, dtype=float).T
    counts = np.diff(np.append(0, last).clip(start * last[-1], end * last[-1]))
    misses = counts @ [use.misses for use in cell.memory] / 1e6 if cell.memory else math.nan
    return np.array([counts @ (1e9 / rate), misses, counts.sum()])


def at_share(table: Table, ways: float, bandwidth: float) -> Cost:
    """A share that lies between configurations is interpolated from the four around it."""

    def around(value: float) -> list[tuple[int, float]]:
        return [(int(value), 1 - value % 1), (int(value) + 1, value % 1)]

    corners = [
        _between(table, w, b, 0, 1) * w_weight * b_weight
        for w, w_weight in around(ways and max(1, ways))
        for b, b_weight in around(bandwidth and max(1, bandwidth))
    ]
    return Cost(*np.sum(corners, axis=0).tolist())


def over_stretches(table: Table, stretches: Stretches) -> Cost:
    """Each stretch's instructions are charged at the share that the job then had."""
    _, _, ways, bandwidth, done = stretches
    each = zip(ways.tolist(), bandwidth.tolist(), done[:-1], done[1:], strict=True)
    return Cost(*np.sum([_between(table, *one) for one in each], axis=0).tolist())
