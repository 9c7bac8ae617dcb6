# SPDX-License-Identifier: GPL-2.0-only
"""The description of one run, whichever file format it came from and whichever target makes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from dna_allocator import native
from dna_experiments.schema import AnyCase, StrictModel

UNPLACED = -1
USUAL_TICK_US = native.TICK_NS // 1000
MACHINE_KEYS = ("refill", "cores", "tick_ms")
"""The keys of an experiment that can be swept, besides the policies' parameters."""
PERIODS_US = range(100, 10**12 + 1)

Partitions = Annotated[int, Field(ge=2, le=30)]
Seconds = Annotated[float, Field(ge=0, le=1e6)]
Milliseconds = Annotated[float, Field(ge=0.1, le=1e9)]
Word = Annotated[str, Field(pattern=r"^[A-Za-z][\w-]{0,30}$")]
Parameters = dict[Word, Annotated[int, Field(ge=0)]]
Guards = dict[Annotated[Word, AnyCase], Parameters]
"""Only Xen knows which guards it has, so it checks their names and their parameters."""
Share = Annotated[list[Annotated[int, Field(ge=1, le=32)]], Field(min_length=2, max_length=2)]


class Task(NamedTuple):
    """A periodic task in one run. Its repr seeds vC2M's placement, so a new field changes that."""

    program: str
    """The name that the guest knows its program by: its table's, or its own if it has one."""
    utilization: float
    """With the whole machine, or 0 if that is not known."""
    period_us: int
    core: int = UNPLACED
    deadline_us: int = 0
    """0 means that the deadline is the period."""
    start_us: int = 0
    stop_us: int = 0
    """When its releases end. 0 means at the end of the run's duration."""


class ProgramSettings(StrictModel):
    """What goes with a command, as for `dna profile`. Paths are relative to the file's folder."""

    stdin: str | None = Field(default=None, min_length=1)
    env: dict[str, str] = {}
    files: list[Annotated[str, Field(min_length=1)]] = []
    inputs: list[str] = []
    loop: bool | None = None
    """None leaves it to the program's table, and otherwise means that it is not a loop."""


class Command(ProgramSettings):
    """An entry of an experiment's [programs]."""

    command: str


OrJustCommand = BeforeValidator(lambda v: {"command": v} if type(v) is str else v)


class NamedTask(ProgramSettings):
    """A task that keeps its own vCPU, in a guest that it names, for a whole batch of runs."""

    name: str
    program: str
    core: int = Field(ge=0, le=14)
    guest: str = "guest"
    period_ms: Milliseconds | None = None
    time_ms: Milliseconds | None = None
    share: float = Field(1, gt=0, le=16)
    start_s: Seconds = 0
    stop_s: Seconds = 0
    partitions: Partitions | None = None
    budget_ms: Milliseconds | None = None
    table: str | None = None
    watch: bool = False
    throughput: bool = False

    def at(self, utilization: float) -> Task:
        """Its timing in a run at that utilisation."""
        own_utilization = utilization * self.share if self.time_ms else 0
        period_ms = self.period_ms or (self.time_ms or 0) / own_utilization
        times = (round(us) for us in (self.start_s * 1e6, self.stop_s * 1e6))
        return Task(self.name, own_utilization, round(period_ms * 1e3), self.core, 0, *times)


class Resize(StrictModel):
    at_s: Seconds
    partitions: Partitions


class VcatSettings(StrictModel):
    """A guest's own cache partitions, as for `xl vcat-set`."""

    partitions: Partitions
    mode: Annotated[Literal["exclusive", "oversubscribed", "shared"], AnyCase] = "exclusive"
    criticality: int = Field(0, ge=0, le=10**6)
    preempt: bool = False
    resize: Resize | None = None

    @property
    def max_partitions(self) -> int:
        return max(self.partitions, self.resize.partitions if self.resize else 0)


OrJustPartitions = BeforeValidator(lambda v: {"partitions": v} if type(v) is int else v)


class VcpuSettings(StrictModel):
    """How the guards treat one task's vCPU, as for `xl guard-vcpu-set`."""

    lock: Annotated[Literal["off", "fine", "coarse", "auto"], AnyCase] = "off"
    lock_percent: int = Field(default=50, ge=1, le=100)
    weight: int = Field(default=1024, ge=1, le=65536)
    qos: float | None = Field(default=None, ge=0, le=99)


def with_defaults(policy: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given parameters, followed by the policy's defaults for the others."""
    known = native.parameters(policy) if policy in native.policies() else []
    return {**given, **{each.name: each.default for each in known if each.name not in given}}


class Variant(StrictModel):
    """One of the set-ups that a batch compares: a scenario, or one policy of an experiment."""

    tasks: list[str] | None = None
    """The named tasks that run. None means all of them."""
    vcat: dict[str, Annotated[VcatSettings, OrJustPartitions]] = {}
    policy: Annotated[Word, AnyCase] = "none"
    parameters: Parameters = {}
    shares: list[Share] = []
    guards: Guards = {}
    vcpus: dict[str, VcpuSettings] = {}

    @property
    def learns(self) -> bool:
        """Whether a task that has no table gets one as it runs."""
        return self.policy == "pace"

    @property
    def tick_us(self) -> int:
        return USUAL_TICK_US

    @property
    def swept(self) -> dict[str, float]:
        """This variant's value for each key that the file gives as a list."""
        return {}


class PolicyVariant(Variant):
    """One policy of an experiment, with one value for each key that can be swept."""

    cores: int
    refill: float
    tick_ms: float
    swept_keys: list[str] = Field([], exclude=True)

    @property
    def swept(self) -> dict[str, float]:
        own = {key: getattr(self, key) for key in MACHINE_KEYS}
        return {key: (self.parameters | own)[key] for key in self.swept_keys}

    @property
    def tick_us(self) -> int:
        return round(self.tick_ms * 1000)


class Run(NamedTuple):
    """Identifies a run within its batch."""

    variant: str
    utilization: float
    taskset: int
    """The number of the task set at this utilisation, or of the scenario's repeat."""

    def path(self, folder: Path) -> Path:
        """Here `variant` must be the name in the folder's catalogue. `Results.path` finds that."""
        return folder / "runs" / f"u{self.utilization}-s{self.taskset}-{self.variant}.npz"


@dataclass(frozen=True)
class RunSpec:
    run: Run
    variant: Variant
    tasks: list[Task]
    duration_s: float
    """How long jobs are released for."""
    seed: str
    """Decides all that is random in the run. The variants of one task set have the same seed."""
    log_decisions: bool = False
