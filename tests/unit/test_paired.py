# SPDX-License-Identifier: GPL-2.0-only
"""How often the paired intervals hold the truth, in seeded simulations where that is known."""

import math

import numpy as np
import pytest

from dna_report.statistics import ratio_difference, share_difference

TRIALS = 600


def misses(random, sets, differing, spread):
    """Missed jobs and all jobs of two policies. The second misses more in a share of the sets."""
    jobs = random.integers(200, 2000, sets)
    common = random.beta(0.3, 1, sets) / 2
    extra = random.beta(*spread, sets) / 2 * (random.random(sets) < differing)
    return np.array([(common + extra) * jobs, jobs]), np.array([common * jobs, jobs])


@pytest.mark.parametrize("sets", [5, 15, 60])
@pytest.mark.parametrize(
    ("differing", "spread", "floor"),
    [(1, (5, 20), 0.95), (1, (0.5, 5), 0.85), (0.3, (1, 3), 0.95), (0.3, (0.5, 5), 0.95)],
)
def test_an_interval_of_the_miss_ratio_holds_the_truth(sets, differing, spread, floor):
    random, truth = np.random.default_rng(1), differing * spread[0] / sum(spread) / 2
    found = [
        ratio_difference(*misses(random, sets, differing, spread), np.zeros(sets))
        for _ in range(TRIALS)
    ]
    held = [each.low <= truth <= each.high for each in found if not math.isnan(each.low)]
    assert len(held) > 50 and np.mean(held) >= floor


def test_that_interval_is_not_much_wider_than_students_and_ignores_what_the_pair_shares():
    own, baseline = misses(np.random.default_rng(2), 60, 1, (5, 20))
    differences = (own[0] - baseline[0]) / own[1]
    found = ratio_difference(own, baseline, np.zeros(60))
    assert 1 < (found.high - found.low) / (2 * 2.001 * differences.std(ddof=1) / 60**0.5) < 1.4


def test_a_difference_between_utilisations_is_not_counted_as_doubt():
    jobs, utilizations = np.full(10, 100), np.repeat([1.0, 2.0], 5)
    own = np.array([[1, 2, 1, 2, 1, 61, 62, 61, 62, 61], jobs])
    found = ratio_difference(own, np.array([0 * jobs, jobs]), utilizations)
    assert found.value == pytest.approx(0.314) and 0.30 < found.low < found.high < 0.33


@pytest.mark.parametrize("sets", [5, 15, 60])
@pytest.mark.parametrize("chances", [(0, 0), (0.05, 0), (0.3, 0), (0.2, 0.1), (0.4, 0.4), (0.9, 0)])
def test_an_interval_of_sets_met_holds_the_truth(sets, chances):
    counts = np.random.default_rng(3).multinomial(sets, [*chances, 1 - sum(chances)], TRIALS)
    found = [share_difference(gained, lost, sets) for gained, lost, _ in counts]
    held = np.mean([each.low <= chances[0] - chances[1] <= each.high for each in found])
    assert held >= 0.88


def test_equal_pairs_never_give_an_interval_of_no_width():
    assert share_difference(0, 0, 15) == pytest.approx((0, -0.163, 0.163), abs=1e-3)
    jobs = np.full(15, 100)
    same = np.array([np.arange(15), jobs])
    for own in (same, same + np.array([[7], [0]]), same + np.array([np.arange(15) < 2, 0 * jobs])):
        assert math.isnan(ratio_difference(own, same, np.zeros(15)).low)
