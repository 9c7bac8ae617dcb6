# SPDX-License-Identifier: GPL-2.0-only
"""How well tables match what was planted, measured or held out."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import authors
from dna_core.console import columns
from dna_core.findings import Findings
from dna_phasegen import Table, import_table, make_table, read_measurements
from dna_phasegen.cleaning import trim
from dna_phasegen.grid import complete
from dna_phasegen.phases import Options, find_phases
from dna_profiler.windows import NS, trace
from dna_tables.config import Config
from dna_tables.table import configs, run_time_ns, to_bytes
from planted import Planted, window_error


def quietly(_: str) -> None:
    pass


def planted() -> None:
    rows: list[list[object]] = [
        ["method", "runs", "programs", "passed", "worst boundary", "most phases", "time error"]
    ]
    cases = [("segment", runs, 500) for runs in (1, 2, 5, 100)] + [("paper", 5, 10)]
    for method, runs, programs in cases:
        scores = []
        for seed in range(programs):
            random = np.random.default_rng(seed)
            program = Planted.draw(random)
            extra = random.uniform(-1, 1, runs) * (seed % 3 == 0)
            windows = [program.longer(n).run(random, jitter=0.2 * (seed % 2)) for n in extra]
            cell = find_phases(windows, Options(method))
            error = run_time_ns(cell.phases) / np.mean([run[:, NS].sum() for run in windows]) - 1
            scores.append((program.worst_boundary(cell), program.excess(cell), abs(error)))
        passed = sum(off <= 1 and excess <= 2 for off, excess, _ in scores)
        off, excess, error = np.max(scores, axis=0)
        worst = f"{off:.2f} windows", f"{excess:.2f} x planted", f"{error:.4%}"
        rows.append([method, runs, programs, passed, *worst])
    print(f"Synthetic programs with planted phases and 3% noise\n{columns(rows)}\n")


def freqmine(folder: Path) -> None:
    """The authors' phases follow the first run, so the other four are held out in turn."""
    measurements, theirs = read_measurements(folder), import_table(folder, quietly)
    tables = [make_table(measurements, workers=n, report=quietly) for n in (1, 2, 3)]
    scores: dict[str, list[tuple[float, float, int]]] = {}
    drift = 0.0
    for config in measurements.sources:
        runs = [trim(trace("", run), Findings()).windows for run in measurements.runs(*config)]
        mean_ns = float(np.mean([run[:, NS].sum() for run in runs]))
        drift = max(drift, abs(run_time_ns(tables[0].cells[config].phases) / mean_ns - 1))
        for out, held in list(enumerate(runs))[1:]:
            for name, cell in {
                "the authors' phases, idle ends cut": theirs.cells[config],
                "ours, from the first run": find_phases(runs[:1]),
                "ours, from the other four": find_phases(runs[:out] + runs[out + 1 :]),
            }.items():
                total = abs(run_time_ns(cell.phases) / held[:, NS].sum() - 1)
                score = window_error(cell, held), total, len(cell.phases)
                scores.setdefault(name, []).append(score)

    rows: list[list[object]] = [["", "error by window", "error in run time", "phases"]]
    for name, own in scores.items():
        by_window, total, phases = np.mean(own, axis=0)
        rows.append([name, f"{by_window:.2%}", f"{total:.2%}", f"{phases:.1f}"])
    print(f"The authors' freqmine traces (hardware): means over held-out runs\n{columns(rows)}")
    print(f"Table against the mean of its trimmed runs, at worst: {drift:.4%}")
    print(f"Different files from 1, 2 and 3 workers: {len(set(map(to_bytes, tables))) - 1}\n")


def _errors(table: Table, chosen: list[Config]) -> list[float]:
    cells = complete({c: table.cells[c] for c in chosen}, table.grid, Findings(), 0.05)
    return [
        abs(run_time_ns(cell.phases) / table.cells[config].mean_ns - 1)
        for config, cell in cells.items()
        if not cell.measured
    ]


def sparse_sweeps(tables: Iterator[tuple[str, Table]]) -> None:
    """Plain interpolation, which is used where the traffic is unknown."""
    rows: list[list[object]] = [["table", "mean error", "worst"]]
    for name, table in tables:
        errors = _errors(table, [c for c in configs(*table.grid) if not c[0] % 2 + c[1] % 2])
        rows.append([name, f"{np.mean(errors):.1%}", f"{max(errors):.1%}"])
    print(f"Run times interpolated from every second row and column\n{columns(rows)}\n")


def full_tables(scratch: Path) -> Iterator[tuple[str, Table]]:
    for name in ("canneal-2021", "tables-2024"):
        if folder := authors.data_set(name, scratch):
            for program in sorted(folder.iterdir()):
                yield f"the authors' {program.name} {name[-4:]}", import_table(program, quietly)


def main(scratch: Path) -> None:
    planted()
    if folder := authors.data_set("freqmine-traces", scratch):
        freqmine(folder)
        sparse_sweeps(full_tables(scratch))
    else:
        print(f"Skipping the authors' data, since {authors.VARIABLE} is not set.\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
