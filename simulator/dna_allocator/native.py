# SPDX-License-Identifier: GPL-2.0-only
"""Python's view of the allocator. All decisions are made by the C code that Xen runs."""

from collections.abc import Collection, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import astuple, dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

from dna_allocator._native import ffi, lib
from dna_core.errors import DnaError

MAX_WAYS: int = lib.DNA_MAX_WAYS
MAX_BANDWIDTH: int = lib.DNA_MAX_BANDWIDTH
MAX_CORES: int = lib.DNA_MAX_CORES
MAX_PHASES: int = lib.DNA_MAX_PHASES
MAX_FILE_SIZE: int = lib.DNA_MAX_FILE_SIZE
MAX_INSTRUCTIONS: int = lib.DNA_MAX_INSTRUCTIONS
MAX_RATE: int = lib.DNA_MAX_RATE
SOURCE_DIGEST = f"{lib.SOURCE_DIGEST:012x}"
ONE: int = lib.DNA_ONE
LENGTHS: int = lib.DNA_LENGTHS
NO_DEADLINE = 1 << 62
TICK_NS = 10**6

PROTOTYPES = ContextVar[Mapping[str, Any]]("prototypes", default=MappingProxyType({}))
"""The Python policies that can be named at present. Only prototype.py sets it."""


def _refuse(reason: Any) -> None:
    if reason:
        raise DnaError(ffi.string(reason).decode())


@dataclass(frozen=True)
class Limits:
    ways: int = 20
    bandwidth: int = 20
    min_ways: int = 3
    min_bandwidth: int = 1


class Share(NamedTuple):
    ways: int
    bandwidth: int


class Grant(NamedTuple):
    core: int
    way: bool
    urgent: bool


class Decision(NamedTuple):
    shares: list[Share]
    grants: list[Grant]


class LoadedTable:
    """A table file, checked and laid out exactly as Xen does it."""

    def __init__(self, data: bytes) -> None:
        size = ffi.new("size_t *")
        _refuse(lib.dna_table_measure(data, len(data), size))
        self.bytes: int = size[0]
        self._memory = ffi.new("uint64_t[]", self.bytes // 8 + 1)
        self.pointer = ffi.cast("struct dna_table *", self._memory)
        _refuse(lib.dna_table_build(data, self.pointer))
        self.name: str = ffi.string(self.pointer.name).decode()
        self.counted: int = self.pointer.counted
        self.knows_memory: bool = self.pointer.knows_memory
        self.is_warm: bool = self.pointer.is_warm
        self.is_learnt: bool = self.pointer.is_learnt
        self.lengths = tuple(each / ONE for each in self.pointer.lengths) * self.pointer.varies
        self.blocked_ns: tuple[int, int] = (
            self.pointer.blocked_mean_ns,
            self.pointer.blocked_worst_ns,
        )

    def require(self, ways: int, bandwidth: int) -> None:
        has = self.pointer
        if not (1 <= ways <= has.ways and 1 <= bandwidth <= has.bandwidth):
            raise DnaError(
                f"a table of {has.ways} ways x {has.bandwidth} bandwidth partitions "
                f"does not cover {ways} x {bandwidth}"
            )

    def work_left(self, limits: Limits, done: int) -> int:
        self.require(limits.ways, limits.bandwidth)
        wanted = ffi.new("struct dna_limits *", astuple(limits))
        return int(lib.dna_work_left(self.pointer, wanted, done))


class Job:
    """One job's position in its table, and the time that it has left."""

    def __init__(self, table: LoadedTable, done: int = 0, slack_ns: int = NO_DEADLINE) -> None:
        self.table, self.slack_ns = table, slack_ns
        self.pointer = ffi.new("struct dna_cursor *")
        lib.dna_cursor_init(self.pointer, table.pointer)
        self.seek(done)

    def seek(self, done: int) -> None:
        self.done = min(done, MAX_INSTRUCTIONS)
        lib.dna_cursor_seek(self.pointer, self.done)

    def _at(self, ways: int, bandwidth: int) -> int:
        self.table.require(ways, bandwidth)
        return int(ways * lib.DNA_COLUMNS + bandwidth)

    def rate(self, ways: int, bandwidth: int) -> int:
        return int(self.pointer.rate[self._at(ways, bandwidth)])

    def time_left(self, ways: int, bandwidth: int) -> int:
        return int(lib.dna_cursor_time_left(self.pointer, self._at(ways, bandwidth)))

    def demand(self, limits: Limits) -> int:
        """As if it were alone on its core. With no deadline it just fills that."""
        if self.slack_ns == NO_DEADLINE:
            return ONE
        due = [(self.slack_ns, self.time_left(limits.ways, limits.bandwidth), 0)]
        return int(lib.dna_demand(due, 1, 0))

    def theta(self, ways: int, bandwidth: int, dc: int, db: int) -> float:
        """The mean gain in rate from up to dc more ways and db more bandwidth."""
        at = self._at(ways, bandwidth)
        if min(dc, db) < 0 or dc + db == 0:
            raise DnaError("theta needs something left to hand out")
        self.table.require(ways + dc, bandwidth + db)
        lib.dna_cursor_cover(self.pointer, (ways, bandwidth), (ways + dc, bandwidth + db))
        return int(lib.dna_gain(self.pointer.rate + at, dc, db)) / ((dc + 1) * (db + 1) - 1)


Settings = Mapping[str, int]
"""Values for a policy's parameters."""


class Load(NamedTuple):
    table: LoadedTable
    period_ns: int
    core: int
    deadline_ns: int = 0
    """Zero for the period."""


class CoreTest(NamedTuple):
    """What the static test found for one core. The costs are parts of the core."""

    share: Share
    passes: bool
    costs: dict[str, float]
    unbounded: bool
    """A job that blocks shares the core, so its refills have no bound."""
    demand: float
    """The greatest part of the time until any deadline that the work due by then needs."""


def policies() -> list[str]:
    """All but `static`, whose shares only an operator can give."""
    found: list[Any] = []
    while lib.dna_policies[len(found)]:
        found.append(lib.dna_policies[len(found)])
    names = [ffi.string(each.name).decode() for each in found]
    return [name for name in names if name != "static"] + list(PROTOTYPES.get())


def find_policy(name: str) -> Any:
    if name not in policies():
        raise DnaError(f"there is no policy {name!r}: use one of {', '.join(policies())}")
    prototype = PROTOTYPES.get().get(name)
    return prototype.pointer if prototype else lib.dna_policy_find(name.encode())


class Parameter(NamedTuple):
    name: str
    default: int
    minimum: int
    maximum: int


def parameters(policy: str) -> list[Parameter]:
    listed, found = find_policy(policy).params, list[Parameter]()
    while listed and (each := listed[len(found)]).name:
        name = ffi.string(each.name).decode()
        found.append(Parameter(name, each.default_value, each.min, each.max))
    return found


def check_parameters(policy: str, settings: Settings) -> None:
    for name, value in settings.items():
        if not any(p.name == name and p.minimum <= value <= p.maximum for p in parameters(policy)):
            takes = ", ".join(f"{p.name} ({p.minimum} to {p.maximum})" for p in parameters(policy))
            raise DnaError(
                f"policy {policy} does not take {name}={value}. It has {takes or 'none'}"
            )


def set_parameters(policy: str, settings: Settings | None, state: Any) -> None:
    check_parameters(policy, settings or {})
    text = " ".join(f"{name}={value}" for name, value in (settings or {}).items())
    lib.dna_set_params(find_policy(policy), text.encode(), state)


def refuse_if_illegal(policy: str, why: Any, state: Any) -> None:
    if why:
        shares, limits = state.refused[0 : state.nr_cores], state.limits
        raise DnaError(
            f"at {state.now / 1e9:g} s, policy {policy} gave {ffi.string(why).decode()}: "
            f"{[share.ways for share in shares]} of {limits.ways} ways and "
            f"{[share.bandwidth for share in shares]} of {limits.bandwidth} bandwidth partitions, "
            f"where a busy core needs {limits.min_ways} and {limits.min_bandwidth}"
        )


def is_planned(policy: str) -> bool:
    """Does it fix its allocation beforehand, from the tasks' periods?"""
    return has_plan(policy) and not find_policy(policy).needs_jobs


def has_plan(policy: str) -> bool:
    """Does it have fixed shares, either to keep or to fall back on?"""
    return bool(find_policy(policy).plan)


def needs_tables(policy: str) -> bool:
    return bool(find_policy(policy).needs_tables)


def uses_demand(policy: str) -> bool:
    return bool(find_policy(policy).needs_demand)


def uses_slack(policy: str) -> bool:
    return bool(find_policy(policy).needs_slack)


def usual_min_ways(ways: int) -> int:
    return int(lib.dna_default_min_ways(ways))


def check_limits(limits: Limits, cores: int) -> None:
    _refuse(lib.dna_limits_check(ffi.new("struct dna_limits *", astuple(limits)), cores))


def _planned(
    policy: str,
    limits: Limits,
    cores: int,
    tasks: Sequence[Load],
    settings: Settings | None,
    tick_ns: int = TICK_NS,
) -> tuple[Any, Any]:
    """The policy's state once it has planned for the tasks, and the tasks as C sees them."""
    check_limits(limits, cores)
    for task in tasks:
        task.table.require(limits.ways, limits.bandwidth)
    if any(task.period_ns < 1000 or not 0 <= task.core < cores for task in tasks):
        raise DnaError("a task needs one of the cores, and a period of at least 1 us")

    inputs = {"limits": astuple(limits), "nr_cores": cores, "tick": tick_ns}
    state = ffi.new("struct dna_state *", inputs)
    set_parameters(policy, settings, state)
    loads = ffi.new("struct dna_load[]", [(task.table.pointer, *task[1:]) for task in tasks])
    if has_plan(policy):
        space = ffi.new("struct dna_plan_space *")
        lib.dna_plan(find_policy(policy), state, loads, len(loads), space)
    return state, loads


def static_test(
    policy: str,
    limits: Limits,
    cores: int,
    tasks: Sequence[Load],
    settings: Settings | None = None,
    tick_ns: int = TICK_NS,
) -> dict[int, CoreTest]:
    """Test each core that has tasks, at the share that the policy plans for it."""
    state, loads = _planned(policy, limits, cores, tasks, settings, tick_ns)
    found = {}
    for core in sorted({task.core for task in tasks}):
        verdict, share = lib.dna_test_core(state, core, loads, len(loads)), state.fixed[core]
        names = ("table", "bus", "refill", "blocked", "xen")
        costs = {name: getattr(verdict, name) / 1e6 for name in names}
        own = Share(share.ways, share.bandwidth)
        found[core] = CoreTest(own, verdict.passes, costs, verdict.unbounded, verdict.demand / ONE)
    return found


def decide(
    policy: str,
    limits: Limits,
    jobs: Sequence[Job | None],
    tasks: Sequence[Load] = (),
    settings: Settings | None = None,
) -> Decision:
    """One decision, with a job or None for each core. A planned policy needs the tasks."""
    state, _ = _planned(policy, limits, len(jobs), tasks, settings)
    state.trace = trace = ffi.new("struct dna_trace *")
    for core, job in enumerate(jobs):
        if job:
            job.table.require(limits.ways, limits.bandwidth)
            seen = {"job": job.pointer, "done": job.done, "fresh": True, "busy": True}
            state.cores[core] = seen | {"slack": job.slack_ns, "demand": job.demand(limits)}

    shares = ffi.new("struct dna_share[]", len(jobs))
    refuse_if_illegal(policy, lib.dna_decide(find_policy(policy), state, shares), state)
    return Decision(
        [Share(share.ways, share.bandwidth) for share in shares],
        [Grant(grant.core, grant.way, grant.urgent) for grant in trace.grants[0 : trace.nr]],
    )


class Layout:
    """Where the cores' ways lie, from one decision to the next."""

    def __init__(self, cache_ways: int) -> None:
        self._cache_ways, self._pointer = cache_ways, ffi.new("struct dna_layout *")

    def move(self, ways: Sequence[int], fresh: Collection[int] = ()) -> list[int]:
        """Each core's own mask, which is zero if it has no ways. `fresh` cores have a new job."""
        size, tied = self._cache_ways, lib.SIM_TIED_WAYS
        shares, bits = [(count, 0) for count in ways], sum(1 << core for core in fresh)
        if not (tied <= size <= MAX_WAYS and len(ways) <= MAX_CORES) or not lib.dna_lay_out(
            self._pointer, shares, len(ways), bits, size, tied
        ):
            raise DnaError(f"{list(ways)} ways do not fit {size}, of which the top two are tied")
        return list(self._pointer.masks[0 : len(ways)])


def lay_out(ways: Sequence[int], cache_ways: int) -> list[int]:
    """The masks of a first decision."""
    return Layout(cache_ways).move(ways)


def background_mask(cache_ways: int) -> int:
    return int(lib.dna_mask(cache_ways - lib.SIM_TIED_WAYS, lib.SIM_TIED_WAYS))


def virtual_deadline(deadline: int, waiting: Sequence[tuple[int, int]]) -> int:
    """`waiting` has the deadline and remaining work of each job behind the running one."""
    return int(lib.dna_virtual_deadline(deadline, list(waiting), len(waiting)))
