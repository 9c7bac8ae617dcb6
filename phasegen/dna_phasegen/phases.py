# SPDX-License-Identifier: GPL-2.0-only
"""One configuration's phases, from its runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dna_core.errors import DnaError
from dna_core.findings import Findings
from dna_phasegen import cleaning
from dna_phasegen.alignment import Aligned, align
from dna_phasegen.curve import Curve
from dna_phasegen.segments import merge, segment
from dna_profiler.windows import NS, Trace, Windows
from dna_tables.table import Cell

DEFAULT_MERGE = {"segment": 5.0, "paper": 0.0}


@dataclass(frozen=True)
class Options:
    method: str = "segment"
    """Or "paper", for the paper's clustering."""
    merge: float | None = None
    """Neighbours whose rates differ by at most this percentage become one phase."""
    seed: int = 0
    """For the paper's clustering. Nothing else is random."""
    keep_idle: bool = False
    keep_outliers: bool = False

    def __post_init__(self) -> None:
        if self.method not in DEFAULT_MERGE:
            raise DnaError(f"the method is {' or '.join(DEFAULT_MERGE)}, not {self.method!r}")
        if not 0 <= self.merge_percent <= 100:
            raise DnaError(f"merge is a percentage from 0 to 100, not {self.merge}")

    @property
    def merge_percent(self) -> float:
        return DEFAULT_MERGE[self.method] if self.merge is None else float(self.merge)


def clean(
    runs: Sequence[Trace], options: Options, findings: Findings, undisturbed: bool = False
) -> list[Windows]:
    if not options.keep_idle:
        runs = [cleaning.trim(run, findings) for run in runs]
    if not options.keep_outliers:
        runs = cleaning.without_outliers(runs, findings, undisturbed)
    for run in runs:
        cleaning.report_wild_windows(run, findings)
    cleaning.report_disagreement(runs, findings)
    return [run.windows for run in runs]


def _by_segments(aligned: Aligned, tolerance: float) -> Curve:
    """Boundaries come from the typical run, and times from the mean."""
    typical, mean = aligned.typical, aligned.mean
    done, ns = segment(typical, tolerance)
    return Curve(done, ns + np.interp(done, mean.done, mean.ns - typical.ns))


def _by_clusters(aligned: Aligned, runs: Sequence[Windows], seed: int) -> Curve:
    """Section IV-D of the paper. All runs vote on the label of each piece of the curve."""
    from dna_phasegen.cluster import label_windows  # Here, as scikit-learn is slow to load.

    labels = np.split(
        label_windows(np.concatenate(runs), seed), np.cumsum([len(run) for run in runs])[:-1]
    )
    middles = (aligned.own[:, 1:] + aligned.own[:, :-1]) / 2
    votes = [
        own[np.searchsorted(Curve.of_run(run).done[1:], places)]
        for own, run, places in zip(labels, runs, middles, strict=True)
    ]
    winners = np.array([np.bincount(column).argmax() for column in np.array(votes).T])
    return aligned.mean.at(np.r_[True, winners[1:] != winners[:-1], True])


def find_phases(runs: Sequence[Windows], options: Options | None = None) -> Cell:
    """The phases' times add up to the mean time of the runs."""
    options = options or Options()
    aligned, tolerance = align(runs), options.merge_percent / 100
    if options.method == "segment":
        curve = _by_segments(aligned, tolerance)
    else:
        curve = _by_clusters(aligned, runs, options.seed)
        curve = merge(curve, tolerance) if tolerance else curve
    times = [run[:, NS].sum() for run in runs]
    return Cell(curve.phases(), round(float(np.mean(times))), round(max(times)))
