# SPDX-License-Identifier: GPL-2.0-only
"""The experiment file: task sets, drawn or written, that run under each of several policies."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from dna_allocator import native
from dna_core.errors import DnaError, shortened
from dna_experiments import sweeps
from dna_experiments.overrides import read_with
from dna_experiments.schema import MAX_RUNS, AnyCase, StrictModel, suggestion, validated
from dna_experiments.spec import (
    MACHINE_KEYS,
    Command,
    Guards,
    OrJustCommand,
    PolicyVariant,
    with_defaults,
)
from dna_experiments.sweeps import OneOrList

MAX_VARIANTS = 1000


class WrittenTask(StrictModel):
    table: str | None = None
    program: str | None = None
    """An entry of [programs] that has no table."""
    period_ms: float | None = Field(None, ge=0.1, le=1e9)
    utilization: float | None = Field(None, ge=1e-6, le=16)
    deadline_ms: float | None = Field(None, ge=0.001, le=1e9)
    core: int | None = Field(None, ge=0)
    start_s: float = Field(0, ge=0, le=1e6)
    stop_s: float | None = Field(None, gt=0, le=1e6)


class Experiment(StrictModel):
    """docs/experiments.md explains each key."""

    tables: list[str] = Field([], max_length=64)
    policies: list[Annotated[str, AnyCase]] = Field(min_length=1)
    cores: OneOrList[Annotated[int, Field(ge=1, le=15)]] = 4
    utilizations: list[Annotated[float, Field(ge=0.1, le=16)]] = []
    tasks: list[WrittenTask] = Field([], max_length=256)
    tasksets: int = Field(1, ge=1, le=10_000)
    duration_s: float = Field(ge=0.001, le=1e6)
    seed: int = 1
    distribution: Annotated[Literal["uniform", "bimodal"], AnyCase] = "uniform"
    placement: Annotated[Literal["worst-fit", "balanced", "vc2m"], AnyCase] = "worst-fit"
    ways: int | None = Field(None, ge=2, le=native.MAX_WAYS)
    bandwidth: int | None = Field(None, ge=1, le=native.MAX_BANDWIDTH)
    min_ways: int = Field(3, ge=2, le=native.MAX_WAYS)
    min_bandwidth: int = Field(1, ge=1, le=native.MAX_BANDWIDTH)
    refill: OneOrList[Annotated[float, Field(ge=0, le=100)]] = 1.0
    tick_ms: OneOrList[Annotated[float, Field(ge=0.1, le=100)]] = 1.0
    way_kib: int = Field(2048, ge=1, le=1 << 20)
    unit_mbps: int | None = Field(None, ge=3, le=10_000)
    force: bool = False
    programs: dict[str, Annotated[Command, OrJustCommand]] = {}
    parameters: dict[Annotated[str, AnyCase], dict[str, OneOrList[int]]] = {}
    guards: Guards = {}

    @property
    def unprofiled(self) -> list[str]:
        """The programs that have no table."""
        return sorted({task.program for task in self.tasks if task.program})

    @property
    def core_counts(self) -> list[int]:
        return sweeps.values_of(self.cores)

    def with_defaults(self) -> Self:
        """The same experiment, with a value for every parameter of its policies."""
        every = {name: with_defaults(name, self.parameters.get(name, {})) for name in self.policies}
        return self.model_copy(update={"parameters": {k: v for k, v in every.items() if v}})

    def _settings(self, policy: str) -> dict[str, Any]:
        """All that can be swept for that policy, as the file gives it."""
        return self.parameters.get(policy, {}) | {key: getattr(self, key) for key in MACHINE_KEYS}

    @property
    def variant_count(self) -> int:
        return sum(sweeps.count(self._settings(policy)) for policy in self.policies)

    @property
    def variants(self) -> dict[str, PolicyVariant]:
        """Each policy with each combination of its settings, by label. They are made anew."""
        found = {}
        for policy in self.policies:
            settings = self._settings(policy)
            keys = [key for key, given in settings.items() if isinstance(given, list)]
            for chosen in sweeps.combinations(settings):
                own = {key: chosen.pop(key) for key in MACHINE_KEYS}
                variant = PolicyVariant.model_construct(
                    policy=policy, parameters=chosen, guards=self.guards, swept_keys=keys, **own
                )
                found[sweeps.label(policy, variant.swept)] = variant
        return found


def _check_unprofiled(program: str, task: WrittenTask, experiment: Experiment) -> str | None:
    if program not in experiment.programs:
        hint = suggestion(program, experiment.programs)
        return f"[programs] has no entry {shortened(program)!r}{hint}. Give its command there"
    if task.period_ms is None or task.core is None:
        return "a program with no table has no known time, so give its period_ms and its core"
    if needing := [p for p in experiment.policies if p != "none" and native.needs_tables(p)]:
        return f"policy {needing[0]} needs a table for {program}: use none, even or pace"
    return None


def _check_task(task: WrittenTask, experiment: Experiment) -> str | None:
    if bool(task.table) == bool(task.program):
        return "give either table, or program for one that has no table"
    if task.program and (problem := _check_unprofiled(task.program, task, experiment)):
        return problem
    if (task.period_ms is None) == (task.utilization is None):
        return "give either period_ms or utilization"
    if task.core is not None and task.core >= (cores := min(experiment.core_counts)):
        return f"the cores are 0 to {cores - 1}"
    if task.core is not None and experiment.placement == "vc2m":
        return "placement vc2m chooses every task's core"
    if (task.stop_s or 0) > experiment.duration_s:
        return "stop_s is after duration_s"
    if min(task.stop_s or 1e9, experiment.duration_s) - task.start_s < 1e-6:
        return "start_s must be before stop_s and duration_s"
    return None


def _check_size(experiment: Experiment) -> str | None:
    """It only multiplies the lengths of lists, so it is quick however large the sweep is."""
    variants = experiment.variant_count
    if max(len(experiment.utilizations), 1) * experiment.tasksets * variants > MAX_RUNS:
        return "it has more than the limit of 10^6 runs"
    if variants > MAX_VARIANTS:
        return f"its sweeps make {variants:,} variants, and the limit is {MAX_VARIANTS:,}"
    return None


def _check_lists(experiment: Experiment) -> str | None:
    lists = {key: getattr(experiment, key) for key in ("policies", "utilizations", *MACHINE_KEYS)}
    for policy, settings in experiment.parameters.items():
        lists |= {f"parameters.{policy}.{name}": given for name, given in settings.items()}
    for key, given in lists.items():
        if len(set(values := sweeps.values_of(given))) < len(values):
            return f"{key} lists the same value twice"
    if any(round(ms, 3) != ms for ms in sweeps.values_of(experiment.tick_ms)):
        return "tick_ms must be a whole number of microseconds"
    return None


def _check(experiment: Experiment) -> str | None:
    known = ["none", *native.policies()]
    if "static" in experiment.policies:
        return "policy static is for xl alone: use even or vc2m"
    if unknown := [policy for policy in experiment.policies if policy not in known]:
        hint = suggestion(unknown[0], known)
        return f"there is no policy {unknown[0]!r}{hint}: use {', '.join(known)}"
    if problem := _check_lists(experiment) or _check_size(experiment):
        return problem
    for policy, settings in experiment.parameters.items():
        if policy not in experiment.policies:
            hint = suggestion(policy, experiment.policies)
            return f"[parameters.{policy}] is for a policy that is not among the policies{hint}"
        try:
            for name, given in settings.items():
                for value in sweeps.values_of(given):
                    native.check_parameters(policy, {name: value})
        except DnaError as error:
            return str(error)
    if "bwlock" in experiment.guards:
        return "guards.bwlock does nothing without a lock, which only a scenario can give a task"
    if bool(experiment.utilizations) == bool(experiment.tasks):
        return "give either utilizations, to draw task sets, or [[tasks]]"
    if not experiment.tables and not experiment.unprofiled:
        return "give tables, or [[tasks]] that each name a program with no table"
    for number, task in enumerate(experiment.tasks):
        if problem := _check_task(task, experiment):
            return f"task {number}: {problem}"
    return None


def experiment_from(content: dict[str, Any], source: object) -> Experiment:
    """`content` has the keys of a file, and `source` names it in errors."""
    return validated(content, source, Experiment, _check)


def read_experiment(path: Path, overrides: Sequence[str] = ()) -> Experiment:
    content, source = read_with(path, overrides)
    if "scenarios" in content:
        raise DnaError(f"{source} has scenarios, which only dna run takes")
    return experiment_from(content, source)
