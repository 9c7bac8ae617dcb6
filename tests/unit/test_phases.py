# SPDX-License-Identifier: GPL-2.0-only
"""From one configuration's runs to its phases."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dna_phasegen import Measurements, Options, make_table
from dna_phasegen.cluster import best_by_rank, candidate_ks
from dna_phasegen.phases import find_phases
from dna_tables.table import run_time_ns, to_bytes
from helpers import steady
from planted import Planted

BODY = steady((40, 900_000), (60, 200_000))
BODY_PHASES = ((36_000_000, 900_000_000), (48_000_000, 200_000_000))


def cell_of(*runs, **options):
    said = []
    measurements = Measurements.from_arrays("test", {(1, 1): runs})
    table = make_table(measurements, Options(**options), report=said.append)
    return table.cells[1, 1], "\n".join(said)


@pytest.mark.parametrize("runs", [1, 3, 30])
def test_planted_boundaries_are_found_within_a_window_and_few_others(runs):
    for seed in range(5000, 5040):
        random = np.random.default_rng(seed)
        program = Planted.draw(random)
        cell = find_phases([program.run(random, jitter=0.3) for _ in range(runs)])
        assert program.worst_boundary(cell) <= 1, seed
        assert program.excess(cell) <= 2, seed


def test_a_window_that_straddles_a_boundary_is_shared_out():
    cell = find_phases([steady((20, 900_000), (1, 375_000), (20, 200_000))])
    assert cell.phases == ((18_225_000, 900_000_000), (22_375_000, 200_000_000))


def test_short_cyclic_phases_are_not_taken_for_noise():
    assert len(find_phases([steady(*[(2, 900_000), (2, 300_000)] * 25)]).phases) == 50


def test_nearly_equal_neighbours_are_merged_unless_asked_otherwise():
    run = steady((30, 1_000_000), (30, 1_030_000), (30, 1_100_000))
    counts = [len(find_phases([run], Options(merge=merge)).phases) for merge in (None, 2, 20)]
    assert counts == [2, 3, 1]


def test_the_papers_method_splits_on_misses_alone_and_merges_only_if_asked():
    run = steady((60, 1_000_000))
    run[30:, 3] = 900
    assert [p.last for p in find_phases([run], Options("paper")).phases] == [30e6, 60e6]
    assert len(find_phases([run], Options("paper", merge=5)).phases) == 1
    assert len(find_phases([run]).phases) == 1


def test_the_papers_method_finds_planted_phases_by_the_runs_vote():
    noise = np.random.default_rng(0)
    runs = [BODY * np.c_[np.ones(100), noise.normal(1, 0.005, (100, 3))] for _ in range(3)]
    runs[0][50, 1:] = BODY[0, 1:] * [0.25, 9, 9]
    found = find_phases(runs, Options("paper", merge=2)).phases
    assert np.array(found) == pytest.approx(np.array(BODY_PHASES), rel=0.01)


def test_k_runs_from_2_to_30_and_to_at_most_a_fifth_of_the_windows():
    assert [list(candidate_ks(n)) for n in (9, 10, 24)] == [[], [2], [2, 3, 4]]
    assert candidate_ks(10**6) == range(2, 31)


def test_ranks_are_combined_and_a_tie_goes_to_the_largest_k():
    assert best_by_rank([0.1, 0.2, 0.9, 0.8], [1, 8, 9, 2]) == 1
    assert best_by_rank([0.1, 0.5], [1, 2]) == 1


@pytest.mark.parametrize("method", ["segment", "paper"])
@pytest.mark.parametrize("windows", [1, 2, 9, 40])
def test_a_short_or_constant_run_is_one_phase(windows, method):
    cell = find_phases([steady((windows, 5000))], Options(method))
    assert cell.phases == ((5000 * windows, 5 * 10**6),)


WINDOW = st.tuples(st.sampled_from([0, 10**5, 10**6, 10**7]), st.integers(0, 10**6))


@given(st.lists(st.lists(WINDOW, max_size=30), min_size=1, max_size=4))
def test_any_runs_give_phases_whose_times_add_up_to_their_mean(runs):
    runs = [[*run[:5], (10**6, 10**6), *run[5:]] for run in runs]
    measurements = Measurements.from_arrays("any", {(1, 1): runs})
    table = make_table(measurements, Options(keep_idle=True, keep_outliers=True), report=len)
    times = [sum(ns for ns, _ in run) for run in runs]
    assert run_time_ns(table.cells[1, 1].phases) == pytest.approx(np.mean(times), rel=0.01)
    assert table.cells[1, 1].worst_ns == max(times)
    assert to_bytes(table)


def test_an_idle_head_and_a_tail_with_a_late_burst_are_cut_and_reported():
    run = np.vstack([steady((7, 300)), BODY, steady((900, 400), (1, 90_000), (5, 0))])
    cell, said = cell_of(run)
    assert (cell.phases, cell.worst_ns) == (BODY_PHASES, 100e6)
    assert "idle heads were cut:\n    1 x 1, run 0: 7.0 ms" in said
    assert "idle tails were cut:\n    1 x 1, run 0: 906.0 ms" in said
    assert cell_of(run, keep_idle=True)[0].worst_ns == 1013e6


def test_a_gap_before_more_work_is_kept_where_it_happened():
    cell, said = cell_of(np.insert(BODY, 70, steady((50, 0)), axis=0))
    assert cell.mean_ns == 150e6 and "gaps" in said
    assert cell.rate_at(41e6) == cell.rate_at(43e6) == 200e6


def test_a_throttled_ending_is_slow_but_not_idle():
    ending = steady((80, 3000))
    ending[:, 3] = 1093
    cell, said = cell_of(np.vstack([BODY, ending]))
    assert (replace(cell, memory=()), said) == (find_phases([np.vstack([BODY, ending])]), "")


@pytest.mark.parametrize("count", [3000, 6000])
def test_slow_ends_are_work_if_misses_are_unknown_and_only_timer_ticks_are_cut(count):
    work = np.vstack([steady((30, count)), BODY, steady((70, count))])
    assert cell_of(work[:, :2])[0].mean_ns == 200e6
    recorded = np.vstack([steady((9, 1400)), work, steady((900, 1400))])
    assert cell_of(recorded[:, :2])[0].mean_ns == 200e6


def test_a_short_last_window_adds_its_time_and_no_phase():
    cell, _ = cell_of(np.vstack([BODY, [30_000, 27_000, 0, 0]]))
    assert (len(cell.phases), cell.mean_ns) == (2, 100_030_000)


def test_slow_and_truncated_runs_are_dropped_and_named():
    runs = [BODY, BODY * [3, 1, 1, 1], BODY[:30], BODY, BODY * [1.1, 1, 1, 1], BODY]
    cell, said = cell_of(*runs)
    assert (cell.mean_ns, cell.worst_ns) == (102.5e6, 110e6)
    assert "run 1: 300.0 ms" in said and "run 2: 27,000,000" in said
    assert cell_of(*runs, keep_outliers=True)[0].worst_ns == 300e6


@pytest.mark.parametrize(("usual", "slow"), [(6, 4), (1, 1)])
def test_slow_runs_are_kept_if_they_are_too_many_to_be_accidents(usual, slow):
    cell, said = cell_of(*[BODY] * usual, *[BODY * [2, 1, 1, 1]] * slow)
    assert cell.worst_ns == 200e6 and "were kept" in said


def test_runs_of_slightly_different_lengths_are_averaged():
    cell, said = cell_of(*(BODY * [scale, scale, 1, 1] for scale in (0.98, 1, 1.02)))
    assert (cell.phases, said) == (BODY_PHASES, "")


@pytest.mark.parametrize("end", [0, -1])
def test_runs_that_differ_in_one_phase_do_not_blur_the_others(end):
    def run(extra):
        stretches = [[300, 900_000], [20, 200_000], [300, 500_000], [300, 100_000]]
        stretches[end][0] += extra
        return steady(*stretches)

    cell, _ = cell_of(run(-20), run(20))
    assert [phase.rate for phase in cell.phases] == pytest.approx([9e8, 2e8, 5e8, 1e8], rel=1e-3)


def test_one_runs_stall_makes_no_phase_but_counts_in_the_time():
    cell, _ = cell_of(BODY, np.insert(BODY, 20, steady((3, 20_000)), axis=0), BODY)
    assert len(cell.phases) == 2
    assert run_time_ns(cell.phases) == pytest.approx(101e6)


def test_one_wild_count_is_reported_and_makes_nothing_look_idle():
    run = BODY.copy()
    run[5, 1] *= 400
    cell, said = cell_of(run)
    assert cell.mean_ns == 100e6 and "window 6" in said


def test_a_long_busy_ending_after_a_nap_is_not_a_late_burst():
    ending = steady((50, 3000))
    ending[:, 3] = 1093
    assert cell_of(np.vstack([BODY, steady((5, 0)), ending]))[0].mean_ns == 155e6


def test_a_truncated_configuration_is_dropped_and_filled_in():
    runs = {(1, 1): [BODY], (2, 1): [BODY[:9]], (3, 1): [BODY]}
    cell = make_table(Measurements.from_arrays("cut", runs)).cells[2, 1]
    assert (cell.phases, cell.measured) == (BODY_PHASES, False)
