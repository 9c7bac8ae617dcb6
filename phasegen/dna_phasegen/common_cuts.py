# SPDX-License-Identifier: GPL-2.0-only
"""Moving every configuration's phase boundaries onto the same instructions."""

from dataclasses import replace

import numpy as np

from dna_core.errors import DnaError
from dna_phasegen.curve import Curve
from dna_phasegen.memory import Demand, with_memory, with_throttling
from dna_tables.table import Table

MAX_CUTS = 10**6


def align(table: Table, every_ms: float) -> Table:
    """The cuts are `every_ms` apart in a run with everything. Each configuration keeps its time."""
    full = Curve.of_phases(table.cells[table.grid].phases)
    if not (min_ms := full.ns[-1] / 1e6 / MAX_CUTS) <= every_ms < np.inf:
        raise DnaError(f"cuts must be at least {min_ms:.2g} ms apart here, not {every_ms:g}")
    cuts = np.rint(np.interp(np.arange(0, full.ns[-1], every_ms * 1e6), full.ns, full.done))

    cells = {}
    for config, cell in table.cells.items():
        curve = Curve.of_phases(cell.phases)
        # The cuts on both sides of a boundary stay, so that only that stretch is blurred.
        after = np.searchsorted(cuts, curve.done[1:-1])
        near = cuts[np.clip(np.append(after - 1, after), 0, len(cuts) - 1)]
        done = np.union1d(near[near < curve.done[-1]], curve.done[[0, -1]])
        phases = Curve(done, np.interp(done, curve.done, curve.ns)).phases()
        cells[config] = with_memory(replace(cell, phases=phases), [Demand.of_cell(cell)])
    cells = with_throttling(cells)
    return replace(table, cells=cells, notes=table.notes | {"aligned_ms": every_ms})
