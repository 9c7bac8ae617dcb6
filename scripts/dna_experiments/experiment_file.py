# SPDX-License-Identifier: GPL-2.0-only
"""The experiment file: task sets, drawn or written, that run under each of several policies."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from dna_allocator import native
from dna_core.documents import read_toml
from dna_core.errors import DnaError
from dna_experiments.schema import MAX_RUNS, AnyCase, StrictModel, read_model, suggestion
from dna_experiments.spec import Command, Guards, OrJustCommand, Variant


class WrittenTask(StrictModel):
    table: str
    period_ms: float | None = Field(None, ge=0.1, le=1e9)
    utilization: float | None = Field(None, ge=1e-6, le=16)
    deadline_ms: float | None = Field(None, ge=0.001, le=1e9)
    core: int | None = Field(None, ge=0)
    start_s: float = Field(0, ge=0, le=1e6)
    stop_s: float | None = Field(None, gt=0, le=1e6)


class Experiment(StrictModel):
    """docs/experiments.md explains each key."""

    tables: list[str] = Field(min_length=1, max_length=64)
    policies: list[Annotated[str, AnyCase]] = Field(min_length=1)
    cores: int = Field(4, ge=1, le=15)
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
    refill: float = Field(1, ge=0, le=100)
    way_kib: int = Field(2048, ge=1, le=1 << 20)
    unit_mbps: int | None = Field(None, ge=3, le=10_000)
    force: bool = False
    programs: dict[str, Annotated[Command, OrJustCommand]] = {}
    parameters: dict[Annotated[str, AnyCase], dict[str, int]] = {}
    guards: Guards = {}

    @property
    def variants(self) -> dict[str, Variant]:
        return {
            policy: Variant.model_construct(
                policy=policy, parameters=self.parameters.get(policy, {}), guards=self.guards
            )
            for policy in self.policies
        }


def _check_task(task: WrittenTask, experiment: Experiment) -> str | None:
    if (task.period_ms is None) == (task.utilization is None):
        return "give either period_ms or utilization"
    if task.core is not None and task.core >= experiment.cores:
        return f"the cores are 0 to {experiment.cores - 1}"
    if task.core is not None and experiment.placement == "vc2m":
        return "placement vc2m chooses every task's core"
    if (task.stop_s or 0) > experiment.duration_s:
        return "stop_s is after duration_s"
    if min(task.stop_s or 1e9, experiment.duration_s) - task.start_s < 1e-6:
        return "start_s must be before stop_s and duration_s"
    return None


def _check(experiment: Experiment) -> str | None:
    known = ["none", *native.policies()]
    if "static" in experiment.policies:
        return "policy static is for xl alone: use even or vc2m"
    if unknown := [policy for policy in experiment.policies if policy not in known]:
        hint = suggestion(unknown[0], known)
        return f"there is no policy {unknown[0]!r}{hint}: use {', '.join(known)}"
    for policy, settings in experiment.parameters.items():
        if policy not in experiment.policies:
            hint = suggestion(policy, experiment.policies)
            return f"[parameters.{policy}] is for a policy that is not among the policies{hint}"
        try:
            native.check_parameters(policy, settings)
        except DnaError as error:
            return str(error)
    if "bwlock" in experiment.guards:
        return "guards.bwlock does nothing without a lock, which only a scenario can give a task"
    for key in ("policies", "utilizations"):
        if len(set(values := getattr(experiment, key))) < len(values):
            return f"{key} lists the same value twice"
    if bool(experiment.utilizations) == bool(experiment.tasks):
        return "give either utilizations, to draw task sets, or [[tasks]]"
    if len(experiment.utilizations) * experiment.tasksets * len(experiment.policies) > MAX_RUNS:
        return "it has more than the limit of 10^6 runs"
    for number, task in enumerate(experiment.tasks):
        if problem := _check_task(task, experiment):
            return f"task {number}: {problem}"
    return None


def read_experiment(path: Path) -> Experiment:
    if "scenarios" in read_toml(path):
        raise DnaError(f"{path} has scenarios, which only dna run takes")
    return read_model(path, Experiment, _check)
