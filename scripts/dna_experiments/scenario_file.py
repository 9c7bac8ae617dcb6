# SPDX-License-Identifier: GPL-2.0-only
"""The scenario file: named tasks, in up to three guests, that run under each of several set-ups."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from dna_allocator import native
from dna_core.documents import read_toml
from dna_core.errors import DnaError
from dna_experiments.schema import MAX_RUNS, StrictModel, suggestion, validated
from dna_experiments.spec import PERIODS_US, NamedTask, Variant, VcpuSettings, with_defaults

MAX_GUESTS = 3
NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,23}"


class Scenarios(StrictModel):
    """docs/experiments.md explains each key."""

    title: str = Field("Scenarios", max_length=200)
    duration_s: float = Field(ge=0.001, le=1e6)
    utilizations: list[Annotated[float, Field(ge=0.01, le=16)]] = Field([1.0], min_length=1)
    repeats: int = Field(1, ge=1, le=1000)
    seed: int = 1
    tasks: list[NamedTask] = Field(min_length=1, max_length=63)
    scenarios: dict[str, Variant] = Field(min_length=1, max_length=32)

    @property
    def guests(self) -> list[str]:
        return list(dict.fromkeys(task.guest for task in self.tasks))

    @property
    def cores(self) -> int:
        return max(task.core for task in self.tasks) + 1

    @property
    def variants(self) -> dict[str, Variant]:
        return self.scenarios

    @property
    def variant_count(self) -> int:
        return len(self.scenarios)

    @property
    def tasksets(self) -> int:
        """Each repeat counts as a task set, as it does in an experiment with written tasks."""
        return self.repeats

    def with_defaults(self) -> Self:
        """The same file, with a value for every parameter of its scenarios' policies."""
        scenarios = {
            name: own.model_copy(update={"parameters": with_defaults(own.policy, own.parameters)})
            for name, own in self.scenarios.items()
        }
        return self.model_copy(update={"scenarios": scenarios})

    def tasks_in(self, scenario: str) -> list[NamedTask]:
        chosen = self.scenarios[scenario].tasks
        return [task for task in self.tasks if chosen is None or task.name in chosen]


def _check_task(task: NamedTask, file: Scenarios) -> str | None:
    if (task.period_ms is None) == (task.time_ms is None):
        return "give either period_ms or time_ms"
    if task.period_ms and task.share != 1:
        return "share does nothing with period_ms: give time_ms"
    if task.stop_s > file.duration_s or task.start_s >= (task.stop_s or file.duration_s):
        return "start_s must be before stop_s, and both within duration_s"
    if any(task.at(each).period_us not in PERIODS_US for each in file.utilizations):
        return "its period would be outside 100 us to 10^6 s"
    if task.budget_ms and any(
        task.at(u).period_us < 1e3 * task.budget_ms for u in file.utilizations
    ):
        return "its budget is more than its period"
    beside = (t for t in file.tasks if (t.guest, t.core) == (task.guest, task.core))
    if len({other.partitions for other in beside} - {None}) > 1:
        return "a guest's tasks on one core share their partitions, so give them one number"
    return None


def _check_scenario(name: str, file: Scenarios) -> str | None:
    scenario, names = file.scenarios[name], [task.name for task in file.tasks]
    for kind, asked, known in (
        ("task", [*(scenario.tasks or []), *scenario.vcpus], names),
        ("guest", scenario.vcat, file.guests),
    ):
        if unknown := [word for word in asked if word not in known]:
            return f"there is no {kind} {unknown[0]!r}{suggestion(unknown[0], known)}"
    if not any(task.watch or task.throughput for task in file.tasks_in(name)):
        return "none of its tasks has watch = true, or throughput = true"
    unprofiled = [task.name for task in file.tasks_in(name) if not task.table]
    if scenario.learns and unprofiled and any(task.throughput for task in file.tasks):
        return f"nothing is learnt while throughput is counted, so {unprofiled[0]} needs a table"
    if len(scenario.shares) != file.cores * (scenario.policy == "static"):
        return (
            f"policy static, and no other, needs shares: [ways, bandwidth] for {file.cores} cores"
        )
    if scenario.policy in native.policies():
        try:
            native.check_parameters(scenario.policy, scenario.parameters)
        except DnaError as error:
            return str(error)
    elif scenario.parameters and scenario.policy in ("none", "static"):
        return f"policy {scenario.policy} has no parameters"
    for task in file.tasks:
        own = scenario.vcpus.get(task.name, VcpuSettings())
        if own.lock == "auto" and not task.table:
            return f"an auto lock needs a table, and task {task.name} has none"
        if own.lock != "off" and "bwlock" not in scenario.guards:
            return f"task {task.name}'s lock does nothing without guards.bwlock"
        if (own.weight, own.qos) != (VcpuSettings().weight, None) and "mcfs" not in scenario.guards:
            return f"task {task.name}'s weight and qos do nothing without guards.mcfs"
    if "bwlock" in scenario.guards and all(v.lock == "off" for v in scenario.vcpus.values()):
        return "guards.bwlock does nothing unless a task has a lock in vcpus"
    if any(g.resize and g.resize.at_s >= file.duration_s for g in scenario.vcat.values()):
        return "a resize must come within duration_s"
    return None


def _check(file: Scenarios) -> str | None:
    names = [task.name for task in file.tasks]
    if bad := [n for n in (*names, *file.guests, *file.scenarios) if not re.fullmatch(NAME, n)]:
        return f"{bad[0]!r} cannot be a name: use 1 to 24 letters, digits and ._-"
    for what, values in (("task's name", names), ("utilization", file.utilizations)):
        if twice := [value for value, count in Counter(values).items() if count > 1]:
            return f"a {what} is given twice: {twice[0]}"
    if len(file.utilizations) * file.repeats * len(file.scenarios) > MAX_RUNS:
        return "it has more than the limit of 10^6 runs"
    if len(file.guests) > MAX_GUESTS:
        return f"there can be at most {MAX_GUESTS} guests"
    for task in file.tasks:
        if problem := _check_task(task, file):
            return f"task {task.name}: {problem}"
    for name in file.scenarios:
        if problem := _check_scenario(name, file):
            return f"scenario {name}: {problem}"
    return None


def has_scenarios(content: dict[str, Any]) -> bool:
    """Named tasks count too, so that a file with a misspelt [scenarios] gets the right error."""
    match content:
        case {"scenarios": _} | {"tasks": [{"name": _, "program": _}, *_]}:
            return True
    return False


def scenarios_from(content: dict[str, Any], source: object) -> Scenarios:
    return validated(content, source, Scenarios, _check)


def read_scenarios(path: Path) -> Scenarios:
    return scenarios_from(read_toml(path), path)
