# SPDX-License-Identifier: GPL-2.0-only
"""Sparse sweeps: filling in what was not measured."""

import itertools
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dna_allocator.native import MAX_PHASES
from dna_core.findings import Findings
from dna_phasegen.grid import HOW, complete
from dna_tables.table import Table, configs, run_time_ns
from dna_targets.work_queue import WorkQueue
from helpers import load, make_table

# One phase that ways help, one that bandwidth helps, and one that nothing does.
SMOOTH = make_table(lambda w, b: [(1e8, 1e8 * w), (2e8, 3e6 * b), (3e8, 9e9)]).cells


def filled(cells, chosen, grid=(20, 20)):
    findings = Findings()
    return complete({c: cells[c] for c in chosen}, grid, findings, 0.05), findings.counts()


def test_every_second_way_is_interpolated_phase_by_phase_and_marked():
    chosen = [(w, b) for w, b in configs(19, 20) if w % 2]
    cells, said = filled(SMOOTH, chosen, (19, 20))
    assert [config for config, cell in cells.items() if cell.measured] == chosen
    assert said == {"configurations that were not measured were interpolated": 180}
    for config, cell in cells.items():
        assert np.array(cell.phases) == pytest.approx(np.array(SMOOTH[config].phases), rel=1e-6)


def test_boundaries_that_nearly_meet_become_one():
    cells = make_table(lambda w, b: [(1e8 + 1e5 * w, 1e8), (2e8, 1e9)], grid=(3, 1)).cells
    (boundary, _), _ = filled(cells, [(1, 1), (3, 1)], (3, 1))[0][2, 1].phases
    assert 1.001e8 <= boundary <= 1.003e8


def test_outside_the_measurements_less_is_slower_and_more_is_no_faster():
    cells, said = filled(SMOOTH, itertools.product((2, 10), (2, 4, 10)))
    assert cells[10, 1].mean_ns == pytest.approx(SMOOTH[10, 1].mean_ns, rel=0.02)
    assert cells[20, 20].phases == SMOOTH[10, 10].phases
    assert [said[what] for what in HOW] == [81 - 6, 19 * 19 - 81, 39]


def test_the_trend_goes_on_below_the_measurements_in_the_corner_too():
    cells = make_table(lambda w, b: [(1e8, 1e6 * w * b)]).cells
    corner = filled(cells, itertools.product((3, 6, 10, 20), (2, 6, 20)))[0][1, 1]
    assert corner.mean_ns == pytest.approx(cells[1, 1].mean_ns, rel=1e-3)


@settings(max_examples=30)
@given(st.sets(st.sampled_from(list(configs(6, 5))), min_size=1))
def test_any_set_of_configurations_fills_a_grid_that_xen_accepts(chosen):
    cells, _ = filled(SMOOTH, chosen, (6, 5))
    assert load(Table("any", cells)).bytes
    assert all(cells[config] is SMOOTH[config] for config in chosen)
    assert all(run_time_ns(c.phases) == pytest.approx(c.mean_ns, 1e-3) for c in cells.values())


def test_too_many_phases_are_merged_to_fit_keeping_the_sharpest_change():
    def phases_at(ways, bandwidth):
        return [(n * 1000, (1e6 if n <= 77 else 9e6) + n % 7) for n in range(1, 201)]

    before = make_table(phases_at).cells
    after, said = filled(before, before)
    assert MAX_PHASES - 400 < sum(len(cell.phases) for cell in after.values()) <= MAX_PHASES
    assert 77_000 in [phase.last for phase in after[1, 1].phases]
    assert run_time_ns(after[1, 1].phases) == pytest.approx(before[1, 1].mean_ns, rel=1e-5)
    assert "merged" in next(iter(said))


def test_a_round_is_not_asked_for_until_every_thread_has_finished_the_last():
    done, both = [], threading.Barrier(2, timeout=30)

    def later():
        yield [sorted(done), None]

    def do(item):
        both.wait()
        done.append(item)

    work = WorkQueue([1, 2], later())
    threads = [threading.Thread(target=work.serve, args=[do]) for _ in range(2)]
    for action, thread in itertools.product(("start", "join"), threads):
        getattr(thread, action)()
    assert [1, 2] in done[2:] and len(done) == 4
