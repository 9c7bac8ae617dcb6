# SPDX-License-Identifier: GPL-2.0-only
"""What a guest that hangs or overruns can cost another on the same core."""

import itertools
import json

import pytest

from dna_emulator import saved
from dna_tables.table import to_bytes
from helpers import make_table
from system.rig import MS, UNRULY, Rig, late

GUESTS = {"bad": 1, "good": 1, "wide": 3}
BAD, GOOD = 1, 2


def work(ms):
    """A program that computes for about so long."""
    return f"read-16-{round(ms * 277)}"


@pytest.fixture(scope="module")
def machine(build, unruly):
    with saved.start(build, files=unruly) as machine:
        xen = Rig(machine)
        xen.create_pool(2)
        xen.do("dna-policy even")
        for name, vcpus in GUESTS.items():
            xen.create_domain(name=name, kernel=UNRULY, vcpus=vcpus, memory=32)
        xen.do(f"dna-bind -p 1s -c 1 -P {work(4)} good 0")
        xen.release_and_wait("-n 1")
        (xen.usual,) = xen.query("jobs")
        assert xen.usual["execution_ns"] == pytest.approx(4 * MS, rel=0.03)
        xen.do("dna-unbind good 0")
        yield xen


@pytest.fixture
def xen(machine):
    with machine.host.copy():
        yield machine


def load_table_of(xen, ms, name):
    """Load a table that describes `work(ms)`, with the same time at every configuration."""
    instructions, ns = xen.usual["instructions"], xen.usual["execution_ns"]
    table = make_table(lambda w, b: [(instructions * ms / 4, instructions * 1e9 / ns)], name)
    xen.load_table(to_bytes(table))
    return table.cells[1, 1].worst_ns


def side_by_side(xen, bad, good, ms):
    """Release jobs for so long. Returns each guest's jobs and how often each overran."""
    xen.do(f"dna-bind -c 1 -P {bad} bad 0")
    xen.do(f"dna-bind -c 1 -P {good} good 0")
    xen.host.run(["xl", "dna-release", "-D", "21ms", "-d", f"{ms}ms", "-t", f"{ms + 30}ms"])
    jobs = xen.query("jobs")
    overruns = [task["overruns"] for task in xen.query("list")]
    return *([job for job in jobs if job["domid"] == domid] for domid in (BAD, GOOD)), overruns


def wait_ns(job):
    return job["start_ns"] - job["release_ns"]


def test_a_hung_task_with_no_table_costs_one_deadline_once(xen):
    _, good, overruns = side_by_side(xen, "spin -p 20ms -d 10ms", f"{work(4)} -p 20ms", 60)
    assert len(good) == 3 and not late(good) and overruns == [1, 0]
    assert 10 * MS < wait_ns(good[0]) < 11.2 * MS
    assert all(wait_ns(job) < MS / 5 for job in good[1:])


def test_a_neighbour_that_it_made_late_catches_up_even_if_it_needs_most_of_the_core(xen):
    _, good, _ = side_by_side(xen, "spin -p 20ms", f"{work(14)} -p 20ms", 200)
    assert len(good) == 10 and late(good) and not late(good[-3:])


def test_a_task_whose_every_job_overruns_yields_until_it_has_no_backlog(xen):
    bad, good, overruns = side_by_side(xen, f"{work(19)} -p 20ms", f"{work(4)} -p 20ms", 160)
    assert len(good) == 8 and not late(good[2:]) and overruns == [1, 0]
    assert len(bad) > 5


def test_tasks_that_fit_are_never_contained_however_unequal(xen):
    bad, good, overruns = side_by_side(xen, f"{work(8.5)} -p 10ms", f"{work(4)} -p 100ms", 100)
    assert (len(bad), len(good), overruns) == (10, 1, [0, 0]) and not late(bad + good)


@pytest.mark.parametrize("policy", ["even", "dadna", "pace"])
def test_a_hung_task_with_a_table_costs_little_more_than_its_table(xen, policy):
    table_ns = load_table_of(xen, 4, "t")
    xen.do(f"dna-policy {policy}")
    _, good, overruns = side_by_side(xen, "spin -p 30ms -t t", f"{work(4)} -p 30ms -t t", 90)
    assert len(good) == 3 and not late(good) and overruns == [1, 0]
    assert wait_ns(good[0]) < 2 * table_ns + MS
    assert all(wait_ns(job) < MS / 5 for job in good[1:])


def test_a_job_is_contained_an_eighth_past_its_table(xen):
    table_ns = load_table_of(xen, 16, "t")
    _, (good,), _ = side_by_side(xen, f"{work(40)} -p 99ms -t t", f"{work(1)} -p 100ms", 60)
    assert 1.1 * table_ns < wait_ns(good) < 1.15 * table_ns + MS


def test_a_job_that_hangs_in_hypercalls_is_contained_by_time(xen):
    table_ns = load_table_of(xen, 4, "t")
    _, (good,), _ = side_by_side(xen, "copy-9999999 -p 99ms -t t", f"{work(1)} -p 100ms", 30)
    assert 2 * table_ns < wait_ns(good) < 2 * table_ns + 2.2 * MS


@pytest.mark.parametrize(("preempted", "slowdown"), [(False, 1), (True, 3)])
def test_a_job_that_was_preempted_is_allowed_its_time_with_one_way(xen, preempted, slowdown):
    xen.load(make_table(lambda w, b: [(1e9, 25e10 / (3 if w == 1 else 1))], "t"))
    if preempted:
        xen.do(f"dna-bind -c 1 -P {work(0.15)} -p 1s -d 5ms -o 2ms wide 0")
    _, (good,), _ = side_by_side(xen, "copy-9999999 -p 99ms -t t", f"{work(1)} -p 100ms", 30)
    assert 0 < wait_ns(good) - 2 * 4 * MS * slowdown < 3 * MS


def test_a_job_that_is_late_but_within_its_table_runs_on(xen):
    load_table_of(xen, 16, "t")
    (bad,), (good,), overruns = side_by_side(
        xen, f"{work(16)} -p 99ms -d 2ms -t t", f"{work(1)} -p 100ms", 60
    )
    assert late([bad]) and good["start_ns"] > bad["finish_ns"] and overruns == [0, 0]


def test_a_backlog_from_a_pause_does_not_shut_out_a_neighbour(xen):
    load_table_of(xen, 4, "t")
    script = f"""
        xl dna-bind -c 1 -P {work(4)} -p 5ms -t t bad 0
        xl dna-bind -c 1 -P {work(1)} -p 10ms good 0
        xl pause bad; xl dna-release -D 21ms -d 200ms; usleep 100000; xl unpause bad; usleep 120000
    """
    xen.run("sh", "-ec", script)
    bad, good = xen.query("list")
    assert bad["completed"] > 15 and bad["overruns"] == 1
    assert (good["completed"], good["missed"]) == (20, 0)


def test_contained_tasks_take_turns(xen):
    xen.do("dna-bind -c 1 -P spin -p 5ms bad 0")
    xen.do("dna-bind -c 1 -P spin -p 5ms -o 60ms good 0")
    xen.refused("dna-release -D 21ms -t 95ms", status=3)
    before = xen.query("list")
    xen.run("usleep", 40_000)
    done = [
        b["instructions"] - a["instructions"]
        for a, b in zip(before, xen.query("list"), strict=True)
    ]
    assert min(done) > max(done) / 2


def test_a_short_job_is_not_blamed_for_the_misses_of_another(xen):
    load_table_of(xen, 0.15, "t")
    xen.do("dna-policy static 1=2,1")
    _, good, overruns = side_by_side(xen, "write-7000-1 -p 1s", f"{work(0.15)} -p 2300us -t t", 40)
    assert any(wait_ns(job) > MS / 2 for job in good) and overruns == [0, 0]


def test_a_job_has_its_own_share_while_a_neighbour_that_wakes_often_is_blocked(xen):
    xen.load(make_table(lambda w, b: [(1e9, 1e8)], "flat"))
    xen.load(make_table(lambda w, b: [(1e9, 1e7 * w * b)], "slope"))
    xen.do("dna-bind -c 2 -P spin -p 1s -t slope wide 0")
    xen.do("dna-policy dna")
    xen.do("dna-bind -c 1 -P flap-9999-330 -p 1s -d 500ms -t flat bad 0")
    xen.do("dna-bind -c 1 -P spin -p 1s -t slope good 0")
    # It runs for a tenth of the time, and some ticks must fall in that.
    xen.refused("dna-release -l -D 21ms -t 180ms", status=3)
    decided = [record for record in xen.query("decisions") if record["cpu"] == 1]
    spans = [(a["domid"], b["time_ns"] - a["time_ns"]) for a, b in itertools.pairwise(decided[5:])]
    assert max(ns for domid, ns in spans if domid == BAD) < MS / 4
    assert len(spans) < 2.2 * sum(ns for _, ns in spans) / MS


@pytest.mark.parametrize("bad", ["spin -b 2ms -t long", "spin -t short", "spin", "escape"])
def test_a_task_leaves_an_rtds_vcpu_its_reservation(xen, bad):
    def ran_ns():
        return json.loads(xen.do("guard-vcpu-list -j good"))[0]["foreground_ns"]

    load_table_of(xen, 1, "short")
    load_table_of(xen, 10_000, "long")
    # A program goes on running when its job is dropped. The guard only keeps its time.
    script = f"""
        xl guard-set reclaim
        xl dna-bind -p 1s -c 1 -P spin good 0; xl dna-release -D 21ms -n 1; usleep 30000
        xl dna-unbind good 0; xl sched-rtds -d good -v 0 -p 20000 -b 15000 -e 1
        xl dna-bind -p 10ms -c 1 -P {bad} bad 0; xl dna-release -D 21ms -n 1; usleep 40000
    """
    xen.run("sh", "-ec", script)
    start, before = xen.query("info")["now_ns"], ran_ns()
    xen.run("usleep", 100_000)
    end, after = xen.query("info")["now_ns"], ran_ns()
    assert 0.7 < (after - before) / (end - start) < 0.95


def test_an_rtds_vcpu_that_wakes_preempts_a_hung_task_at_once(xen):
    """Its program ends soon after its job is dropped, and it then answers for the next."""
    script = """
        xl dna-bind -p 1s -c 1 -P flap-400-100 good 0; xl dna-release -D 21ms -n 1; usleep 22000
        xl dna-unbind good 0
        xl dna-bind -p 1ms -c 1 -P spin bad 0; xl dna-release -D 21ms -n 1; usleep 120000
        xl dna-stop --drop; xl dna-unbind bad 0
        xl dna-bind -p 1s -c 1 -P read-1-1 good 0; xl dna-release -D 21ms -n 1 -w
    """
    xen.run("sh", "-ec", script)
    (job,) = xen.query("jobs")
    assert wait_ns(job) < MS


def test_rtds_cannot_be_told_anything_but_a_tasks_binding(xen):
    xen.do(f"dna-bind -p 1s -b 5ms -c 1 -P {work(4)} good 0")
    for vcpu, budget_us, extratime in [(0, 5000, 0), ("all", 5000, 0), (0, 1000, 1)]:
        line = f"sched-rtds -d good -v {vcpu} -p 1000000 -b {budget_us} -e {extratime}"
        assert "set by dna-bind" in xen.refused(line)
    assert xen.do("sched-rtds -d good -v 0").split()[-3:] == ["1000000", "5000", "yes"]

    xen.do("dna-release")
    assert "cannot move" in xen.refused("vcpu-pin good 0 2")


def test_housekeeping_stays_within_the_budget_and_takes_a_tenth_of_it_at_most(xen):
    stream = "write-7000-100"
    xen.do("dna-policy -k 100us -K 1ms static 1=2,1")
    xen.do("dna-bind -p 10s -d 1s -c 1 -P write-2048-1 good 0")
    for vcpu in range(3):
        xen.do(f"dna-bind -p 10s -c 1 -P {stream} wide {vcpu}")
    xen.refused("dna-release -n 1 -D 21ms -t 101ms", status=3)
    start = xen.query("info")["now_ns"]
    (job,) = xen.query("jobs")
    core, *_ = xen.query("show")
    ticks = (xen.query("info")["now_ns"] + start - 2 * job["release_ns"]) / 2 / MS
    assert core["traffic"] / ticks < 1.07 * core["budget"]
    assert job["traffic"] * MS / (job["finish_ns"] - job["start_ns"]) > 0.85 * core["budget"]
