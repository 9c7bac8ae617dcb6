# SPDX-License-Identifier: GPL-2.0-only
"""Making measured configurations into the full, bounded grid that a table must be."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dna_allocator.native import MAX_BANDWIDTH, MAX_PHASES, MAX_WAYS
from dna_common.errors import DnaError
from dna_phasegen.table import Cell, Config, Phase, configs

Report = Callable[[str], None]
"""Told of whatever is filled in, dropped or repaired."""


def check_config(config: Config, where: object) -> Config:
    if not (1 <= config[0] <= MAX_WAYS and 1 <= config[1] <= MAX_BANDWIDTH):
        raise DnaError(
            f"{where}: {config[0]} ways and {config[1]} bandwidth partitions are outside "
            f"1 to {MAX_WAYS} and 1 to {MAX_BANDWIDTH}"
        )
    return config


def _nearest(measured: Sequence[Config], wanted: Config) -> Config:
    """The one that exceeds it least, so that times err on the slow side where they can."""
    return min(
        measured,
        key=lambda c: (
            max(c[0] / wanted[0], 1) * max(c[1] / wanted[1], 1),
            abs(c[0] - wanted[0]) + abs(c[1] - wanted[1]),
            c,
        ),
    )


def _merge_down(phases: Sequence[Phase], most: int) -> tuple[Phase, ...]:
    """Drop the boundaries at which the rate changes least, keeping the total time."""
    lasts = np.array([phase.last for phase in phases])
    rates = np.array([phase.rate for phase in phases], dtype=float)
    times = np.cumsum(np.diff(lasts, prepend=0) / rates)
    change = np.append(np.abs(np.diff(np.log(rates))), np.inf)
    kept = np.sort(np.argsort(change, kind="stable")[-most:])
    merged = np.diff(lasts[kept], prepend=0) / np.diff(times[kept], prepend=0)
    return tuple(Phase(int(n), max(1, round(r))) for n, r in zip(lasts[kept], merged, strict=True))


def complete(measured: dict[Config, Cell], report: Report) -> dict[Config, Cell]:
    ways, bandwidth = max(c[0] for c in measured), max(c[1] for c in measured)
    cells = {
        config: measured.get(config)
        or replace(measured[_nearest(list(measured), config)], measured=False)
        for config in configs(ways, bandwidth)
    }
    if missing := [config for config in cells if config not in measured]:
        report(
            f"{len(missing)} of {len(cells)} configurations were not measured, the first being "
            f"{missing[0][0]} x {missing[0][1]}; each copies the nearest that was"
        )

    lengths = {cell.phases[-1].last: config for config, cell in measured.items()}
    if max(lengths) > 1.2 * min(lengths):
        ends = (f"{n:,} at {lengths[n][0]} x {lengths[n][1]}" for n in (min(lengths), max(lengths)))
        report(f"configurations disagree on the program's instructions: {' and '.join(ends)}")

    counts = np.array([len(cell.phases) for cell in cells.values()])
    if counts.sum() <= MAX_PHASES:
        return cells
    most = max(n for n in range(1, MAX_PHASES + 1) if np.minimum(counts, n).sum() <= MAX_PHASES)
    report(
        f"{counts.sum()} phases pass the limit of {MAX_PHASES}, so the most alike neighbours "
        f"were merged until no configuration has more than {most}"
    )
    return {
        config: replace(cell, phases=_merge_down(cell.phases, most))
        if len(cell.phases) > most
        else cell
        for config, cell in cells.items()
    }
