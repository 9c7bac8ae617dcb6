# SPDX-License-Identifier: GPL-2.0-only
"""Fitting Gaussian mixtures with full covariances by expectation-maximisation (EM).

The steps, the constants and the rule for stopping are those of scikit-learn's GaussianMixture,
which the tests compare this with. That class spends most of its time in loops over the components.
Here each point is expanded once into its monomials up to degree two. A Gaussian's log density is
linear in those, and its mean and covariance follow from their sums, so each step of EM is one
matrix product for all the components. That is quick only because there are so few features.
"""

import numpy as np
from numpy.typing import NDArray

from dna_phasegen.curve import Floats

MAX_ITERATIONS = 100
TOLERANCE = 1e-3
"""EM stops when the mean log-likelihood of a point changes by less than this."""
ADDED_VARIANCE = 1e-6
"""Keeps a covariance invertible when all of a component's points are the same."""
BLOCK = 4096
"""So many points are handled at a time, so that the intermediate arrays stay in the cache."""
MIN_LOG_RATIO = -80
"""Smaller probabilities would be subnormal numbers, on which arithmetic is very slow."""

Labels = NDArray[np.int64]


class Mixtures:
    """Fits any number of mixtures to one set of points, whose features must be standardised."""

    def __init__(self, points: Floats) -> None:
        self._count, self._features = points.shape
        # With a constant 1 as feature 0, the products of all pairs are all the monomials.
        self._pairs = np.triu_indices(self._features + 1)
        extended = np.vstack([np.ones(self._count), points.T])
        self._monomials = extended[self._pairs[0]] * extended[self._pairs[1]]
        self._blocks = [
            np.ascontiguousarray(self._monomials[:, at : at + BLOCK])
            for at in range(0, self._count, BLOCK)
        ]

    def fit(self, start: Labels) -> Labels:
        """Each point's likeliest component, after EM from one component for each given label."""
        sums = np.array([np.bincount(start, row) for row in self._monomials], dtype=float).T
        coefficients, previous = self._maximise(sums), -np.inf
        for _ in range(MAX_ITERATIONS):
            sums, likelihood = self._expect(coefficients)
            coefficients = self._maximise(sums)
            if abs(likelihood - previous) < TOLERANCE:
                break
            previous = likelihood
        return np.concatenate([(block.T @ coefficients.T).argmax(axis=1) for block in self._blocks])

    def _expect(self, coefficients: Floats) -> tuple[Floats, float]:
        """Each component's sums of monomials, weighted by posterior, and the log-likelihood."""
        sums, likelihood = np.zeros_like(coefficients), 0.0
        for block in self._blocks:
            logs = coefficients @ block
            highest = logs.max(axis=0)
            logs -= highest
            # Single precision is enough for these ratios, though not for the logs or the sums.
            ratios = logs.astype(np.float32)
            np.exp(ratios.clip(MIN_LOG_RATIO, 0, out=ratios), out=ratios)
            totals = ratios.sum(axis=0).astype(float)
            logs[:] = ratios
            sums += logs @ (block / totals).T
            likelihood += float((highest + np.log(totals)).sum())
        return sums, likelihood / self._count

    def _maximise(self, sums: Floats) -> Floats:
        """For each component, log(weight * density) as coefficients of the monomials."""
        rows, columns = self._pairs
        sizes = sums[:, 0] + 10 * np.finfo(float).eps  # A component may have no points.
        moments = np.empty((len(sums), self._features + 1, self._features + 1))
        moments[:, rows, columns] = moments[:, columns, rows] = sums / sizes[:, None]
        means = moments[:, 1:, :1]
        covariances = moments[:, 1:, 1:] - means * means.transpose(0, 2, 1)
        covariances += ADDED_VARIANCE * np.eye(self._features)

        # This matrix takes (1, x) to x - mean, so the exponent is a quadratic form in (1, x).
        centre = np.dstack([-means, np.broadcast_to(np.eye(self._features), covariances.shape)])
        form = centre.transpose(0, 2, 1) @ np.linalg.solve(covariances, centre)
        coefficients = form[:, rows, columns] * np.where(rows == columns, -0.5, -1)
        coefficients[:, 0] += np.log(sizes / self._count)
        coefficients[:, 0] -= np.linalg.slogdet(2 * np.pi * covariances)[1] / 2
        return np.asarray(coefficients)
