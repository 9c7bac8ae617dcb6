# SPDX-License-Identifier: GPL-2.0-only
"""Grouping windows that behave alike: section IV-C of the paper."""

import math
import warnings
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from dna_phasegen.curve import Floats
from dna_phasegen.mixture import Labels, Mixtures
from dna_profiler.windows import TRAFFIC, Windows

MAX_K = 30
WINDOWS_PER_CLUSTER = 5


def candidate_ks(windows: int) -> range:
    return range(2, min(MAX_K, windows // WINDOWS_PER_CLUSTER) + 1)


def best_by_rank(davies_bouldin: Sequence[float], calinski_harabasz: Sequence[float]) -> int:
    """The position with the best sum of the two ranks, and on a tie the last."""
    ranks = [
        sum(other < low for other in davies_bouldin)
        + sum(other > high for other in calinski_harabasz)
        for low, high in zip(davies_bouldin, calinski_harabasz, strict=True)
    ]
    return min(reversed(range(len(ranks))), key=ranks.__getitem__)


def quality(features: Floats, labels: Labels) -> tuple[float, float]:
    """The Davies-Bouldin and Calinski-Harabasz indices of two or more clusters.

    They equal scikit-learn's, whose functions would take longer than fitting the mixtures does.
    """
    labels = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]  # Skip the empty clusters.
    sizes = np.bincount(labels)
    centres = np.array([np.bincount(labels, feature) for feature in features.T]) / sizes
    squares = ((features.T - centres.take(labels, axis=1)) ** 2).sum(axis=0)

    spreads = np.bincount(labels, np.sqrt(squares)) / sizes
    distances = np.linalg.norm(centres[:, :, None] - centres[:, None, :], axis=0)
    overlaps = (spreads[:, None] + spreads) / np.where(distances > 0, distances, np.inf)
    davies_bouldin = float(overlaps.max(axis=1).mean())

    between = ((centres.T - features.mean(axis=0)) ** 2).sum(axis=1) @ sizes / (len(sizes) - 1)
    within = squares.sum() / (len(labels) - len(sizes))
    return davies_bouldin, float(between / within) if within else 1.0


def features_of(windows: Windows) -> Floats:
    # Cluster rates and not counts, since a run's first and last windows are short.
    rates = windows[:, 1:TRAFFIC] / np.maximum(windows[:, :1], 1)
    rates = rates[:, ~np.isnan(rates).all(axis=0)]
    rates = np.where(np.isnan(rates), np.nanmedian(rates, axis=0), rates)
    return np.asfortranarray(StandardScaler().fit_transform(rates))


def clusterings(features: Floats, seed: int) -> Iterator[Labels]:
    """One for each k. Each is fitted to all the windows, since a sample could miss a rare phase."""
    distinct = len(np.unique(features, axis=0))
    usable = (k for k in candidate_ks(len(features)) if k <= distinct)
    mixtures, points = Mixtures(features), np.ascontiguousarray(features)
    centred = points - points.mean(axis=0)  # As KMeans does, so that ties round the same way.
    # EM starts from k-means, and that from k-means++, which picks centres one after another, each
    # as the best of 2 + log(k) trials. So all k with the same number of trials can share one list.
    for trials, group in groupby(usable, lambda k: 2 + int(math.log(k))):
        ks = list(group)
        _, picked = kmeans_plusplus(centred, ks[-1], random_state=seed, n_local_trials=trials)
        for k in ks:
            yield mixtures.fit(KMeans(k, init=points[picked[:k]], n_init=1).fit(points).labels_)


def label_windows(windows: Windows, seed: int) -> Labels:
    features = features_of(windows)
    # On so little data threads only get in each other's way.
    with threadpool_limits(1), warnings.catch_warnings():
        # A start with fewer than k clusters still gives a candidate, which the indices will judge.
        warnings.simplefilter("ignore", ConvergenceWarning)
        candidates = [labels for labels in clusterings(features, seed) if np.ptp(labels)]
        scores = [quality(features, labels) for labels in candidates]
    if not candidates:
        return np.zeros(len(windows), dtype=np.int64)
    return candidates[best_by_rank(*zip(*scores, strict=True))]
