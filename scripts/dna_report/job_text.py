# SPDX-License-Identifier: GPL-2.0-only
"""One job's facts, in words and small tables."""

import textwrap
from collections.abc import Iterator

from dna_core.console import columns
from dna_experiments.outcome import PARTS
from dna_experiments.results import SCENARIOS, Results
from dna_report.jobs import task_label
from dna_report.misses import NOT_RECORDED, command_for
from dna_report.one_job import Explained, Record
from dna_report.slices import SCENARIO_LIMITS

MEANINGS = {
    "queued_ns": "queued behind its own task",
    "preempted_ns": "preempted by other jobs",
    "blocked_ns": "blocked",
    "throttled_ns": "throttled",
    "xen_ns": "interrupted by Xen",
    "housekeeping_ns": "waiting for housekeeping",
    "running_ns": "running",
}
SOURCES = {
    "decisions": "The table's figures at its shares follow each decision that was made as it ran.",
    "mean": "No logged decision covers it, so the table's figures are those at its mean share.",
    None: "",
}


def _ms(ns: float) -> str:
    return f"{ns / 1e6:,.3f}"


def _paragraph(*sentences: str) -> str:
    return textwrap.fill(" ".join(filter(None, sentences)), 100, break_on_hyphens=False)


def heading(results: Results, explained: Explained) -> str:
    job, task = explained.facts, task_label(results, explained.outcome, explained.task)
    late_ns = job["finish_ns"] - job["deadline_ns"]
    verdict = "missed its deadline" if late_ns > 0 else "met its deadline"
    return (
        f"Job {job['job']} of {task} on core {job['core']}, under "
        f"{job[results.layout.variant_column]}, {verdict} by {_ms(abs(late_ns))} ms."
    )


def _parts(job: Record) -> str:
    """The running total is rounded, and not each part, so that the rows add up as printed."""
    response_ns, rows, before_ns = job["finish_ns"] - job["release_ns"], [["", "ms", "share"]], 0
    for part in PARTS:
        us = round((before_ns + job[part]) / 1e3) - round(before_ns / 1e3)
        rows.append([MEANINGS[part], _ms(us * 1e3), f"{job[part] / response_ns:.1%}"])
        before_ns += job[part]
    return columns([*rows, ["response", _ms(round(response_ns / 1e3) * 1e3), "100.0%"]])


def _cause(job: Record) -> str:
    """For a late job, say which of its delays were each longer than its lateness."""
    if (late_ns := job["finish_ns"] - job["deadline_ns"]) <= 0:
        return ""
    if job["running_ns"] > job["deadline_ns"] - job["release_ns"]:
        return "Its running time alone was longer than its deadline allows."
    delays = sorted((p for p in PARTS[:-1] if job[p] >= late_ns), key=lambda p: -job[p])
    if not delays:
        return "No one delay was as long as its lateness: it took several together."
    each = ", or ".join(MEANINGS[part] for part in delays)
    return f"It was late by less than the time that it spent {each}."


def _neighbours(results: Results, job: Record) -> Iterator[str]:
    def listed(due_later: bool) -> str:
        others = (each for each in job["others_on_core"] if each["due_later"] == due_later)
        return ", ".join(f"{each['task']} for about {each['ns'] / 1e6:,.1f} ms" for each in others)

    if earlier := listed(False):
        yield f"It was preempted by {earlier}."
    if later := listed(True):
        yield f"While it was blocked or in the background, its core ran {later}."
    if count := job.get("preemptions"):
        yield f"It lost the core {'once' if count == 1 else f'{count} times'} after it had begun."
    if not job["decisions_logged"]:
        if results.layout is SCENARIOS and job.get("preempted_ns", 1):
            yield f"Note that {SCENARIO_LIMITS}."
        elif earlier or later:
            yield "Decisions were not logged, so the tasks and their times are as EDF implies."


def _share(job: Record) -> str:
    if (ways := job["mean_ways"]) is None:
        return "Its ways and bandwidth were not recorded."
    if not ways and not job["mean_bandwidth"]:
        return "No policy partitioned the cache or the bandwidth."
    return (
        f"On average it had {ways:.1f} ways and {job['mean_bandwidth']:.1f} bandwidth partitions."
    )


def _comparison(job: Record, table: Record) -> str:
    costs = {
        "this job": job,
        "table, at its shares": table["at_its_shares"],
        "table, whole machine": table["whole_machine"],
    }
    rows = [["", "execution ms", "blocked ms", "cache misses", "instructions"]]
    for name, cost in costs.items():
        if cost:
            blocked = (job if cost is job else table).get("blocked_ns")
            times = ("-" if ns is None else _ms(ns) for ns in (cost["execution_ns"], blocked))
            counts = cost.get("misses"), cost["instructions"]
            rows.append([name, *times, *("-" if n is None else f"{n:,}" for n in counts)])
    return columns(rows)


def _against(job: Record, table: Record) -> Iterator[str]:
    whole, own = table["whole_machine"], table["at_its_shares"]
    yield "Execution time is the time for which it held its core, even if throttled or interrupted."
    if own:
        cost_ns = own["execution_ns"] - whole["execution_ns"]
        yield f"By its table, its shares cost it {_ms(cost_ns)} ms against the whole machine."
    base = own or whole
    over_ns = job["execution_ns"] - base["execution_ns"]
    yield (
        f"It took {_ms(abs(over_ns))} ms ({abs(over_ns) / max(1, base['execution_ns']):.1%}) "
        f"{'less' if over_ns < 0 else 'more'} than its table gives "
        f"{'at those shares' if own else 'with the whole machine'}."
    )
    if base["misses"] is None:
        yield "Its table does not hold cache misses."
    elif (extra := job.get("misses", 0) - base["misses"]) > 0 and table["miss_ns"]:
        yield (
            f"Its {extra:,} extra cache misses would take {_ms(extra * table['miss_ns'])} ms "
            "on an empty bus."
        )
    yield SOURCES[table["shares_from"]]


def describe_job(results: Results, explained: Explained) -> str:
    job, program = explained.facts, explained.outcome.tasks[explained.task].program
    times = (_ms(job[key]) for key in ("release_ns", "deadline_ns", "finish_ns"))
    lines = [
        f"Target: {results.target}. Task set {job['taskset']} at {job['utilization']}.",
        heading(results, explained),
        "It was released at {} ms, was due at {} ms and ended at {} ms.".format(*times),
        "",
    ]
    if explained.outcome.has_parts:
        lines += [_parts(job), "", _paragraph(_cause(job), *_neighbours(results, job), _share(job))]
    else:
        lines.append(_paragraph(NOT_RECORDED, *_neighbours(results, job), _share(job)))

    if table := job["table"]:
        lines += ["", _comparison(job, table), "", _paragraph(*_against(job, table))]
    else:
        misses = f", with {job['misses']:,} cache misses" if "misses" in job else ""
        lines.append(f"Its execution time was {_ms(job['execution_ns'])} ms{misses}.")
        lines.append(f"The folder holds no table for {program} to compare that with.")
    if (first := job["backlog_began_with"]) is not None:
        command = command_for(results, job | {"job": first})
        lines += ["", f"It queued in a backlog that job {first} began: {command}"]
    elif others := [each["longest"] for each in job["others_on_core"] if not each["due_later"]]:
        lines += [
            "",
            f"To look at a job that preempted it: {command_for(results, job | others[0])}",
        ]
    return "\n".join(lines)
