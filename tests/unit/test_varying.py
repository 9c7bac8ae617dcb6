# SPDX-License-Identifier: GPL-2.0-only
"""Jobs that vary or start warm, and tasks with no table, in the allocator and the simulator."""

from dataclasses import replace

import numpy as np
import pytest
from dna_allocator._native import ffi, lib

from dna_allocator import native
from dna_allocator.native import Job, Limits, Load
from dna_allocator.simulate import Periodic, simulate
from dna_tables.table import write_table
from helpers import dna, invoke, load, make_table, rows_of, with_memory

MS = 10**6
MOSTLY_SHORT = (0.25,) * 14 + (0.5, 1)


def forty_ms(**changes):
    return replace(with_memory(make_table(lambda w, b: [(40 * MS, 1e9)], "frames")), **changes)


def experiment(folder, table, period_ms, policy="even"):
    write_table(table, folder / "t.dna")
    (folder / "e.toml").write_text(f"""
        tables = ["t.dna"]
        policies = ["{policy}"]
        duration_s = 40
        tasks = [{{ table = "{table.name}", period_ms = {period_ms} }}]
    """)
    return folder / "e.toml"


def test_the_simulator_draws_each_length_as_often_as_its_table_says(tmp_path):
    dna("run", experiment(tmp_path, forty_ms(lengths=MOSTLY_SHORT), 50), "-o", tmp_path / "out")
    jobs = rows_of(tmp_path / "out/jobs.csv")
    lengths, counts = np.unique([int(job["instructions"]) for job in jobs], return_counts=True)
    assert lengths.tolist() == [10 * MS, 20 * MS, 40 * MS]
    assert counts / len(jobs) == pytest.approx([14 / 16, 1 / 16, 1 / 16], abs=0.03)
    ns = [int(job["execution_ns"]) / int(job["instructions"]) for job in jobs]
    assert ns == pytest.approx([1] * len(jobs), rel=1e-3)


@pytest.mark.parametrize(
    ("period_ms", "changes", "verdict"),
    [
        (45, {}, "schedulable"),
        (41, {}, "likely"),
        (30, {}, "unschedulable"),
        (45, {"is_learnt": True}, "likely"),
    ],
)
def test_dna_check_takes_every_job_to_be_the_longest(tmp_path, period_ms, changes, verdict):
    path = experiment(tmp_path, forty_ms(lengths=MOSTLY_SHORT, **changes), period_ms)
    assert f" {verdict} " in invoke("check", path).stdout.replace(":", " ")


def test_the_work_expected_of_a_job_rises_as_it_outruns_each_estimate():
    table, limits = load(forty_ms(lengths=MOSTLY_SHORT)), ffi.new("struct dna_limits *", (20, 20))
    jobs = ffi.new("struct dna_jobs *", {"period": 100 * MS})
    due = [lib.dna_due_of(jobs, table.pointer, limits, ms * MS) for ms in (0, 9, 11, 30, 41)]
    assert [each.work / MS for each in due] == pytest.approx([10, 1, 29, 10, 5])
    assert due[0].utilisation / native.ONE == pytest.approx(0.125, abs=1e-3)


def test_pace_gives_a_long_job_more_ways_once_it_shows_itself():
    hungry = make_table(lambda w, b: [(40 * MS, 5e7 * w)])
    varying = load(replace(hungry, lengths=MOSTLY_SHORT))
    steady = load(make_table(lambda w, b: [(1e9, 5e7 * w)]))
    tasks = [
        Periodic(varying, 0, 0, 130 * MS, 130 * MS, np.zeros(1)),
        Periodic(steady, 1, 0, 3000 * MS, 3000 * MS, np.zeros(1)),
    ]
    jobs, log = simulate("pace", Limits(), 2, tasks, (0, 120 * MS))
    own = log["task"] == 0
    assert log["ways"][own][0] == 3
    assert set(log["ways"][own & (log["instructions"] > 15 * MS)]) == {17}
    assert jobs["finish_ns"][0] <= 130 * MS


def loop(is_warm):
    """2 ms with eight ways, and 8 ms with fewer."""
    table = make_table(lambda w, b: [(2 * MS, 1e9 if w >= 8 else 2.5e8)])
    table = with_memory(table, lambda w, b: (0, 0, 0) if w >= 8 else (20_000, 20_000, 0))
    return load(replace(table, is_warm=is_warm))


@pytest.mark.parametrize("policy", ["dna", "pace"])
def test_a_warm_task_keeps_its_ways_and_its_lines_between_jobs(policy):
    hog = make_table(lambda w, b: [(1e9, 1e9 + 1e4 * w)])
    hog = load(with_memory(hog, lambda w, b: (5000, 5000, 0)))
    tasks = [
        Periodic(loop(True), 0, 0, 10 * MS, 10 * MS, np.zeros(10), 256),
        Periodic(hog, 1, 0, 2000 * MS, 2000 * MS, np.zeros(1), 256),
    ]
    jobs, log = simulate(policy, Limits(), 2, tasks, (0, 90 * MS))
    assert log["ways"][::2].min() >= 8
    assert jobs["execution_ns"][0] > 5 * MS
    assert jobs["execution_ns"][1:10] == pytest.approx([2 * MS] * 9, rel=0.01)
    # Its bandwidth is of no use to it until just before its next job.
    resting = (log["core"] == 0) & (log["time_ns"] == 55 * MS)
    assert policy == "dna" or log["bandwidth"][resting].tolist() == [1]


def test_the_static_test_charges_a_warm_task_for_losing_its_lines_between_jobs():
    def refill(table):
        return native.static_test("even", Limits(), 1, [Load(table, 10 * MS, 0)])[0].costs["refill"]

    # Eight ways are 32,768 lines, and each costs two of the 1,400 MB/s budget.
    assert refill(loop(True)) == pytest.approx(32768 * 91 / 10e6, rel=0.01)
    assert refill(loop(False)) == 0


def test_under_pace_a_core_with_no_table_keeps_an_even_share_and_the_others_divide_the_rest():
    keen, flat = (load(make_table(lambda w, b, k=k: [(1e9, 1e8 + k * w)])) for k in (1e8, 0))
    tables = (keen.pointer, ffi.NULL, flat.pointer, flat.pointer)
    loads = ffi.new("struct dna_load[]", [(t, 10**10, core) for core, t in enumerate(tables)])
    state = ffi.new("struct dna_state *", {"limits": (20, 20, 3, 1), "nr_cores": 4, "tick": MS})
    pace, shares = native.find_policy("pace"), ffi.new("struct dna_share[4]")
    native.set_parameters("pace", {}, state)
    lib.dna_plan(pace, state, loads, 4, ffi.new("struct dna_plan_space *"))
    jobs = {0: Job(keen), 2: Job(flat), 3: Job(flat)}
    for core, job in jobs.items():
        state.cores[core] = {"job": job.pointer, "busy": True, "slack": 10**10, "demand": 1000}
    for is_busy in (True, False):
        state.cores[1].busy = is_busy
        assert not lib.dna_decide(pace, state, shares)
        assert [share.ways for share in shares] == [9, 5, 3, 3] and shares[1].bandwidth == 5
