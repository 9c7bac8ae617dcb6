# SPDX-License-Identifier: GPL-2.0-only
"""From measurements to phase tables. docs/python.md describes the names here."""

from pathlib import Path
from typing import TYPE_CHECKING

from dna_core.console import say
from dna_core.errors import DnaError
from dna_core.findings import Findings, Report
from dna_phasegen.common_cuts import align
from dna_phasegen.generate import generate_table
from dna_phasegen.importing import import_table
from dna_phasegen.phases import Options
from dna_profiler.measurements import Measurements, read_measurements
from dna_tables.config import Config
from dna_tables.table import (
    Blocked,
    Cell,
    Counted,
    LatencyCurve,
    MemoryUse,
    Phase,
    Platform,
    Table,
    read_table,
    write_table,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "Blocked",
    "Cell",
    "Counted",
    "DnaError",
    "LatencyCurve",
    "Measurements",
    "MemoryUse",
    "Options",
    "Phase",
    "Platform",
    "Table",
    "align",
    "import_table",
    "make_table",
    "plot",
    "read_measurements",
    "read_table",
    "write_table",
]


def make_table(
    source: Measurements | Path | str,
    options: Options | None = None,
    *,
    grid: Config | None = None,
    workers: int | None = None,
    dask: str | None = None,
    report: Report = say,
    verbose: bool = False,
) -> Table:
    """What `dna phases` does. `report` is told of all that is dropped, repaired or filled in."""
    measurements = source if isinstance(source, Measurements) else read_measurements(source)
    findings = Findings()
    table = generate_table(measurements, options or Options(), grid, workers, dask, findings)
    findings.tell(report, verbose)
    return table


def plot(table: Table | Path | str, path: Path | str | None = None) -> "Figure":
    """What `dna show --plot` draws. It is saved too if there is a path."""
    from dna_phasegen.figures import draw  # Imported here because Matplotlib is slow to load.

    return draw(table if isinstance(table, Table) else read_table(table), path)
