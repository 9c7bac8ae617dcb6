# SPDX-License-Identifier: GPL-2.0-only
"""Grouping windows that behave alike: section IV-C of the paper."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from dna_profiler.windows import TRAFFIC, Windows

MAX_K = 30
WINDOWS_PER_CLUSTER = 5

Labels = NDArray[np.int64]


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


def label_windows(windows: Windows, seed: int) -> Labels:
    # Cluster rates and not counts, since a run's first and last windows are short.
    rates = windows[:, 1:TRAFFIC] / np.maximum(windows[:, :1], 1)
    rates = rates[:, ~np.isnan(rates).all(axis=0)]
    rates = np.where(np.isnan(rates), np.nanmedian(rates, axis=0), rates)
    features = StandardScaler().fit_transform(rates)
    distinct = len(np.unique(features, axis=0))

    clusterings = []
    # On so little data threads only get in each other's way.
    with threadpool_limits(1), warnings.catch_warnings():
        # A mixture that has not converged is still a candidate, which the two scores will judge.
        warnings.simplefilter("ignore", ConvergenceWarning)
        for k in candidate_ks(len(windows)):
            if k <= distinct:
                labels = GaussianMixture(k, random_state=seed).fit_predict(features)
                if len(np.unique(labels)) > 1:
                    clusterings.append(labels)
    if not clusterings:
        return np.zeros(len(windows), dtype=np.int64)

    best = best_by_rank(
        [davies_bouldin_score(features, labels) for labels in clusterings],
        [calinski_harabasz_score(features, labels) for labels in clusterings],
    )
    return np.asarray(clusterings[best], dtype=np.int64)
