# SPDX-License-Identifier: GPL-2.0-only
"""Runs in the JSON trace format, which Perfetto opens. Its times are microseconds."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from dna_core.outputs import FileKind
from dna_experiments.outcome import PARTS, Outcome
from dna_experiments.results import Results
from dna_experiments.spec import Run
from dna_report.jobs import task_label, turns_ns
from dna_report.slices import Window, slices

Event = dict[str, Any]
KIND = FileKind(
    "a trace from dna timeline",
    rb'\{"traceEvents": \[\{"ph": "M", "name": "process_name", "pid": 100, '
    rb'"args": \{"name": "\S+ on the ',
)


def _core_events(outcome: Outcome, core: int, window: Window) -> Iterator[Event]:
    """Times are whole microseconds, since rounded fractions could make neighbours overlap."""
    yield {"ph": "M", "name": "thread_name", "args": {"name": f"core {core}"}}
    for each in slices(outcome, core, window):
        start, end = each.start_ns // 1000, each.end_ns // 1000
        name = f"{outcome.tasks[each.task].program} (task {each.task})"
        details = {"job": each.job}
        if each.running < 1:
            name = f"{name}, partly blocked"
            details["running_percent"] = round(100 * each.running)
        yield {"ph": "X", "name": name, "ts": start, "dur": end - start, "args": details}

    for resource in ("ways", "bandwidth") if outcome.decisions else ():
        own = (outcome.decisions["core"] == core) & (outcome.decisions["time_ns"] < window[1])
        times, values = outcome.decisions["time_ns"][own], outcome.decisions[resource][own]
        first = max(int(np.searchsorted(times, window[0], side="right")) - 1, 0)
        for at in first + np.flatnonzero(np.diff(values[first:], prepend=-1)):
            ts = max(int(times[at]), window[0]) // 1000
            yield {"ph": "C", "name": f"core {core}", "ts": ts, "args": {resource: int(values[at])}}


def _task_events(outcome: Outcome, task: int, window: Window) -> Iterator[Event]:
    """A job's span begins when its turn comes, since spans on one track cannot overlap."""
    jobs = outcome.jobs | {"turn_ns": turns_ns(outcome.jobs)}
    own = (jobs["task"] == task) & (jobs["release_ns"] < window[1])
    own &= np.maximum(jobs["deadline_ns"], jobs["finish_ns"]) >= window[0]
    for row in np.column_stack([values[own] for values in jobs.values()]).tolist():
        job = dict(zip(jobs, row, strict=True))
        details = {"task": task, "job": job["job"]}
        is_late = job["finish_ns"] > job["deadline_ns"]
        marks = {"release": "release_ns", "missed" if is_late else "deadline": "deadline_ns"}
        for name, key in marks.items():
            if window[0] <= job[key] < window[1]:
                yield {"ph": "i", "s": "t", "name": name, "ts": job[key] // 1000, "args": details}
        start, end = max(job["turn_ns"], window[0]), min(job["finish_ns"], window[1])
        if start < end:
            name = f"job {job['job']}" + ", late" * is_late
            parts = {part: job[part] for part in PARTS if part in job}
            yield {"ph": "B", "name": name, "ts": start // 1000, "args": details | parts}
            yield {"ph": "E", "name": name, "ts": end // 1000}


def trace(results: Results, outcomes: Mapping[Run, Outcome], window: Window) -> dict[str, Any]:
    """A process for each variant, with a track for each core and task, and each core's counters."""
    events = []
    for number, (run, outcome) in enumerate(outcomes.items(), 1):
        pid, name = 100 * number, f"{run.variant} on the {results.target}"
        events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
        for core in range(results.cores(run)):
            place = {"pid": pid, "tid": pid + 1 + core}
            events += [event | place for event in _core_events(outcome, core, window)]
        for task, about in enumerate(outcome.tasks):
            place = {"pid": pid, "tid": 100 * pid + task}
            name = f"{task_label(results, outcome, task)} on core {about.core}"
            events.append({"ph": "M", "name": "thread_name", "args": {"name": name}, **place})
            events += [event | place for event in _task_events(outcome, task, window)]
    return {"traceEvents": events, "displayTimeUnit": "ms"}
