# SPDX-License-Identifier: GPL-2.0-only
"""The paper's clustering, checked against scikit-learn's mixtures and indices."""

import numpy as np
import pytest
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from dna_phasegen import Options, cluster, mixture
from dna_phasegen.cluster import clusterings, features_of, label_windows, quality
from dna_phasegen.phases import find_phases
from helpers import steady
from phase_mixtures import reference_labels
from planted import Planted


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


def windows_of(seed, runs):
    random = np.random.default_rng(seed)
    program = Planted.draw(random)
    return np.concatenate([program.run(random) for _ in range(runs)])


@pytest.mark.parametrize("counters", [1, 2, 3])
def test_each_k_gives_the_labels_of_scikit_learns_mixture(counters, monkeypatch):
    monkeypatch.setattr(mixture, "BLOCK", 256)
    features = features_of(windows_of(counters, 3))[:, :counters]
    found = dict(zip(range(2, 31), clusterings(features, 7), strict=True))
    for k in (2, 3, 7, 8, 20, 21, 30):  # The ends of the groups that share their first centres.
        assert (found[k] == GaussianMixture(k, random_state=7).fit_predict(features)).all(), k


def test_the_chosen_clustering_is_scikit_learns_even_with_a_wild_window_and_a_constant_counter():
    windows = windows_of(4, 1)[::2]
    windows[:, 2] = 0
    windows[40, 1] *= 1000
    assert (label_windows(windows, 3) == reference_labels(windows, 3)).all()


@pytest.mark.parametrize(
    ("points", "labels"),
    [
        (np.random.default_rng(0).normal(3, 1, (60, 3)), [0, 2, 2, 5] * 15),
        ([[0.0], [0], [1], [1]], [0, 0, 1, 1]),
        ([[-1.0], [1], [-2], [2], [7]], [0, 0, 1, 1, 2]),
    ],
    ids=["empty clusters", "no spread", "equal centres"],
)
def test_the_indices_are_scikit_learns(points, labels):
    expected = davies_bouldin_score(points, labels), calinski_harabasz_score(points, labels)
    assert quality(np.array(points), np.array(labels)) == pytest.approx(expected)


def test_a_component_that_starts_with_no_points_stays_empty():
    start = np.repeat([0, 2], 5)
    assert (mixture.Mixtures(start[:, None] - 1.0).fit(start) == start).all()


def test_the_seed_alone_decides_the_clusterings(monkeypatch):
    monkeypatch.setattr(cluster, "MAX_K", 10)
    features = features_of(windows_of(5, 1))
    first, again, other = (np.array(list(clusterings(features, seed))) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_a_phase_of_one_window_in_a_thousand_is_found_among_20000_windows():
    noise = np.random.default_rng(0)
    run = steady((400, 900_000), (1, 100_000), (299, 900_000), (300, 500_000))
    runs = [run * np.c_[np.ones(1000), noise.normal(1, 0.001, (1000, 3))] for _ in range(20)]
    for own in runs:
        own[:, 1] = run[:, 1]  # A drift of a tenth of a window would blur the short phase.
        own[400, 3] *= 5
    cell = find_phases(runs, Options("paper"))
    rates = [cell.rate_at(at) for at in (359_900_000, 360_050_000, 360_200_000)]
    assert rates == pytest.approx([900e6, 100e6, 900e6], rel=0.01)
