# SPDX-License-Identifier: GPL-2.0-only
"""Python's side of sim.c: one task set under one policy."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dna_allocator import native, prototype
from dna_allocator._native import ffi, lib
from dna_core.errors import DnaError

JOB_COLUMNS = (
    *("start_ns", "finish_ns", "execution_ns", "instructions", "misses"),
    *("queued_ns", "preempted_ns", "blocked_ns", "throttled_ns", "xen_ns", "housekeeping_ns"),
    *("running_ns", "ways_ns", "bandwidth_ns", "preemptions"),
)
LOG_COLUMNS = (
    *("time_ns", "core", "task", "job", "instructions", "deadline_ns"),
    *("ways", "bandwidth", "mask"),
)
STEPS_PER_CALL = 100_000
LINE_BYTES = 64

Columns = dict[str, NDArray[np.int64]]


class Periodic(NamedTuple):
    table: native.LoadedTable
    core: int
    offset_ns: int
    period_ns: int
    deadline_ns: int
    variation: NDArray[np.float64]
    """For each job, from -1 for the fastest run to 1 for the table's worst."""
    way_kib: float = 0
    """With 0, new ways are useful at once."""
    unit_mbps: float = 70
    refill: float = 1
    """The factor on the time to fill ways."""
    actual: native.LoadedTable | None = None
    """How the program really runs, if not as its table says."""
    holds_core: bool = False
    """While one of its jobs is blocked, no other job may use the core."""
    xen: float = 0
    """The part of its time that Xen takes, beyond what its table includes."""
    housekeeping: float = 0
    """The same for other vCPUs' housekeeping."""
    lengths: NDArray[np.float64] | float = 1
    """For each job or for all, its length as a part of its table's."""


def jobs_between(offset_ns: int, end_ns: int, period_ns: int) -> int:
    return int(lib.dna_jobs_between(offset_ns, end_ns, period_ns))


def _check(tasks: Sequence[Periodic], limits: native.Limits, cores: int) -> None:
    native.check_limits(limits, cores)
    on_core = Counter(task.core for task in tasks)
    if len(tasks) > lib.SIM_MAX_TASKS or max(on_core.values()) > lib.DNA_MAX_CORE_TASKS:
        raise DnaError(
            f"the limit is {lib.SIM_MAX_TASKS} tasks, and {lib.DNA_MAX_CORE_TASKS} on one core"
        )
    for task in tasks:
        for table in (task.table, task.actual or task.table):
            table.require(limits.ways, limits.bandwidth)
        if not (0 <= task.core < cores and 1000 <= task.deadline_ns <= task.period_ns):
            raise DnaError("a task needs one of the cores, and a deadline from 1 us to its period")


def _pointer(kind: str, array: NDArray[Any]) -> Any:
    return ffi.cast(f"{kind} *", array.ctypes.data)


def simulate(
    policy: str,
    limits: native.Limits,
    cores: int,
    tasks: Sequence[Periodic],
    logged_ns: tuple[int, int] | None = None,
    settings: native.Settings | None = None,
    tick_ns: int = native.TICK_NS,
) -> tuple[Columns, Columns]:
    """Returns every job, task by task, and the decisions within `logged_ns`."""
    _check(tasks, limits, cores)
    counts = [len(task.variation) for task in tasks]
    records = np.zeros((sum(counts), lib.SIM_JOB_COLUMNS), dtype=np.int64)
    drawn = [np.array(np.broadcast_arrays(t.variation, t.lengths), dtype=np.float64) for t in tasks]
    owned = ffi.new("struct sim_task[]", len(tasks))
    for own, task, (variation, lengths), rows in zip(
        owned, tasks, drawn, np.split(records, np.cumsum(counts)[:-1]), strict=True
    ):
        own.table, own.core, own.holds_core = task.table.pointer, task.core, task.holds_core
        way_misses = task.way_kib * 1024 / LINE_BYTES if task.refill else 0
        unit_misses = task.unit_mbps / 1e3 / LINE_BYTES
        costs = (task.refill, task.xen, task.housekeeping)
        own.program = ((task.actual or task.table).pointer, way_misses, unit_misses, *costs)
        own.jobs = (task.offset_ns, task.period_ns, task.deadline_ns, len(variation), 0)
        own.variation, own.lengths = _pointer("double", variation), _pointer("double", lengths)
        own.records = _pointer("int64_t", rows)

    # Besides the ticks, a job causes a decision as it is released, as it wakes and as it ends.
    first, last = logged_ns or (0, -1)
    room = cores * ((last - first) // tick_ns + 2 + 3 * len(records)) if logged_ns else 0
    log = np.empty((room, lib.SIM_LOG_COLUMNS), dtype=np.int64)
    sim = ffi.new("struct sim *")
    sim.policy, sim.state.tick = native.find_policy(policy), tick_ns
    sim.state.limits, sim.state.nr_cores = astuple(limits), cores
    sim.tasks, sim.nr_tasks = owned, len(tasks)
    sim.log, sim.max_logged = _pointer("int64_t", log), room
    sim.log_from, sim.log_until = first, last

    native.set_parameters(policy, settings, ffi.addressof(sim, "state"))
    with prototype.deciding(policy, [task.table for task in tasks]) as sim.policy:
        lib.sim_start(sim, ffi.new("struct dna_plan_space *"))
        while lib.sim_run(sim, STEPS_PER_CALL):
            pass
    native.refuse_if_illegal(policy, sim.illegal, sim.state)

    number = np.concatenate([np.arange(count) for count in counts])
    core, offset, period, deadline = np.repeat([task[1:5] for task in tasks], counts, axis=0).T
    release = offset + number * period
    jobs = {
        "task": np.repeat(np.arange(len(tasks)), counts),
        "core": core,
        "job": number,
        "release_ns": release,
        "deadline_ns": release + deadline,
        **dict(zip(JOB_COLUMNS, records.T, strict=True)),
    }
    return jobs, dict(zip(LOG_COLUMNS, log[: sim.nr_logged].T.copy(), strict=True))
