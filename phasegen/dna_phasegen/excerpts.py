# SPDX-License-Identifier: GPL-2.0-only
"""A few of the measured windows, kept in a table's notes so that it can be drawn by itself."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dna_core.errors import DnaError
from dna_phasegen.alignment import median_run
from dna_profiler.windows import TRAFFIC, Windows, trace
from dna_tables.config import Config
from dna_tables.table import Table

MAX_WINDOWS = 500


def configs_to_show(measured: Iterable[Config], grid: Config) -> list[Config]:
    """As in the paper's figure 1: those nearest to 10% and to 90% of both resources."""
    choices = sorted(measured)
    goals = [(share * grid[0], share * grid[1]) for share in (0.1, 0.9)]
    return sorted({min(choices, key=lambda config: math.dist(config, goal)) for goal in goals})


def excerpt(config: Config, runs: Sequence[Windows]) -> dict[str, Any]:
    """The median run and as many others as fit. In a long run, windows are added together."""
    first = median_run(runs)
    step = math.ceil(len(runs[first]) / MAX_WINDOWS)
    kept, room = [], MAX_WINDOWS
    for run in (*runs[first:], *runs[:first]):
        rows = np.add.reduceat(run[:, :TRAFFIC], range(0, len(run), step)).tolist()
        if (room := room - len(rows)) < 0:
            break
        kept.append([[None if math.isnan(n) else round(n) for n in row] for row in rows])
    return {"ways": config[0], "bandwidth": config[1], "runs": kept}


def stored_runs(table: Table) -> dict[Config, list[Windows]]:
    try:
        found = {
            (one["ways"], one["bandwidth"]): [trace("", rows).windows for rows in one["runs"]]
            for one in table.notes.get("excerpts", [])
        }
    except (DnaError, KeyError, TypeError, ValueError) as error:
        raise DnaError(f"the windows in the notes of table {table.name} are damaged") from error
    return {config: runs for config, runs in found.items() if config in table.cells}
