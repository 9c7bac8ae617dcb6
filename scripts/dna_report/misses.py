# SPDX-License-Identifier: GPL-2.0-only
"""`dna explain` for a batch: which jobs missed, and where the late jobs' time went."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dna_core.console import columns
from dna_experiments.outcome import PARTS, Outcome
from dna_experiments.results import Results
from dna_experiments.scenario_file import Scenarios
from dna_experiments.spec import Run
from dna_report.jobs import PART_NAMES, are_late, turns_ns

Record = dict[str, Any]
NOT_RECORDED = "This run is from a release that did not record the parts of a response."


def _backlogs(outcome: Outcome, late: NDArray[np.bool_]) -> tuple[NDArray[np.int64], ...]:
    """The rows of the late jobs that were not queued, and how many late jobs queued behind each."""
    rows = np.flatnonzero(late)
    firsts = np.flatnonzero((turns_ns(outcome.jobs) == outcome.jobs["release_ns"])[rows])
    return rows[firsts], np.diff(firsts, append=len(rows)) - 1


def _first_misses(
    results: Results, run: Run, outcome: Outcome, late: NDArray[np.bool_], limit: int
) -> Iterator[Record]:
    """The earliest on each core."""
    jobs, (rows, behind) = outcome.jobs, _backlogs(outcome, late)
    for core in np.unique(jobs["core"][rows]):
        own = np.flatnonzero(jobs["core"][rows] == core)
        earliest = own[np.argsort(jobs["deadline_ns"][rows[own]], kind="stable")[:limit]]
        for earlier, at in enumerate(earliest):
            job = results.job_record(run, outcome, rows[at])
            yield job | {"earlier_on_core": earlier, "late_behind": int(behind[at])}


def _is_wanted(results: Results, name: str, task: str | None) -> bool:
    """A scenario's tasks that are not watched are usually hogs, which are meant to be late."""
    if task is None and isinstance(results.file, Scenarios):
        return any(each.watch and each.name == name for each in results.file.tasks)
    return task in (None, name)


def _variant(results: Results, runs: Sequence[Run], task: str | None, limit: int) -> Record:
    counts = Counter[str]()
    sums = {"missed": Counter[str](), "first_misses": Counter[str]()}
    listed: list[Record] = []
    for run in runs:
        outcome = results.outcome(run)
        names = results.task_names(outcome)
        numbers = [n for n, name in enumerate(names) if _is_wanted(results, name, task)]
        own = np.isin(outcome.jobs["task"], numbers)
        late = own & are_late(outcome.jobs)
        counts["jobs"] += int(own.sum())
        for key, rows in zip(
            sums, (np.flatnonzero(late), _backlogs(outcome, late)[0]), strict=True
        ):
            counts[key] += len(rows)
            if outcome.has_parts:
                sums[key].update({p: int(outcome.jobs[p][rows].sum(dtype=float)) for p in PARTS})
        listed += _first_misses(results, run, outcome, late, limit)
    listed.sort(key=lambda job: (job["earlier_on_core"], job["utilization"], -job["late_behind"]))
    return {
        **counts,
        **{f"parts_of_{key}": dict(parts) or None for key, parts in sums.items()},
        "listed": listed[:limit],
    }


def find_misses(results: Results, runs: Sequence[Run], task: str | None, limit: int) -> Record:
    """As `--json` prints them. At most `limit` first misses are listed for each variant."""
    variants = {
        variant: _variant(results, [run for run in runs if run.variant == variant], task, limit)
        for variant in dict.fromkeys(run.variant for run in runs)
    }
    return {"target": results.target, "runs": len(runs), "task": task, "variants": variants}


def command_for(results: Results, job: Record) -> str:
    """The command that explains one job."""
    keys = (results.layout.variant_column, "utilization", "taskset", "task", "job")
    options = (word for key in keys for word in (f"--{key}", str(job[key])))
    folder = f"./{results.folder}" if str(results.folder).startswith("-") else str(results.folder)
    return shlex.join(["dna", "explain", folder, *options, "-o", "job.png"])


def _shares_of_time(variants: dict[str, Record]) -> list[str]:
    rows = [
        [f"{name}, {title}", *(f"{parts[part] / sum(parts.values()):.1%}" for part in PARTS)]
        for name, each in variants.items()
        for key, title in (("missed", "all misses"), ("first_misses", "first misses"))
        if (parts := each[f"parts_of_{key}"])
        and each[key]
        and (key == "missed" or each[key] < each["missed"])
    ]
    if not rows:
        return [NOT_RECORDED.replace("This run is", "These runs are")]
    header = ["", *PART_NAMES.values()]
    return ["Where the late jobs' time went, from release to completion:", columns([header, *rows])]


def _listing(results: Results, listed: list[Record]) -> str:
    keys = (results.layout.variant_column, "utilization", "taskset", "task", "job", "core")
    times = ("late ms", "behind it", "execution ms", "longest delay")
    rows: list[list[object]] = [[*keys, *times]]
    for job in listed:
        lost = [(job[part], name) for part, name in PART_NAMES.items() if part in job][:-1]
        ns, name = max(lost, default=(0, ""))
        rows.append(
            [
                *(job[key] for key in keys),
                f"{(job['finish_ns'] - job['deadline_ns']) / 1e6:,.3f}",
                job["late_behind"],
                f"{job['execution_ns'] / 1e6:,.3f}",
                f"{ns / 1e6:,.3f} ms {name}" if ns else "-",
            ]
        )
    return columns(rows)


def describe_misses(results: Results, found: Record) -> str:
    variants, keys = found["variants"], ("jobs", "missed", "first_misses")
    counts = [[name, *(f"{each[key]:,}" for key in keys)] for name, each in variants.items()]
    lines = [
        f"Target: {results.target}.",
        columns([[results.layout.variant_column, "jobs", "missed", "first misses"], *counts]),
    ]
    if found["task"] is None and isinstance(results.file, Scenarios):
        lines.append("Only the watched tasks are counted. Choose any other with --task.")
    if len(results.finished) < len(results.planned):
        lines.append(f"Only {len(results.finished)} of {len(results.planned)} runs have finished.")
    if not (listed := [job for each in variants.values() for job in each["listed"]]):
        return "\n".join([*lines, "No job missed. To look at any job, give --task and --job."])
    firsts = sum(each["first_misses"] for each in variants.values())
    lines += [
        "A first miss is a late job that did not queue behind an earlier job of its own task.",
        "",
        *_shares_of_time(variants),
        "",
        f"{len(listed)} of {firsts:,} first misses, starting with the earliest on each core:",
        _listing(results, listed),
        '"Behind it" counts the jobs that then queued behind it and were late too.',
        "",
        f"To look at one: {command_for(results, listed[0])}",
    ]
    return "\n".join(lines)
