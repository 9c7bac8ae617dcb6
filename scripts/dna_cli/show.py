# SPDX-License-Identifier: GPL-2.0-only
"""What `dna show` prints about a table."""

import os
import shlex

import numpy as np

from dna_core.console import columns
from dna_core.errors import DnaError
from dna_core.files import csv_text
from dna_phasegen.importing import CSV_COLUMNS
from dna_tables.table import (
    Cell,
    Counted,
    LatencyCurve,
    MemoryUse,
    Table,
    ms_text,
    origin,
    printable,
    spans,
)

COUNTED = {
    Counted.GUEST: "the guest's misses",
    Counted.XEN: "Xen's misses",
    Counted.WRITE_BACKS: "write-backs, prefetches",
    Counted.STREAMING: "streaming stores",
}


def _ms(ns: int) -> str:
    return f"{ns / 1e6:.6f}"


def phases_csv(table: Table) -> str:
    rows = ((*config, *span) for config, cell in table.cells.items() for span in spans(cell.phases))
    return csv_text(CSV_COLUMNS, rows)


def memory_csv(table: Table) -> str:
    if not table.knows_memory:
        raise DnaError(f"table {table.name} holds no misses. Make it from measurements that do")
    rows = (
        (*config, first, last, *use)
        for config, cell in table.cells.items()
        for (first, last, _), use in zip(spans(cell.phases), cell.memory, strict=True)
    )
    return csv_text((*CSV_COLUMNS[:4], *MemoryUse._fields), rows)


def wcet_csv(table: Table) -> str:
    rows = ((*config, _ms(cell.worst_ns)) for config, cell in table.cells.items())
    return csv_text(("ways", "bandwidth", "ms"), rows)


def cells_csv(table: Table) -> str:
    rows = (
        (*config, int(c.measured), len(c.phases), _ms(c.mean_ns), _ms(c.worst_ns))
        for config, c in table.cells.items()
    )
    return csv_text(("ways", "bandwidth", "measured", "phases", "mean_ms", "worst_ms"), rows)


def _marks(most: int) -> list[int]:
    """The rows or columns of the grid that are shown."""
    return sorted({n for n in (1, 3, 5, 10, most) if n <= most})


def _time(cell: Cell) -> str:
    return f"{'' if cell.measured else '~'}{ms_text(cell.worst_ns)}"


def _spread(table: Table) -> str:
    shares = table.lengths[0], float(np.median(table.lengths)), float(np.mean(table.lengths))
    least, median, mean = (f"{share:.1%}" if share < 0.1 else f"{share:.0%}" for share in shares)
    return f"jobs have from {least} to 100% of that length, with median {median} and mean {mean}"


def _jobs(table: Table) -> dict[str, str]:
    """How its jobs differ from those of a command that is started afresh with one input."""
    facts = {}
    if table.lengths:
        facts["Spread"] = _spread(table)
    if table.is_warm:
        facts["Warm"] = "it is a loop, so its set-up is left out and jobs start with a warm cache"
    if table.is_learnt:
        facts["Learnt"] = "from a running system and not from a profile, so its times are estimates"
    if "threads" in table.notes:
        facts["Threads"] = f"{table.notes['threads']}, which share one vCPU and are all counted"
    return facts


def _program(recipe: object) -> dict[str, str]:
    facts = {}
    match recipe:
        case {"command": list(command)}:
            facts["Command"] = shlex.join(map(str, command))
    match recipe:
        case {"env": dict(env)}:
            facts["Env"] = shlex.join(f"{name}={value}" for name, value in env.items())
    match recipe:
        case {"supplies": {"stdin": str(path)}}:
            facts["Input"] = path
    match recipe:
        case {"inputs": list(inputs)}:
            facts["Inputs"] = ", ".join(map(str, inputs))
    if uses := _uses(recipe):
        facts["Uses"] = ", ".join(uses)
    return facts


def _uses(recipe: object) -> list[str]:
    """The files and variables that dna run would copy. The system's files are only counted."""

    def listed(record: object, key: str) -> list[str]:
        words = record.get(key) if isinstance(record, dict) else None
        return list(map(str, words)) if isinstance(words, list) else []

    supplies = recipe.get("supplies") if isinstance(recipe, dict) else None
    paths = [*map(os.path.normpath, listed(recipe, "files") + listed(supplies, "files"))]
    paths = [path for path in paths if path not in listed(recipe, "inputs")]
    own = [path for path in paths if not path.startswith(("/usr/", "/lib/", "/lib64/", "/bin/"))]
    rest = [f"{len(paths) - len(own)} of the system's files"] * (len(own) < len(paths))
    return [*(f"${name}" for name in listed(supplies, "variables")), *own, *rest]


def _memory(table: Table) -> str:
    if not table.knows_memory:
        return "not known"

    def totals(ways: int) -> str:
        cell = table.cells[ways, table.grid[1]]
        lengths = [last - first + 1 for first, last, _ in spans(cell.phases)]
        misses, lines, _ = np.array(lengths, dtype=float) @ np.array(cell.memory) / 1e6
        return f"{misses:,.0f} misses and {lines:,.0f} lines with {ways} way{'s' * (ways > 1)}"

    return ", ".join(map(totals, sorted({table.grid[0], 1}, reverse=True)))


def _latency(curve: LatencyCurve) -> str:
    if not curve.points:
        return "not known"
    mbps, wait_ns = curve.points[-1]
    load = f"{curve.cores} cores read {mbps} MB/s"
    return f"{curve.miss_ns} ns a miss, and {wait_ns} ns more when {load}"


def latency_text(curve: LatencyCurve) -> str:
    if not curve.points:
        return "There is no latency curve, because that needs two cores or more."
    mbps, waits = zip(*curve.points, strict=True)
    title = f"A miss takes {curve.miss_ns} ns on an empty bus. With {curve.cores} cores reading:"
    return f"{title}\n{columns([['MB/s in all', *mbps], ['ns added to a miss', *waits]])}"


def describe(table: Table) -> str:
    ways, bandwidth = table.grid
    notes = table.notes
    measured = sum(cell.measured for cell in table.cells.values())
    facts = {
        "Table": table.name,
        "Origin": origin(table),
        "Grid": f"{ways} ways x {bandwidth} bandwidth partitions, {measured} measured",
        "Phases": f"{table.phase_count} in all, "
        f"{len(table.cells[table.grid].phases)} with the whole machine",
        "Length": f"{table.cells[table.grid].phases[-1].last:,} instructions"
        + " in the longest job" * bool(table.lengths),
        **_jobs(table),
        "Counted": ", ".join(COUNTED[kind] for kind in table.counted) or "not known",
        "Blocked": "never, as far as was measured",
        "Memory": _memory(table),
        "Latency": _latency(table.latency),
    }
    if "prefetch" in notes:
        facts["Counted"] += f", with --prefetch {int(bool(notes['prefetch']))}"
    if table.blocked.worst_ns:
        mean, worst = (f"{ms_text(ns)} ms" for ns in table.blocked)
        facts["Blocked"] = f"{mean} a job on average and {worst} at worst, besides the times below"
    facts |= _program(notes.get("program"))
    if "runs" in notes:
        runs = " to ".join(
            dict.fromkeys(str(notes[k]) for k in ("runs", "most_runs") if k in notes)
        )
        jobs = f" of {notes['jobs']} job{'s' * (notes['jobs'] != 1)}" if "jobs" in notes else ""
        sampled = f"sampled every {notes.get('interval_us')} us"
        facts["Profile"] = f"{runs} run{'s' * (runs != '1')}{jobs} each, {sampled}"
    if "method" in notes:
        facts["Method"] = f"{notes['method']}, merging within {notes.get('merge_percent')}%"
    if "stall_percent" in notes:
        facts["Stalls"] = f"{notes['stall_percent']}% of its cycles when alone (its qos under mcfs)"
    if "aligned_ms" in notes:
        facts["Aligned"] = f"at cuts {notes['aligned_ms']} ms apart"

    lines = [f"{label + ':':9}{printable(fact)}" for label, fact in facts.items()]
    match notes.get("findings"):
        case dict(findings):
            lines += [f"{'Note:':9}{printable(f'{what} ({n})')}" for what, n in findings.items()]
    times = [
        [f"ways {w}", *(_time(table.cells[w, b]) for b in _marks(bandwidth))] for w in _marks(ways)
    ]
    grid = columns([["bandwidth", *_marks(bandwidth)], *times])
    filled = " (~ is filled in, not measured)" if measured < len(table.cells) else ""
    return "\n".join([*lines, "", f"Worst time in ms{filled}:", grid, ""])
