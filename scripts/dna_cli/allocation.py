# SPDX-License-Identifier: GPL-2.0-only
"""`dna allocate`: one decision by the hypervisor's allocator, explained."""

import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from dna_allocator import native
from dna_core.console import columns
from dna_core.errors import DnaError
from dna_tables.table import Table, read_table, to_bytes

_NUMBER = r"\d{1,20}(?:\.\d*)?(?:[eE]\+?\d{1,2})?"
LEGEND = (
    "Rates are millions of instructions a second: min with the minimum share, the next with this\n"
    "share, and max with the whole machine. Left is the time to the job's end with this share.\n"
    "A core with no ways runs its background work in the top two."
)


@dataclass(frozen=True)
class Core:
    table: Table
    done: int
    job: native.Job


def parse_core(text: str) -> Core | None:
    if text.lower() in ("idle", "-"):
        return None
    found = re.fullmatch(rf"(.+)@({_NUMBER})(?::(-?{_NUMBER})(?:ms)?)?", text, re.ASCII)
    if not found:
        raise DnaError(
            f"cannot read {text!r}: expected TABLE.dna@INSTRUCTION, "
            "TABLE.dna@INSTRUCTION:SLACK_MS or idle"
        )
    table, done = read_table(Path(found[1])), int(Decimal(found[2]))
    slack = int(Decimal(found[3]) * 1_000_000) if found[3] else native.NO_DEADLINE
    slack = max(-native.NO_DEADLINE, min(slack, native.NO_DEADLINE))
    return Core(table, done, native.Job(native.LoadedTable(to_bytes(table)), done, slack))


def parse_setting(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"(\w+)=(\d{1,10})", text, re.ASCII)):
        raise DnaError(f"cannot read {text!r}: expected NAME=WHOLE_NUMBER")
    return found[1], int(found[2])


@dataclass(frozen=True)
class Allocation:
    policy: str
    cores: Sequence[Core | None]
    limits: native.Limits
    decision: native.Decision
    masks: list[int]


def _load(number: int, core: Core, limits: native.Limits) -> native.Load:
    """A static policy needs a period, so use the slack, or without one the job's own worst time."""
    period = core.job.slack_ns
    if period == native.NO_DEADLINE:
        core.job.table.require(limits.ways, limits.bandwidth)
        period = max(1000, core.table.cells[limits.ways, limits.bandwidth].worst_ns)
    return native.Load(core.job.table, period, number)


def allocate(
    policy: str,
    cores: Sequence[Core | None],
    limits: native.Limits,
    cache_ways: int,
    settings: native.Settings | None = None,
) -> Allocation:
    planned = native.is_planned(policy)
    loads = [_load(n, core, limits) for n, core in enumerate(cores) if core and planned]
    decision = native.decide(
        policy, limits, [core.job if core else None for core in cores], loads, settings
    )
    own = native.lay_out([share.ways for share in decision.shares], cache_ways)
    masks = [mask or native.background_mask(cache_ways) for mask in own]
    return Allocation(policy, cores, limits, decision, masks)


def as_json(allocation: Allocation) -> str:
    pairs = zip(allocation.decision.shares, allocation.masks, strict=True)
    return json.dumps({"cores": [share._asdict() | {"mask": hex(mask)} for share, mask in pairs]})


def _steps(grants: Sequence[native.Grant]) -> list[str]:
    lines = []
    for (core, urgent), group in itertools.groupby(grants, lambda g: (g.core, g.urgent)):
        kinds = [grant.way for grant in group]
        why = "it would miss its deadline" if urgent else "its rate gains most"
        lines.append(f"  core {core}: +{sum(kinds)} ways, +{kinds.count(False)} bandwidth ({why})")
    return lines


def _remarks(allocation: Allocation) -> list[str]:
    busy = [(number, core.job) for number, core in enumerate(allocation.cores) if core]
    unset = [number for number, job in busy if job.slack_ns == native.NO_DEADLINE]
    if allocation.policy == "even":
        return ["  The busy cores share the rest equally."]
    if native.is_planned(allocation.policy):
        return [
            "  The rest goes where utilisation falls most. Slacks are taken as periods.",
            *(
                f"  core {n} has none, so its period is its worst time with everything"
                for n in unset
            ),
        ]
    if native.uses_demand(allocation.policy):
        return [
            f"  core {n} needs {job.demand(allocation.limits) / native.ONE:.0%} of its full speed"
            for n, job in busy
        ]
    if not native.uses_slack(allocation.policy):
        return []

    limits, others = allocation.limits, len(busy) - 1
    largest = (
        limits.ways - others * limits.min_ways,
        limits.bandwidth - others * limits.min_bandwidth,
    )
    rescues = ", so it is not rescued" * (allocation.policy == "dadna")
    lost = [number for number, job in busy if job.time_left(*largest) > job.slack_ns]
    return [
        *(f"  core {n} has no slack given, so it is never short of time" for n in unset),
        *(f"  core {n} misses its deadline with all it could get{rescues}" for n in lost),
    ]


def explain(allocation: Allocation) -> str:
    limits = allocation.limits
    rows: list[list[object]] = [
        ["core", "table", "instruction", "ways", "bandwidth", "mask"],
    ]
    rows[0] += ["min rate", "rate", "max rate", "left ms", "slack ms"]
    for number, core in enumerate(allocation.cores):
        share, mask = allocation.decision.shares[number], hex(allocation.masks[number])
        if core is None:
            rows.append([number, "idle", "-", *share, mask, *"-----"])
            continue
        job = core.job
        points = ((limits.min_ways, limits.min_bandwidth), share, (limits.ways, limits.bandwidth))
        slack = "-" if job.slack_ns == native.NO_DEADLINE else f"{job.slack_ns / 1e6:.2f}"
        rates = (f"{job.rate(*point) / 1e6:.1f}" for point in points)
        left = f"{job.time_left(*share) / 1e6:.2f}"
        rows.append([number, core.table.name, core.done, *share, mask, *rates, left, slack])

    lines = [
        f"{allocation.policy} shares {limits.ways} ways and {limits.bandwidth} bandwidth "
        f"partitions. Each busy core starts with {limits.min_ways} and {limits.min_bandwidth}.",
        *_steps(allocation.decision.grants),
    ]
    return "\n".join([*lines, *_remarks(allocation), "", columns(rows), "", LEGEND])
