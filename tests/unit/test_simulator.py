# SPDX-License-Identifier: GPL-2.0-only
"""The simulator, against arithmetic and the paper's algorithms."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
from dna_allocator import native
from dna_allocator.simulate import Periodic, simulate
from dna_phasegen import read_table
from helpers import SHIPPED, load, make_table, with_memory

MS = 10**6
LIMITS = native.Limits()


def flat(ms):
    return load(make_table(lambda w, b: [(ms * MS, 1e9)]))


FLAT = {ms: flat(ms) for ms in (1, 2, 5)}


def task(table, core=0, period=1000, jobs=1, offset=0, deadline=None, way_ms=0):
    times = offset * MS, period * MS, (deadline or period) * MS
    return Periodic(table, core, *times, np.zeros(jobs), way_ms * 70e3 / 1024)


def plain_edf(tasks):
    """A millisecond at a time. Returns (task, job, finish) in order."""
    left = {(n, job): ms for n, (ms, _, _, jobs) in enumerate(tasks) for job in range(jobs)}
    finished, running = [], None
    for now in itertools.takewhile(lambda _: left, itertools.count()):
        ready = [
            (tasks[n][2] + (job + 1) * tasks[n][1], (n, job) != running, n, job)
            for n, job in left
            if tasks[n][2] + job * tasks[n][1] <= now
        ]
        if running := ready and min(ready)[2:]:
            left[running] -= 1
            if not left[running]:
                del left[running]
                finished.append((*running, (now + 1) * MS))
    return sorted(finished)


SMALL = st.tuples(
    st.sampled_from(list(FLAT)), st.integers(2, 12), st.integers(0, 5), st.integers(1, 6)
)


@given(st.lists(SMALL, min_size=1, max_size=4), st.sampled_from(native.policies()))
def test_a_core_runs_edf_and_late_jobs_queue(tasks, policy):
    made = [task(FLAT[ms], 0, period, jobs, offset) for ms, period, offset, jobs in tasks]
    jobs, _ = simulate(policy, LIMITS, 2, made)
    found = np.column_stack([jobs[key] for key in ("task", "job", "finish_ns")])
    assert found.tolist() == [list(row) for row in plain_edf(tasks)]
    assert jobs["execution_ns"].tolist() == [tasks[n][0] * MS for n in jobs["task"]]


def test_with_a_fixed_share_a_job_takes_its_tables_time_however_it_is_preempted():
    table = read_table(SHIPPED / "sort.dna")
    tasks = [task(load(table)), task(FLAT[1], 0, 7, 20), task(FLAT[1], 1), task(FLAT[1], 2)]
    jobs, log = simulate("even", LIMITS, 4, tasks, (0, 0))
    assert list(zip(log["ways"], log["bandwidth"], strict=True)) == [(7, 7), (7, 7), (6, 6), (0, 0)]
    assert jobs["execution_ns"][0] == pytest.approx(table.cells[7, 7].mean_ns, rel=1e-5)
    assert jobs["finish_ns"][0] > jobs["execution_ns"][0] + 15 * MS


@pytest.mark.parametrize("policy", ["dna", "dadna"])
def test_it_decides_at_every_tick_and_switch_as_the_paper_would(policy):
    tables = [read_table(SHIPPED / f"{name}.dna") for name in ("controller", "cache-bench", "xz")]
    tasks = [task(load(table), core, 60 + core, 2) for core, table in enumerate(tables)]
    jobs, log = simulate(policy, LIMITS, 3, tasks, (0, 10**12))
    times = set(log["time_ns"].tolist())
    assert times >= {*range(0, 60 * MS, MS), *jobs["finish_ns"].tolist()}

    for at in range(0, len(log["core"]), 3 * 9):
        rows = [{key: int(values[at + core]) for key, values in log.items()} for core in range(3)]
        rows = [row for row in rows if row["task"] >= 0]
        running = [
            oracle.Running(tables[r["task"]], r["instructions"], r["deadline_ns"] - r["time_ns"])
            for r in rows
        ]
        expected = oracle.allocate(running, LIMITS, policy == "dadna") if rows else []
        assert [(row["ways"], row["bandwidth"]) for row in rows] == expected


def test_dadna_is_given_the_virtual_deadline():
    tasks = [task(FLAT[5], deadline=ms) for ms in (20, 21, 23)]
    _, log = simulate("dadna", LIMITS, 1, tasks, (0, 0))
    assert log["deadline_ns"].tolist() == [13 * MS]


@pytest.mark.parametrize("way_ms", [0, 20, 40])
def test_a_running_job_pays_for_ways_by_their_size_its_bandwidth_and_its_benefit(way_ms):
    # It has 3 ways until the other ends at 5 ms. Then it has all 20, and needs 8.
    needy = load(make_table(lambda w, b: [(40 * MS, 1e9 if w >= 8 else 2.5e8)]))
    greedy = load(make_table(lambda w, b: [(5 * MS * 17, 1e9 * w)]))
    tasks = [
        task(needy, 0, way_ms=way_ms),
        task(greedy, 1),
        task(needy, 0, offset=99, way_ms=way_ms),
    ]
    jobs, _ = simulate("dna", LIMITS, 2, tasks)
    refill_ms, benefit = (8 - 3) * way_ms / 20, 0.75
    expected = [40 + (5 + refill_ms) * benefit, 5, 40]
    assert jobs["execution_ns"] / MS == pytest.approx(expected, rel=1e-5)


def test_variation_moves_a_job_between_its_mean_and_its_worst_and_as_far_the_other_way():
    table = make_table(lambda w, b: [(10 * MS, 1e9)])
    table = replace(table, cells={c: replace(v, worst_ns=12 * MS) for c, v in table.cells.items()})
    varied = task(load(table))._replace(variation=np.array([-1, 0, 0.5, 1]))
    jobs, _ = simulate("dna", LIMITS, 1, [varied])
    assert jobs["execution_ns"] / MS == pytest.approx([8, 10, 11, 12], rel=1e-6)


def missing(ms, use_at, rate_at=lambda w, b: 1e9):
    return load(with_memory(make_table(lambda w, b: [(ms * MS, rate_at(w, b))]), use_at))


def test_a_miss_waits_for_the_other_cores_traffic_unless_the_job_was_throttled_anyway():
    hog = missing(1000, lambda w, b: (0, 10_000, 0))  # It moves 640 MB/s, and never waits.

    def slowdown(throttled, *others):
        victim = missing(100, lambda w, b: (1000, 1000, throttled))
        jobs, _ = simulate("even", LIMITS, 2, [task(victim), *others])
        return jobs["execution_ns"][0] / (100 * MS)

    assert slowdown(0) == pytest.approx(1)
    assert slowdown(0, task(hog, 1)) == pytest.approx(1.064, abs=0.002)
    assert slowdown(100_000, task(hog, 1)) == pytest.approx(1)


def test_a_preempted_job_fetches_again_only_what_was_evicted():
    # Its first 8,192 misses fill two ways. With those it then misses a twentieth as often.
    def use_at(ways, bandwidth):
        return (1000 if ways >= 2 else 20_000), 20_000, 0

    needy = missing(30, use_at, lambda w, b: 1e9 if w >= 2 else 5e8)

    def extra_misses(preempter_misses):
        preempter = missing(5, lambda w, b: (preempter_misses, preempter_misses, 0))
        tasks = [task(needy, way_ms=3.745), task(preempter, 0, 10, offset=15, way_ms=3.745)]
        jobs, _ = simulate("even", native.Limits(4, 20), 1, tasks)
        return jobs["misses"][0] - 30_000

    assert extra_misses(10) == pytest.approx(0, abs=2)
    assert extra_misses(10_000) == pytest.approx(8192 * 0.95, rel=0.15)


@pytest.mark.parametrize("policy", native.policies())
def test_the_parts_of_a_response_add_up(policy):
    names = ("controller", "stream-filter", "sort", "cache-bench")
    tables = [load(read_table(SHIPPED / f"{name}.dna")) for name in names]
    tasks = [task(table, n % 2, 50 + 70 * n, 4, way_ms=3.745) for n, table in enumerate(tables)]
    jobs, _ = simulate(policy, LIMITS, 2, tasks)
    parts = [jobs[f"{name}_ns"] for name in ("queued", "preempted", "throttled", "running")]
    assert all(part.min() >= 0 and part.max() > 0 for part in parts)
    assert (sum(parts) == jobs["finish_ns"] - jobs["release_ns"]).all()


def test_a_core_that_idles_briefly_keeps_its_share_for_its_next_job():
    def idle_decisions(period_ms):
        tasks = [task(FLAT[5], 0, period_ms, 3), task(flat(40), 1)]
        _, log = simulate("dna", LIMITS, 2, tasks, (0, 2 * period_ms * MS))
        return np.count_nonzero(log["ways"][::2] == 0)

    assert idle_decisions(6) == 0 < idle_decisions(9)
