# SPDX-License-Identifier: GPL-2.0-only
"""dna check, its static test, and the guarantee that pace gives by that test."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dna_allocator import native
from dna_allocator.simulate import Periodic, simulate
from dna_tables.table import LatencyCurve, write_table
from helpers import SHIPPED, invoke, load, make_table, with_memory

MS = 10**6
LIMITS = native.Limits()


def varying():
    """Jobs take 8 ms on average and 10 at worst, whatever their share. The test allows 14.3."""
    table = with_memory(make_table(lambda w, b: [(8e6, 1e9)], "t"))
    cells = {config: replace(cell, worst_ns=10**7) for config, cell in table.cells.items()}
    return replace(table, cells=cells)


@pytest.fixture
def check(tmp_path):
    def check(policy, *tasks, table=None):
        write_table(table or varying(), tmp_path / "t.dna")
        text = f'tables = ["t.dna"]\npolicies = ["{policy}"]\nduration_s = 30\n'
        text += "".join(f'[[tasks]]\ntable = "t"\ncore = 0\n{task}\n' for task in tasks)
        (tmp_path / "e.toml").write_text(text.replace(", ", "\n"))
        result = invoke("check", tmp_path / "e.toml")
        verdict = result.stdout.splitlines()[1].split(None, 3)[3]
        assert result.exit_code == 3 * (not verdict.startswith("schedulable"))
        return " ".join([*verdict.split(), *result.stderr.split()])

    return check


@pytest.mark.parametrize("policy", ["vc2m", "even", "pace"])
def test_fixed_shares_and_pace_get_the_static_test_with_no_hyperperiod(check, policy):
    said = "schedulable core 0, with 20 ways and 20 partitions, needs at most 0.975"
    said += " (0.818 running, 0.157 Xen)"
    assert check(policy, "period_ms = 22.001", "period_ms = 44.003") == said
    assert check(policy, "period_ms = 21", "period_ms = 42").startswith("likely no miss")
    said = "unschedulable core 0 has a utilisation of 1.011"
    assert check(policy, "period_ms = 15", "period_ms = 29") == said


def test_short_deadlines_and_tasks_that_leave_are_not_judged_by_utilisation(check):
    short = "period_ms = 100, deadline_ms = {}"
    assert check("vc2m", short.format(14), short.format(19)).startswith("unlikely in simulation")
    said = check("vc2m", short.format(14), short.format(21))
    assert said.startswith("likely") and "and 1.409 of the time until its tightest" in said
    assert (
        check("dna", short.format(9)) == "unschedulable task 0 takes 10.000 ms, past its deadline"
    )
    assert check("vc2m", short.format(15), short.format(31)).startswith("schedulable")
    in_turn = "period_ms = 12, stop_s = 1", "period_ms = 12, start_s = 2"
    assert check("vc2m", *in_turn).startswith("likely")


def test_a_simulation_alone_never_says_schedulable(check):
    assert check("dna", "period_ms = 100.001", "period_ms = 100.003") == (
        "likely no miss in 20 s of simulation"
    )
    assert check("none", "period_ms = 100").startswith("unknown")


@pytest.mark.parametrize(
    ("change", "lack"),
    [({"latency": LatencyCurve()}, "the memory bus"), ({"notes": {"runs": 1}}, "one run's times")],
)
def test_a_table_that_lacks_a_bound_never_gives_schedulable(check, change, lack):
    said = check("vc2m", "period_ms = 100", table=replace(varying(), **change))
    assert said.startswith("likely") and lack in said


def test_nor_does_a_table_whose_times_with_few_ways_are_guesses(check):
    table = varying()
    cells = {config: replace(cell, measured=config[0] > 3) for config, cell in table.cells.items()}
    said = check("vc2m", "period_ms = 100", table=replace(table, cells=cells))
    assert said.startswith("likely") and "as few as 3 ways" in said


def test_a_backlog_that_grows_slowly_behind_an_offset_is_not_passed(check):
    said = check("dna", "period_ms = 19.99", "period_ms = 19.99, start_s = 0.0095")
    assert said.startswith("unschedulable")


def test_a_miss_after_a_late_start_is_found(check):
    late = "period_ms = 100, deadline_ms = 15, start_s = 25"
    said = check("pace", "period_ms = 100, deadline_ms = 15", late)
    assert said.startswith("unlikely") and "core 0" in said and "at 25.015" in said


def costs(*tasks):
    """Of core 0, which shares the machine evenly with one other core."""
    loads = [native.Load(load(table), ms * MS, 0) for table, ms in tasks]
    return native.static_test("even", LIMITS, 2, [*loads, loads[0]._replace(core=1)])[0].costs


def test_the_bus_is_charged_as_if_the_others_used_their_budgets_unless_throttling_hides_it():
    def missing(throttled):
        table = make_table(lambda w, b: [(10 * MS, 1e9)])
        return with_memory(table, lambda w, b: (2000, 2000, throttled))

    # Each of 20,000 misses waits 70 ns for the other core's 700 MB/s, or twice that at worst.
    assert 0.0139 <= costs((missing(0), 100))["bus"] <= 0.028
    assert costs((missing(300_000), 100))["bus"] == 0


def test_a_task_is_charged_for_the_useful_ways_of_those_that_it_can_preempt():
    table = make_table(lambda w, b: [(10 * MS, 1e9)])
    needy = with_memory(table, lambda w, b: (2000 if w >= 4 else 9000, 9000, 0))
    light = with_memory(table)
    # Four ways are 16,384 lines, and each costs two of the 700 MB/s budget.
    assert costs((light, 50), (needy, 100))["refill"] == pytest.approx(16384 * 182 / 50e6, rel=0.1)
    assert costs((light, 100), (needy, 50))["refill"] == 0
    assert costs((needy, 100), (needy, 100))["refill"] == 0


NAMES = ("controller", "sort", "stream-filter", "xz", "sqlite3", "cache-bench")
TABLES = [native.LoadedTable((SHIPPED / f"{name}.dna").read_bytes()) for name in NAMES]


def at_the_limit(drawn):
    """The tasks, with all periods scaled so that they only just pass the static test."""
    low, high = 0.5, 60.0
    for _ in range(12):
        middle = (low * high) ** 0.5
        loads = [native.Load(t, round(ms * middle * MS), core) for t, ms, core in drawn]
        if all(each.passes for each in native.static_test("pace", LIMITS, 4, loads).values()):
            high = middle
        else:
            low = middle
    return [(t, round(ms * high * MS), core) for t, ms, core in drawn]


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.sampled_from(TABLES), st.integers(60, 400), st.integers(0, 3)),
        min_size=6,
        max_size=10,
    )
)
def test_a_set_that_passes_misses_nothing_under_pace_however_badly_it_lends(drawn):
    tasks = [
        Periodic(table, core, 0, ns, ns, np.ones(4), 256) for table, ns, core in at_the_limit(drawn)
    ]
    for bad in ({}, {"urgency": 0, "cushion": 1000, "ahead": 1, "margin": 1000}):
        jobs, _ = simulate("pace", LIMITS, 4, tasks, settings=bad)
        assert (jobs["finish_ns"] <= jobs["deadline_ns"]).all()


def test_pace_lends_while_a_core_has_time_and_takes_back_in_time():
    """With no urgency pace favours the second task, whose gain from a way is larger."""
    slow = with_memory(make_table(lambda w, b: [(100 * MS, 2e8 + 4e7 * w)]))
    keen = with_memory(make_table(lambda w, b: [(250 * MS, 5e7 * w)]))

    def run(first):
        tasks = [
            Periodic(load(first), 0, 0, 220 * MS, 220 * MS, np.zeros(1), 256),
            Periodic(load(keen), 1, 0, 420 * MS, 420 * MS, np.zeros(1), 256),
        ]
        jobs, log = simulate("pace", LIMITS, 2, tasks, (0, 200 * MS), {"urgency": 0})
        return jobs["finish_ns"][0] / MS, log["ways"][::2]

    finish_ms, ways = run(slow)
    assert ways[0] == 3 < ways[-1] and 200 < finish_ms <= 220
    # Without a latency curve the test cannot pass, so nothing is reserved.
    assert run(replace(slow, latency=LatencyCurve()))[0] > 220
