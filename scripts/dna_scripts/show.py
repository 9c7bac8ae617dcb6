# SPDX-License-Identifier: GPL-2.0-only
"""What `dna show` prints about a table."""

import shlex

from dna_common.files import csv_text
from dna_phasegen.importing import CSV_COLUMNS
from dna_phasegen.table import Cell, Table, spans
from dna_scripts.report import columns


def phases_csv(table: Table) -> str:
    rows = ((*config, *span) for config, cell in table.cells.items() for span in spans(cell.phases))
    return csv_text(CSV_COLUMNS, rows)


def wcet_csv(table: Table) -> str:
    rows = ((*config, f"{cell.worst_ns / 1e6:.6f}") for config, cell in table.cells.items())
    return csv_text(("ways", "bandwidth", "ms"), rows)


def _marks(most: int) -> list[int]:
    return sorted({n for n in (1, 3, 5, 10, most) if n <= most})


def _time(cell: Cell) -> str:
    return f"{'' if cell.measured else '~'}{cell.worst_ns / 1e6:.1f}"


def describe(table: Table) -> str:
    ways, bandwidth = table.grid
    platform, notes = table.platform, table.notes
    measured = sum(cell.measured for cell in table.cells.values())
    facts = {
        "Table": table.name,
        "Origin": f"{notes.get('target', 'unknown target')}: {platform.cpu}, "
        f"ways of {platform.way_kib} KiB, partitions of {platform.unit_mbps} MB/s"
        if platform.cpu
        else f"unknown (imported from {notes.get('imported_from', 'elsewhere')})",
        "Grid": f"{ways} ways x {bandwidth} bandwidth partitions, {measured} measured",
        "Phases": f"{table.phase_count} in all, "
        f"{len(table.cells[table.grid].phases)} with the whole machine",
        "Length": f"{table.cells[table.grid].phases[-1].last:,} instructions",
    }
    match notes.get("program"):
        case {"command": list(command)}:
            facts["Command"] = shlex.join(map(str, command))
    if "runs" in notes:
        facts["Profile"] = f"{notes['runs']} run(s) each, sampled every {notes['interval_us']} us"

    times = [
        [f"ways {w}", *(_time(table.cells[w, b]) for b in _marks(bandwidth))] for w in _marks(ways)
    ]
    lines = [f"{label + ':':9}{fact}" for label, fact in facts.items()]
    grid = columns([["bandwidth", *_marks(bandwidth)], *times])
    copied = " (~ is copied, not measured)" if measured < len(table.cells) else ""
    return "\n".join([*lines, "", f"Worst time in ms{copied}:", grid, ""])
