# SPDX-License-Identifier: GPL-2.0-only
"""Tasks whose jobs the guest triggers. Its events come at whole multiples of a time."""

import itertools
import json
from dataclasses import replace
from statistics import median

import pytest

from dna_tables.table import read_table
from helpers import SHIPPED, make_table, with_memory
from system.rig import GUEST, MS, UNRULY, late

US = 1000
PASSES_A_MS = 277


def guest(xen, program, name="g", **settings):
    return xen.small_guest(name, kernel=UNRULY, cmdline=program, **settings)


def gaps(jobs):
    return [b["release_ns"] - a["release_ns"] for a, b in itertools.pairwise(jobs)]


def on(cpu, records):
    return [record for record in records if record["cpu"] == cpu]


def test_a_job_is_released_at_its_event_and_has_its_deadline_from_then(xen):
    task = "cpu=1,period=4ms,deadline=3ms,sporadic=1"
    with guest(xen, f"events-7000-{PASSES_A_MS}", dna=[task]):
        xen.do("dna-policy even")
        jobs = xen.release("-n 4 -D 1ms")
        (listed,) = xen.query("list")
    assert [job["job"] for job in jobs] == [0, 1, 2, 3] and not late(jobs)
    assert all(job["release_ns"] % (7 * MS) < 100 * US for job in jobs[1:])
    assert all(job["deadline_ns"] - job["release_ns"] == 3 * MS for job in jobs)
    assert listed["sporadic"] and listed["finished"]
    assert (listed["released"], listed["completed"], listed["missed"]) == (4, 4, 0)


def test_triggers_from_another_cpu_merge_and_the_gap_is_kept(xen):
    with guest(xen, f"relay-700-{PASSES_A_MS}", vcpus=2, cpus="2"):
        xen.do("dna-bind --sporadic -p 5ms -c 1 g 0")
        xen.do("dna-policy even")
        jobs = xen.release("-d 22ms -D 2ms")
    assert gaps(jobs) == [5 * MS] * 4


def test_a_backlog_keeps_each_jobs_release_and_is_bounded(xen):
    with guest(xen, f"relay-1500-{4 * PASSES_A_MS}", vcpus=2, cpus="2"):
        xen.do("dna-bind --sporadic -p 1ms -c 1 g 0")
        xen.do("dna-policy even")
        jobs = xen.release("-n 6 -D 1ms")
        assert gaps(jobs)[3:] == pytest.approx([1500 * US] * 2, abs=60 * US)
        assert jobs[-1]["queued_ns"] == jobs[-2]["finish_ns"] - jobs[-1]["release_ns"] > 8 * MS
        assert xen.query("list")[0]["missed"] == 6

        xen.refused("dna-release -D 1ms -t 50ms", status=3)
        (task,) = xen.query("list")
        assert 15 <= task["released"] - task["completed"] <= 16
        xen.do("dna-stop --drop")
        (task,) = xen.query("list")
        assert task["finished"] and task["missed"] >= task["released"] - 1


def test_a_task_that_is_never_triggered_misses_nothing_and_ends_with_its_run(xen):
    xen.bind(1, 1, "short", "2ms", "--sporadic")
    xen.do("dna-policy even")
    assert xen.release("-d 30ms -D 1ms") == []

    xen.refused("dna-release -n 1 -D 1ms -t 10ms", status=3)
    (task,) = xen.query("list")
    assert (task["released"], task["missed"], task["overruns"], task["finished"]) == (0, 0, 0, 0)
    assert "jobs still to run" in xen.refused("dna-release")
    assert "cannot move" in xen.refused(f"vcpu-pin {GUEST} 1 2")
    xen.run("sh", "-ec", "xl dna-stop; xl dna-wait -t 1ms")


def test_stopping_cancels_a_job_that_is_triggered_and_not_yet_released(xen):
    with guest(xen, ""):
        xen.do("dna-bind --sporadic -p 10s -P read-16-1 -c 1 g 0")
        xen.do("dna-policy even")
        xen.refused("dna-release -D 21ms -t 30ms", status=3)
        xen.run("sh", "-ec", "xl dna-stop; xl dna-wait -t 1ms")
        (task,) = xen.query("list")
    assert (task["released"], task["completed"], task["finished"]) == (1, 1, True)


@pytest.mark.parametrize("housekeeping", ["50us", "0"])
def test_housekeeping_lets_a_task_trigger_its_job_beside_a_busy_one(xen, housekeeping):
    with guest(xen, "events-7000-100"), guest(xen, "", "busy"):
        xen.do("dna-bind --sporadic -p 5ms -c 1 g 0")
        xen.do(f"dna-bind -p 1s -P read-16-{70 * PASSES_A_MS} -c 1 busy 0")
        xen.do(f"dna-policy -k {housekeeping} even")
        *jobs, busy = sorted(xen.release("-d 60ms -D 21ms"), key=lambda job: job["domid"])
    waits = [job["release_ns"] % (7 * MS) for job in jobs if job["release_ns"] > busy["start_ns"]]
    if housekeeping == "0":
        assert not waits
    else:
        print("from the event to the release, in ns:", median(waits), max(waits))
        assert len(waits) >= 7 and max(waits) < 100 * US and not late(jobs)


def test_a_sporadic_tasks_time_budgets_are_a_period_apart(xen):
    """Each job needs more than two budgets, and the releases fall between the replenishments."""
    with (
        guest(xen, f"relay-5500-{round(2.1 * PASSES_A_MS)}", vcpus=2, cpus="2"),
        guest(xen, "", "busy"),
    ):
        xen.do("dna-bind --sporadic -p 5ms -b 1ms -c 1 g 0")
        xen.do("dna-bind -p 1s -P spin -c 1 busy 0")
        xen.do("dna-policy -k 0 even")
        xen.refused("dna-release -D 21ms -t 100ms", status=3)
        first, *_, last = jobs = xen.query("jobs")
    used_ns = sum(job["execution_ns"] for job in jobs[1:])
    assert 0.17 < used_ns / (last["finish_ns"] - first["finish_ns"]) < 0.215


@pytest.mark.parametrize("sporadic", [True, False])
def test_the_guarantee_allows_for_a_job_that_could_be_triggered_at_once(xen, sporadic):
    """The other task is a periodic one whose release is far off, or a sporadic one that is idle."""
    platform = read_table(SHIPPED / "xz.dna").platform
    for name, phase in (
        ("slow", lambda w: (1e8, 8e8 + 1e7 * w)),
        ("tight", lambda w: (1e7, 1e9)),
        ("keen", lambda w: (7e7, 5e7 * w)),
    ):
        table = with_memory(make_table(lambda w, b, phase=phase: [phase(w)], name))
        xen.load(replace(table, platform=platform))
    with guest(xen, "", vcpus=2):
        xen.do("dna-bind -P spin -t slow -p 10s -c 1 g 0")
        xen.do("dna-bind -P spin -t keen -p 10s -c 2 g 1")
        xen.bind(1, 1, "short", "10s", f"-t tight -d 14ms {'-s' if sporadic else '-o 5s'}")
        xen.do("dna-policy -k 0 vc2m")
        reserved = [(core["ways"], core["bandwidth"]) for core in xen.query("show")[:2]]
        xen.do("dna-policy pace urgency=0")
        shown = xen.run("sh", "-ec", "xl dna-release -D 21ms; usleep 28000; xl dna-show -j")
    shares = [(core["ways"], core["bandwidth"]) for core in json.loads(shown)[:2]]
    assert (shares == reserved) == sporadic


def test_a_warm_task_keeps_its_ways_until_its_next_event_and_gets_its_bandwidth_at_once(xen):
    table = make_table(lambda w, b: [(1e9, 1e7 * w * b)], "slope")
    xen.load(table, replace(table, name="warm", is_warm=True))
    with guest(xen, f"events-7300-{2 * PASSES_A_MS}"), guest(xen, "", "busy"):
        xen.do("dna-bind --sporadic -t warm -p 4ms -c 1 g 0")
        xen.do("dna-bind -t slope -P spin -p 1000s -c 2 busy 0")
        xen.do("dna-policy pace")
        xen.refused("dna-release -n 4 -l -D 21ms -t 55ms", status=3)
        jobs, decided = xen.query("jobs"), on(1, xen.query("decisions"))
    for before, job in itertools.pairwise(jobs[1:]):
        idle = [r for r in decided if before["finish_ns"] < r["time_ns"] < job["release_ns"]]
        first = next(r for r in decided if r["time_ns"] > job["release_ns"])
        assert idle and all(r["ways"] > 3 and r["bandwidth"] == 1 for r in idle)
        assert first["time_ns"] - job["release_ns"] < 100 * US and first["bandwidth"] > 1
    assert len(jobs) == 4
