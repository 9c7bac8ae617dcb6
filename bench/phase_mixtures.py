# SPDX-License-Identifier: GPL-2.0-only
"""`dna phases --method paper` beside the same method with scikit-learn's mixtures and indices."""

import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import authors
from dna_core.console import columns
from dna_core.files import csv_text
from dna_core.findings import Findings
from dna_phasegen import Measurements, Options, cluster, make_table, read_measurements
from dna_phasegen.cleaning import trim
from dna_phasegen.mixture import Labels
from dna_profiler.windows import COLUMNS, Windows, trace
from planted import Planted, window_error

SEEDS = range(200, 212)
"""The code was tuned on seeds 100 to 109."""

Case = tuple[Path | Measurements, list[Windows]]
"""One configuration's runs, and others that are held out."""


def reference_labels(windows: Windows, seed: int) -> Labels:
    """What `label_windows` should give."""
    features = cluster.features_of(windows)
    distinct = len(np.unique(features, axis=0))
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fits = [
            GaussianMixture(k, random_state=seed).fit_predict(features)
            for k in cluster.candidate_ks(len(windows))
            if k <= distinct
        ]
    if not (fits := [labels for labels in fits if np.ptp(labels)]):
        return np.zeros(len(windows), dtype=np.int64)
    best = cluster.best_by_rank(
        [davies_bouldin_score(features, labels) for labels in fits],
        [calinski_harabasz_score(features, labels) for labels in fits],
    )
    return np.asarray(fits[best], dtype=np.int64)


def planted(scratch: Path) -> Iterator[Case]:
    """The runs are files, so that the times include reading them."""
    for seed in SEEDS:
        random, folder = np.random.default_rng(seed), scratch / f"program{seed}"
        program = Planted.draw(random)
        folder.mkdir()
        for number in range(100):
            rows = program.run(random).astype(int).tolist()
            (folder / f"w1-b1-run{number}.csv").write_text(csv_text(COLUMNS, rows))
        yield folder, [program.run(random) for _ in range(20)]


def freqmine(folder: Path) -> Iterator[Case]:
    """Every third configuration, with each of the five runs held out in its turn."""
    measurements = read_measurements(folder)
    for at, config in enumerate(sorted(measurements.sources)[::3]):
        runs = measurements.runs(*config)
        held = trim(trace("", runs.pop(at % len(runs))), Findings()).windows
        yield Measurements.from_arrays("freqmine", {(1, 1): runs}), [held]


def compare(title: str, cases: Iterable[Case]) -> None:
    methods = {"scikit-learn's": reference_labels, "ours": cluster.label_windows}
    scores: dict[str, list[tuple[float, float, int]]] = {name: [] for name in methods}
    same = []
    for source, held_out in cases:
        cells = []
        for name, method in methods.items():
            with patch.object(cluster, "label_windows", method):
                start = time.process_time()
                table = make_table(source, Options("paper"), workers=1, report=lambda _: None)
                seconds = time.process_time() - start
            cells.append(cell := table.cells[1, 1])
            error = float(np.mean([window_error(cell, run) for run in held_out]))
            scores[name].append((seconds, error, len(cell.phases)))
        same.append(cells[0] == cells[1])

    rows: list[list[object]] = [["mixtures", "CPU s", "held-out error", "phases"]]
    for name, own in scores.items():
        seconds, error, phases = np.mean(own, axis=0)
        rows.append([name, f"{seconds:.3f}", f"{error:.3%}", f"{phases:.1f}"])
    theirs, ours = (np.array(own)[:, 0] for own in scores.values())
    each = theirs / ours
    print(f"{title}: means for one configuration\n{columns(rows)}")
    print(f"{theirs.sum() / ours.sum():.1f} times as fast ({each.min():.1f} to {each.max():.1f})")
    print(f"The phases are identical in {sum(same)} of {len(same)} configurations\n", flush=True)


def main(scratch: Path) -> None:
    compare("Synthetic programs, 100 runs of 200 windows", planted(scratch))
    if folder := authors.data_set("freqmine-traces", scratch):
        compare("The authors' freqmine traces (hardware)", freqmine(folder))
    else:
        print(f"Skipping the authors' data, since {authors.VARIABLE} is not set.\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
