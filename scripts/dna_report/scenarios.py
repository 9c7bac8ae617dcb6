# SPDX-License-Identifier: GPL-2.0-only
"""The report on an experiment's scenarios."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from dna_common.errors import DnaError
from dna_common.files import csv_text, write_whole
from dna_common.progress import columns
from dna_report.page import FILES, PAGE, save_figure, write_page
from dna_scripts.scenario_batch import Compared


class Row(NamedTuple):
    """One watched task. Times are of its execution, in ms."""

    utilization: float
    task: str
    scenario: str
    jobs: int
    missed: int
    mean_ms: float
    worst_ms: float
    worst_latency_ms: float
    slowdown: float
    """Its worst time, over that in the first scenario that has it."""


def _rows(compared: Compared) -> Iterator[Row]:
    file = compared.file
    for utilization, task in itertools.product(file.utilizations, file.tasks):
        reference = 0.0
        for scenario in file.scenarios if task.watch else ():
            own = [
                {key: values[run.jobs["task"] == number] for key, values in run.jobs.items()}
                for case, run in compared.outcomes.items()
                for number, each in enumerate(run.tasks)
                if case[:2] == (scenario, utilization) and each.program == task.name
            ]
            if not own:
                continue
            jobs = {key: np.concatenate([each[key] for each in own]) for key in own[0]}
            ms, finish = jobs["execution_ns"] / 1e6, jobs["finish_ns"]
            reference = reference or ms.max()
            latency_ms = (finish - jobs["release_ns"]).max() / 1e6
            figures = (ms.mean(), ms.max(), latency_ms, ms.max() / reference)
            counts = len(ms), int((finish > jobs["deadline_ns"]).sum())
            yield Row(utilization, task.name, scenario, *counts, *np.round(figures, 3).tolist())


def _miss_ratios(rows: list[Row], scenario: str) -> dict[float, float]:
    own = sorted(row for row in rows if row.scenario == scenario)
    groups = {u: list(each) for u, each in itertools.groupby(own, lambda row: row.utilization)}
    return {u: sum(r.missed for r in g) / sum(r.jobs for r in g) for u, g in groups.items()}


def _schedulable(rows: list[Row], scenario: str) -> str:
    ratios = _miss_ratios(rows, scenario)
    if met := list(itertools.takewhile(lambda u: not ratios[u], ratios)):
        return f"{scenario}: no deadline missed up to a utilisation of {met[-1]:g}"
    return f"{scenario}: deadlines missed at the lowest utilisation"


def _figure(compared: Compared, rows: list[Row], scenarios: list[str]) -> Figure:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle(f"Target: {compared.target}", size=9, color="0.35", parse_math=False)
    axes = figure.subplots()
    if len(compared.file.utilizations) > 1:
        for scenario, marker in zip(scenarios, itertools.cycle("os^vD")):
            ratios = _miss_ratios(rows, scenario)
            axes.plot(list(ratios), list(ratios.values()), marker=marker, label=scenario)
        axes.set(xlabel="utilisation", ylabel="watched jobs that missed")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        labels = [f"{row.task}\n{row.scenario}" for row in rows]
        worst = axes.bar(labels, [row.worst_ms for row in rows], color="#9ecae1", label="worst")
        axes.bar(labels, [row.mean_ms for row in rows], color="#0072b2", label="mean")
        axes.bar_label(worst, [f"{row.slowdown:.2f}x" for row in rows])
        axes.set(ylabel="execution time, ms", ymargin=0.12)
    axes.legend()
    return figure


def report_scenarios(compared: Compared, output: Path) -> str:
    """Returns a summary for the terminal."""
    if not (rows := list(_rows(compared))):
        raise DnaError("no run has finished yet")
    scenarios = [name for name in compared.file.scenarios if name in {r.scenario for r in rows}]
    notes = [_schedulable(rows, each) for each in scenarios] * (len(compared.file.utilizations) > 1)
    if (done := len(compared.outcomes)) < (planned := len(compared.file.cases)):
        notes.append(f"Only {done} of {planned} runs have finished")

    sheet = csv_text([*Row._fields, "target"], ([*r, compared.about["target"]] for r in rows))
    write_whole(output / FILES / "scenarios.csv", sheet.encode())
    write_page(
        "scenarios.html",
        output,
        compared=compared,
        rows=rows,
        notes=notes,
        image=save_figure(_figure(compared, rows, scenarios), output, "scenarios"),
        record=json.dumps(compared.about, indent=2, ensure_ascii=False),
    )
    lines = [
        f"Target: {compared.target}. Times are of execution; the slowdown is of the worst.",
        columns([list(Row._fields), *map(list, rows)]),
        *notes,
        f"Report, figure and CSV: {output / PAGE}, {output / FILES}",
    ]
    return "\n".join(lines)
