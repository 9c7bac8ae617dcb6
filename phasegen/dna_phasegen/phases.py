# SPDX-License-Identifier: GPL-2.0-only
"""From labelled windows to phases: section IV-D of the paper."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from dna_common.errors import DnaError
from dna_common.progress import Progress
from dna_phasegen.cluster import label_windows
from dna_phasegen.grid import Report, check_config, complete
from dna_phasegen.table import Cell, Phase, Platform, Table
from dna_profiler.profile import MANIFEST, Windows, read_profile, read_windows


def find_phases(runs: Sequence[Windows], seed: int = 0) -> Cell:
    """One configuration's phases. Their times add up to the mean time of its runs."""
    labels = np.split(
        label_windows(np.concatenate(runs), seed), np.cumsum([len(run) for run in runs])[:-1]
    )
    # Runs differ a little in length, so compare them by the fraction that is done.
    done = [np.cumsum(run[:, 1]) / run[:, 1].sum() for run in runs]
    elapsed = [np.cumsum(run[:, 0]) for run in runs]
    times = np.array([run[-1] for run in elapsed])
    total = round(float(np.mean([run[:, 1].sum() for run in runs])))

    # The median run's windows are the possible boundaries, and all runs vote on their labels.
    median = done[np.argsort(times, kind="stable")[len(runs) // 2]]
    ends = np.unique(np.rint(median * total).astype(np.int64))
    ends = ends[ends > 0]
    middles = (ends - np.diff(ends, prepend=0) / 2) / total
    votes = np.array(
        [own[np.searchsorted(d, middles)] for own, d in zip(labels, done, strict=True)]
    )
    winners = np.array([np.bincount(column).argmax() for column in votes.T])
    lasts = ends[np.append(winners[1:] != winners[:-1], True)]

    reached = np.mean(
        [
            np.interp(lasts / total, np.append(0, d), np.append(0, t))
            for d, t in zip(done, elapsed, strict=True)
        ],
        axis=0,
    )
    rates = np.diff(lasts, prepend=0) * 1e9 / np.maximum(np.diff(reached, prepend=0), 1)
    phases = (Phase(int(n), max(1, round(rate))) for n, rate in zip(lasts, rates, strict=True))
    return Cell(tuple(phases), round(float(times.mean())), int(times.max()))


def _cell_from_files(paths: Sequence[Path], seed: int) -> Cell:
    return find_phases([read_windows(path) for path in paths], seed)


def table_from_profile(
    folder: Path, report: Report, seed: int = 0, workers: int | None = None, partial: bool = False
) -> Table:
    profile = read_profile(folder, partial)
    about = profile.about
    try:
        host = about["platform"]
        platform = Platform(str(host["cpu"]), int(host["way_kib"]), int(host["unit_mbps"]))
    except (KeyError, TypeError, ValueError) as error:
        raise DnaError(f"{MANIFEST.path(folder)} is damaged: check its platform") from error
    for config, paths in profile.runs.items():
        check_config(config, paths[0])

    progress = Progress(f"Finding the phases of {about['name']}", len(profile.runs))
    found = Parallel(n_jobs=workers or -1, return_as="generator")(
        delayed(_cell_from_files)(paths, seed) for paths in profile.runs.values()
    )
    cells = {}
    for config, cell in zip(profile.runs, found, strict=True):
        cells[config] = cell
        progress.advance()

    notes = {key: about.get(key) for key in ("target", "program", "digest", "interval_us")}
    notes["runs"] = min(map(len, profile.runs.values()))
    return Table(str(about["name"]), complete(cells, report), platform, notes)
