# SPDX-License-Identifier: GPL-2.0-only
"""Comparing scenarios: the times of the watched tasks, and the throughput of others."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from dna_core.console import columns
from dna_core.errors import DnaError, shortened
from dna_experiments.outcome import Outcome
from dna_experiments.results import Results
from dna_experiments.scenario_file import Scenarios
from dna_experiments.spec import NamedTask, Run
from dna_report.comparison import Comparison
from dna_report.panels import Panel
from dna_report.scenario_figures import bars_panel, misses_panel, stacked
from dna_report.series import Choice
from dna_report.sheets import UTILIZATION, Column, Sheet, decision_costs
from dna_report.statistics import Bootstrap, Estimate
from dna_report.tasks import task_sheets, task_totals

FIGURES = ("scenarios",)
TABLES = ("scenarios", "throughput", "decision-cost")
"""The sheets that also come as LaTeX."""
SHEET_HEADERS = {
    "scenarios": "utilization,task,scenario,jobs,missed",
    "throughput": "utilization,task,scenario,mips",
}

SCENARIO = Column("scenario", "Scenario")
KEYS = [UTILIZATION, Column("task", "Task"), SCENARIO]
TIME_COLUMNS = [
    Column("jobs", "Jobs"),
    Column("missed", "Missed"),
    Column("mean_ms", "Mean, ms", ".2f"),
    Column("worst_ms", "Worst, ms", ".2f"),
    Column("worst_latency_ms", "Worst latency, ms", ".2f"),
    Column("slowdown", "Slowdown", ".2f"),
]
THROUGHPUT_COLUMNS = [Column("mips", "Millions a second", ".2f"), Column("ratio", "Ratio", ".2f")]

Outcomes = dict[Run, Outcome]


class Times(NamedTuple):
    """One watched task in one scenario. The mean and the worst are of execution time."""

    utilization: float
    task: str
    scenario: str
    jobs: int
    missed: int
    mean_ms: Estimate
    worst_ms: Estimate
    worst_latency_ms: Estimate
    slowdown: Estimate
    """Its worst time, over that in the first scenario that runs it."""


class Throughput(NamedTuple):
    utilization: float
    task: str
    scenario: str
    mips: Estimate
    """Millions of instructions in each second of the run."""
    ratio: Estimate
    """To the first scenario in which it made any progress."""


Row = TypeVar("Row", Times, Throughput)


def _repeats(
    file: Scenarios, outcomes: Outcomes, utilization: float, task: NamedTask
) -> Iterator[tuple[str, list[Outcome], Bootstrap]]:
    """Each scenario that runs the task, with its finished repeats at that utilisation."""
    for scenario in file.scenarios:
        runs = [run for run in outcomes if run[:2] == (scenario, utilization)]
        if runs and task in file.tasks_in(scenario):
            yield scenario, [outcomes[run] for run in runs], Bootstrap([run[1:] for run in runs])


def _summarise(outcome: Outcome, name: str) -> tuple[float, ...]:
    """A task's jobs and misses, its total and worst execution time, and its worst latency."""
    own = outcome.jobs["task"] == [task.program for task in outcome.tasks].index(name)
    jobs = {key: values[own] for key, values in outcome.jobs.items()}
    ms, latency_ms = jobs["execution_ns"] / 1e6, (jobs["finish_ns"] - jobs["release_ns"]) / 1e6
    missed = int((jobs["finish_ns"] > jobs["deadline_ns"]).sum())
    return len(ms), missed, ms.sum(), ms.max(), latency_ms.max()


def _times(file: Scenarios, outcomes: Outcomes) -> Iterator[Times]:
    for utilization, task in itertools.product(file.utilizations, file.tasks):
        baseline = None
        for scenario, runs, bootstrap in _repeats(file, outcomes, utilization, task):
            if not task.watch:
                break
            jobs, missed, total, worst, latency = np.array(
                [_summarise(r, task.name) for r in runs]
            ).T
            mean, worst = bootstrap.total(total) / bootstrap.total(jobs), bootstrap.maximum(worst)
            baseline = worst if baseline is None else baseline
            figures = (mean, worst, bootstrap.maximum(latency), worst / baseline)
            counts = int(jobs.sum()), int(missed.sum())
            yield Times(
                utilization, task.name, scenario, *counts, *map(bootstrap.estimate, figures)
            )


def _throughputs(file: Scenarios, outcomes: Outcomes) -> Iterator[Throughput]:
    for utilization, task in itertools.product(file.utilizations, file.tasks):
        baseline = None
        for scenario, runs, bootstrap in _repeats(file, outcomes, utilization, task):
            if not task.throughput:
                break
            mips = bootstrap.total([run.throughput[task.name] for run in runs]) / len(runs) / 1e6
            baseline = mips if baseline is None and mips[0] else baseline
            # A resample of the baseline can be zero, if the task was starved in some repeats.
            with np.errstate(all="ignore"):
                ratio = Estimate(0) if baseline is None else bootstrap.estimate(mips / baseline)
            yield Throughput(utilization, task.name, scenario, bootstrap.estimate(mips), ratio)


def _reclaiming_notes(outcomes: Outcomes) -> Iterator[str]:
    for run, outcome in outcomes.items():
        for number, core in enumerate(outcome.guards):
            if core["donated"] + core["borrowed"] and not run.taskset:
                yield (
                    f"{run.variant}: core {number} donated {core['donated']:,} lines and "
                    f"borrowed {core['borrowed']:,}. In {core['underruns']:,} ticks it was "
                    "throttled before it had used its own budget"
                )


def _miss_ratios(times: list[Times], scenario: str) -> dict[float, float]:
    """By rising utilisation."""
    own = sorted(row for row in times if row.scenario == scenario)
    groups = {u: list(each) for u, each in itertools.groupby(own, lambda row: row.utilization)}
    return {u: sum(r.missed for r in g) / sum(r.jobs for r in g) for u, g in groups.items()}


def _schedulability_note(times: list[Times], scenario: str) -> str:
    ratios = _miss_ratios(times, scenario)
    if met := list(itertools.takewhile(lambda u: not ratios[u], ratios)):
        return f"{scenario}: no deadline missed up to a utilisation of {met[-1]:g}"
    return f"{scenario}: deadlines missed at the lowest utilisation"


def _panels(file: Scenarios, times: list[Times], throughputs: list[Throughput]) -> dict[str, Panel]:
    is_sweep, panels = len(file.utilizations) > 1, {}

    def label(row: Times | Throughput) -> str:
        return f"{row.task}: {row.scenario}" + f" at {row.utilization:g}" * is_sweep

    if times and is_sweep:
        names = dict.fromkeys(row.scenario for row in times)
        panels["miss-ratio"] = misses_panel({name: _miss_ratios(times, name) for name in names})
    if times:
        layers = {"worst": [row.worst_ms for row in times], "mean": [row.mean_ms for row in times]}
        factors = {label(row): row.slowdown.value for row in times}
        panels["execution-time"] = bars_panel(factors, layers, "Execution time (ms)")
    if throughputs:
        layers = {"": [row.mips for row in throughputs]}
        factors = {label(row): row.ratio.value for row in throughputs}
        panels["throughput"] = bars_panel(factors, layers, "Million instructions a second")
    return panels


def _sheets(times: list[Times], throughputs: list[Throughput]) -> dict[str, Sheet]:
    return {
        "scenarios": Sheet(KEYS + TIME_COLUMNS, times),
        "throughput": Sheet(KEYS + THROUGHPUT_COLUMNS, throughputs),
    }


def _outcomes(results: Results) -> Outcomes:
    if not results.finished:
        raise DnaError("no run has finished yet")
    return {run: results.outcome(run) for run in results.finished}


def _caveat(results: Results) -> str:
    finished, planned = len(results.finished), len(results.planned)
    return f"Only {finished} of {planned} runs have finished." * (finished < planned)


def for_paper(results: Results, choice: Choice) -> tuple[dict[str, Panel], dict[str, Sheet], str]:
    """The panels and tables of the chosen scenarios, and what is missing from them."""
    file = results.file
    assert isinstance(file, Scenarios)
    for given, known, what in (
        (choice.policies, list(file.scenarios), "scenario"),
        (choice.labels, [*file.scenarios, *(task.name for task in file.tasks)], "scenario or task"),
        (choice.utilizations, file.utilizations, "utilisation"),
    ):
        if unknown := [each for each in given if each not in known]:
            choices = ", ".join(map(str, known))
            raise DnaError(f"there is no {what} {shortened(unknown[0])}: use {choices}")
    order, outcomes = list(choice.policies or file.scenarios), _outcomes(results)
    for names in (set(order), {task.name for task in file.tasks}):
        if len({choice.labels.get(name, name) for name in names}) < len(names):
            raise DnaError("two scenarios or two tasks would have the same label")

    def chosen(rows: Iterator[Row]) -> list[Row]:
        wanted, labels = choice.utilizations or file.utilizations, choice.labels
        kept = [row for row in rows if row.scenario in order and row.utilization in wanted]
        kept.sort(key=lambda row: (row.utilization, row.task, order.index(row.scenario)))
        return [
            r._replace(task=labels.get(r.task, r.task), scenario=labels.get(r.scenario, r.scenario))
            for r in kept
        ]

    times, throughputs = chosen(_times(file, outcomes)), chosen(_throughputs(file, outcomes))
    return _panels(file, times, throughputs), _sheets(times, throughputs), _caveat(results)


def _as_text(sheet: Sheet) -> str:
    def plain(row: Sequence[object]) -> list[object]:
        return [round(each.value, 3) if isinstance(each, Estimate) else each for each in row]

    return columns([[column.key for column in sheet.columns], *map(plain, sheet.rows)])


def compare(results: Results) -> Comparison:
    file = results.file
    assert isinstance(file, Scenarios)
    outcomes = _outcomes(results)
    times, throughputs = list(_times(file, outcomes)), list(_throughputs(file, outcomes))
    watched = [name for name in file.scenarios if name in {row.scenario for row in times}]
    notes = [_schedulability_note(times, name) for name in watched if len(file.utilizations) > 1]
    notes += _reclaiming_notes(outcomes)
    caveat, sheets = _caveat(results), _sheets(times, throughputs)
    explained = " Times are of execution; the slowdown is of the worst." * bool(times)
    tables = [_as_text(sheet) for sheet in sheets.values() if sheet.rows]
    summary = [f"Target: {results.target}.{explained}", *tables, *notes, *filter(None, [caveat])]

    stats = {}
    for scenario in file.scenarios:
        if runs := [run for run in outcomes if run.variant == scenario]:
            stats[scenario] = [outcomes[r].stats for r in runs], Bootstrap([r[1:] for r in runs])
    sheets["decision-cost"] = decision_costs(SCENARIO, stats)
    sheets |= task_sheets(results, {run: task_totals(each) for run, each in outcomes.items()})
    panels = _panels(file, times, throughputs)
    if "miss-ratio" in panels:
        del panels["execution-time"]
    figures = {"scenarios": stacked(results.target, list(panels.values()))}
    sets = sorted({run[1:] for run in outcomes})
    return Comparison(file.title, "scenarios.html", sets, sheets, figures, summary, caveat, notes)
