# SPDX-License-Identifier: GPL-2.0-only
"""Tables from made-up profiles of loops, and of commands with several inputs."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest

from dna_phasegen import Options, make_table
from dna_phasegen.varying import LACKED, SLOWER
from dna_profiler import adaptive, loop
from dna_profiler.profile import MANIFEST, Run, write_run
from dna_profiler.sampling import _one_a_tick
from dna_profiler.windows import NS, trace
from dna_profiler.xl_samples import Measured, joined
from dna_tables.table import spans
from helpers import dna_refuses

MS = 10**6
PLATFORM = {"cpu": "Made up", "ways": 4, "way_kib": 256, "bandwidth": 6, "unit_mbps": 64}
LINES_A_TICK = 1000
"""What one partition of that size allows."""
ANCHORS = [(1, 6), (4, 6)]


class Job(NamedTuple):
    """It runs in steps of 10,000 instructions, from the start of a tick."""

    steps: int
    misses: int = 0
    """In each step."""
    fits_in: int = 99
    """With so many ways it has no misses."""
    blocked_ns: int = 0

    def run(self, ways, bandwidth):
        misses, ticks = self.misses * (ways < self.fits_in), [np.zeros(4)]
        for _ in range(self.steps):
            if ticks[-1][NS] >= MS or ticks[-1][3] >= bandwidth * LINES_A_TICK:
                ticks[-1][NS] = max(ticks[-1][NS], MS)
                ticks.append(np.zeros(4))
            ticks[-1] += [10_000 + 50 * misses, 10_000, misses, misses]
        return Measured(trace("", ticks).windows, np.eye(len(ticks))[0] * self.blocked_ns)

    def ns(self, ways, bandwidth):
        return self.run(ways, bandwidth).windows[:, NS].sum()


@pytest.fixture
def table_of(tmp_path):
    def make(jobs, configs=ANCHORS, runs=1, is_loop=True, options=None):
        """`jobs` is a list, or a function that gives one for a run."""
        about = {"name": "made-up", "program": {}, "digest": "", "target": "ssh", "threads": 3}
        about |= {"platform": PLATFORM, "counting": {"counted": "guest"}, "interval_us": None}
        about |= {"plan": {"chosen": configs, "runs": runs}, "loop": is_loop, "jobs": 64}
        MANIFEST.write(tmp_path, about)
        for config, number in itertools.product(configs, range(runs)):
            run = Run(*config, number)
            own = jobs(run) if callable(jobs) else jobs
            write_run(tmp_path, run, *joined([job.run(*config) for job in own]))
        return make_table(tmp_path, options, report=[].append)

    return make


def total_misses(cell):
    pairs = zip(spans(cell.phases), cell.memory, strict=True)
    return sum((last - first + 1) * use.misses / 1e6 for (first, last, _), use in pairs)


def test_a_loop_whose_jobs_are_alike_has_no_spread(table_of):
    table = table_of([Job(99), Job(101)] * 4, runs=2)
    assert table.is_warm and not table.lengths
    assert (table.cells[4, 6].mean_ns, table.cells[4, 6].worst_ns) == (MS, 1.01 * MS)
    assert [table.notes[key] for key in ("runs", "jobs", "threads")] == [2, 8, 3]


@pytest.mark.parametrize("method", ["segment", "paper"])
def test_the_cells_are_of_the_longest_input_and_the_lengths_of_all(table_of, method):
    jobs = [Job(400), Job(1600, 10, blocked_ns=4 * MS), Job(800), Job(400)]
    table = table_of(jobs, is_loop=False, options=Options(method))
    assert not table.is_warm and table.lengths == (0.25,) * 8 + (0.5,) * 4 + (1,) * 4
    cell = table.cells[1, 6]
    assert (cell.phases[-1].last, cell.mean_ns) == (16 * 10**6, jobs[1].ns(1, 6))
    assert total_misses(cell) == pytest.approx(16_000)
    assert table.blocked == (MS, 4 * MS)


def test_a_rare_long_job_is_no_outlier(table_of):
    table = table_of([Job(50)] * 40 + [Job(200)] + [Job(50)] * 23, runs=3)
    assert table.lengths == (0.25,) * 15 + (1,)
    assert table.cells[4, 6].worst_ns == 2 * MS


def test_a_run_that_missed_the_long_job_does_not_understate_it(table_of):
    table = table_of(lambda run: [Job(50), Job(200 if run.ways == 1 else 50)])
    assert (table.cells[4, 6].phases[-1].last, table.cells[4, 6].worst_ns) == (2 * 10**6, 2 * MS)
    assert table.notes["findings"][LACKED] == 1 and table.lengths[0] == 0.25


@pytest.mark.parametrize("is_loop", [False, True])
def test_a_short_job_with_many_misses_sets_the_worst_times_also_where_modelled(table_of, is_loop):
    jobs = [Job(300, 10, fits_in=2), Job(100, 100, fits_in=4), Job(50)]
    table = table_of(jobs, [*ANCHORS, (1, 1)], is_loop=is_loop)
    for config, cell in table.cells.items():
        slowest = max(job.ns(*config) for job in jobs)
        assert slowest <= cell.worst_ns <= 1.25 * max(job.ns(1, config[1]) for job in jobs), config
    assert table.cells[1, 1].worst_ns > 2.5 * table.cells[1, 1].mean_ns
    assert total_misses(table.cells[1, 6]) == pytest.approx(10_000, rel=1e-3)
    assert table.notes["findings"][SLOWER] == 1


def test_a_job_within_one_budget_is_not_slowed_and_one_beyond_it_waits_for_the_tick(table_of):
    job = Job(25, 100)
    cells = table_of([job] * 2).cells
    assert [cells[2, b].mean_ns for b in range(1, 7)] == [job.ns(2, b) for b in range(1, 7)]
    assert job.ns(2, 3) == job.ns(2, 6) < 0.4 * MS and job.ns(2, 2) > MS


def test_an_adaptive_sweep_of_a_short_loop_checks_where_there_is_traffic():
    job, axis, said = Job(60, 250, fits_in=3), range(1, 21), []
    rounds = adaptive.rounds(axis, axis, 64, lambda c: [job.run(*c).windows], said.append, True)
    chosen = [config for each in rounds for config in each]
    assert next(config for config in chosen if config[1] < 20) == (1, 1)
    assert len(chosen) <= 12 and said == []


@pytest.mark.parametrize(
    ("ms", "period_ms", "window_us"),
    [(0.02, 3, 100), (0.9, 3, 200), (2.4, 7, 500), (11, 17, 1000), (500, 627, 1000)],
)
def test_the_period_and_the_windows_suit_the_job(ms, period_ms, window_us):
    assert (loop.period_us(ms * MS), loop.interval_us(ms * MS)) == (period_ms * 1000, window_us)


def test_a_throttled_job_keeps_one_sample_for_each_tick():
    times = [*range(7_203_000, 9_500_000, 200_000), 9_450_000]
    samples = [{"time_ns": ns, "execution_ns": ns - 7_050_000} for ns in times]
    assert [s["time_ns"] for s in _one_a_tick(samples, MS)] == [8_003_000, 9_003_000, 9_450_000]


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["--env", "A"], "not NAME=VALUE"),
        (["--loop", "--jobs", "1"], "--jobs"),
        (["--input", "no-such-file"], "does not exist"),
    ],
)
def test_bad_options_are_refused_before_anything_is_made(tmp_path, words, reason):
    assert reason in dna_refuses("profile", "true", *words, "-o", tmp_path / "out")
    assert not list(tmp_path.iterdir())
