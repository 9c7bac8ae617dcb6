# SPDX-License-Identifier: GPL-2.0-only
"""Adaptive sweeps: choosing what to measure, and modelling the rest."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pytest

from dna_core.errors import DnaError
from dna_phasegen import Measurements, make_table
from dna_profiler import adaptive
from dna_profiler.windows import NS, trace
from dna_tables.table import configs
from helpers import ROOT

AXIS = range(1, 21)
UNIT_MBPS = 64
LINES_A_TICK = 1000
"""What one partition of that size allows in a millisecond."""
PLATFORM = {"cpu": "Made up", "way_kib": 256, "unit_mbps": UNIT_MBPS}


@dataclass(frozen=True)
class Program:
    """It computes, and then reads memory. It is run in steps of 1,000 instructions."""

    misses_at: object
    """For each 1,000 instructions of its second half, given the ways and the run's number."""
    stolen: int = 0
    """The lines of every tick's budget that go to something else."""

    def run(self, ways, bandwidth, number=0):
        budget, ticks = bandwidth * LINES_A_TICK - self.stolen, [[0, 0, 0, 0]]
        for misses in [0] * 4000 + [self.misses_at(ways, number)] * 4000:
            if ticks[-1][0] >= 1e6 or ticks[-1][3] >= budget:
                ticks[-1][0] = max(ticks[-1][0], 1e6)
                ticks.append([0, 0, 0, 0])
            ns, done, _, missed = ticks[-1]
            ticks[-1] = [ns + 1000 + 60 * misses, done + 1000, missed + misses, missed + misses]
        return trace("", ticks)


def profile(program, runs=1, ways=AXIS, bandwidth=AXIS):
    """The runs that an adaptive sweep makes, and what it says."""
    made, said = {}, []

    def runs_at(config):
        return [run.windows for run in made[config]]

    for chosen in adaptive.rounds(ways, bandwidth, UNIT_MBPS, runs_at, said.append):
        assert not made.keys() & chosen
        made |= {config: [program.run(*config, n) for n in range(runs)] for config in chosen}
    return made, said


def cells_of(made):
    measured = Measurements("made-up", made, {"target": "emulator"}, PLATFORM, has_traffic=True)
    return make_table(measured, report=[].append).cells


def errors(program, cells):
    some = [(w, b) for w, b in configs(20, 20) if b in (1, 3, 9) and not cells[w, b].measured]
    return [abs(cells[c].mean_ns / program.run(*c).windows[:, NS].sum() - 1) for c in some]


SMOOTH = Program(lambda ways, _: 5 + 30 / ways)


def test_twelve_runs_give_the_times_and_the_phases_of_a_whole_grid():
    made, said = profile(SMOOTH)
    cells = cells_of(made)
    assert len(made) <= 12 and said == []
    assert [config for config, cell in cells.items() if cell.measured] == sorted(made)
    assert max(errors(SMOOTH, cells)) < 0.04

    # A small budget slows the reading to 2,000 lines a millisecond, and not the computing.
    assert not (cell := cells[13, 2]).measured
    assert cell.rate_at(2e6) == pytest.approx(1e9, rel=0.01)
    assert cell.rate_at(6e6) == pytest.approx(2e9 / (5 + 30 / 13), rel=0.03)


@pytest.mark.parametrize("cliff", [2, 7, 13, 20])
def test_a_cliff_is_pinned_down_and_little_is_spent_on_the_flat(cliff):
    made, _ = profile(Program(lambda ways, _: 2 if ways >= cliff else 20))
    assert {(cliff - 1, 20), (cliff, 20)} <= made.keys()
    assert len(made) <= 10


def test_an_unlucky_run_is_the_worst_time_also_where_nothing_was_measured():
    program = Program(lambda ways, number: 20 if number == 1 else 5)
    cell = cells_of(profile(program, runs=3)[0])[5, 2]
    times = [program.run(5, 2, number).windows[:, NS].sum() for number in range(3)]
    assert not cell.measured and max(times) > 2 * min(times)
    assert (cell.mean_ns, cell.worst_ns) == pytest.approx((np.mean(times), max(times)), rel=0.04)


def test_where_the_model_fails_more_is_measured_and_that_corrects_it():
    program = replace(SMOOTH, stolen=400)
    made, said = profile(program)
    assert "the model was out by -" in said[0]
    assert 12 < len(made) < 30

    anchors = {config: runs for config, runs in made.items() if config[1] == 20}
    assert max(errors(program, cells_of(anchors))) > 0.3
    assert np.mean(errors(program, cells_of(made))) < 0.04


def test_many_cliffs_get_more_than_twelve_runs():
    made, said = profile(Program(lambda ways, _: 60 / 2 ** (ways // 3)), bandwidth=[1, 5, 10, 20])
    assert 12 < len(made) <= 20 and said == []


def test_it_needs_room_to_choose_and_says_when_that_was_too_little():
    made, said = profile(Program(lambda ways, _: 60 / ways**2), ways=AXIS[:8], bandwidth=[1, 20])
    assert len(made) == 4 and "may still be far out" in said[-1]
    with pytest.raises(DnaError, match="at least 16"):
        adaptive.limits(range(1, 4), range(1, 6))


@pytest.mark.parametrize(("ways", "bandwidth"), [([7], AXIS), (AXIS, [20])])
def test_a_single_row_or_column_will_do(ways, bandwidth):
    made, _ = profile(SMOOTH, ways=ways, bandwidth=bandwidth)
    assert 3 <= len(made) <= 5
    assert len(cells_of(made)) == max(ways) * 20


def test_a_stored_profile_predicts_runs_that_were_made_apart_from_it():
    """Both are of controller on the emulator, whose time falls eightfold over a cliff."""
    cells = make_table(ROOT / "tests/data/profile-version-2", report=[].append).cells
    fresh = json.loads((ROOT / "tests/data/controller-times.json").read_text())
    found = [abs(cells[w, b].mean_ns / ns - 1) for w, b, ns in fresh if not cells[w, b].measured]
    assert sum(cell.measured for cell in cells.values()) <= 12 and len(found) > 20
    assert np.median(found) < 0.02 and max(found) < 0.1
