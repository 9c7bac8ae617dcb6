# SPDX-License-Identifier: GPL-2.0-only
"""What a guest can and cannot do to Xen and to its neighbours."""

import json

import pytest

from helpers import make_table
from system.rig import GUEST, MS, UNRULY


@pytest.fixture
def xen(xen):
    with xen.small_guest("bad", kernel=UNRULY), xen.small_guest("good"):
        yield xen


def run(xen, bad, options="-n 1"):
    """Run a misbehaving guest beside a victim on another core. Returns the jobs of each."""
    xen.do(f"dna-bind -c 2 -P {bad} bad 0")
    xen.do("dna-bind -c 1 -P read-1024-100 -p 10s -t slope good 0")
    xen.release_and_wait(f"--cold {options}")
    jobs = xen.query("jobs")
    return [j for j in jobs if j["cpu"] == 2], next(j for j in jobs if j["cpu"] == 1)


@pytest.fixture(autouse=True)
def slope(xen):
    xen.load(make_table(lambda w, b: [(1e9, 1e7 * w * b)], "slope"))


def test_a_guest_cannot_use_the_operators_calls_or_pass_bad_arguments(xen):
    xen.do("dna-policy even")
    before = xen.do("dna-policy")
    (job,), _ = run(xen, "pry -p 1s")
    assert job["status"] == 0, f"{job['status']:#x}"
    assert xen.do("dna-policy") == before


def test_forging_completions_ends_only_its_own_released_jobs(xen):
    xen.do("dna-policy static 1=10,10 2=10,10")
    _, alone = run(xen, "forge-0 -p 10ms")
    forged, victim = run(xen, "forge-20000 -p 10ms", "-d 50ms")
    assert [job["job"] for job in forged] == [0, 1, 2, 3, 4]
    assert all(job["finish_ns"] > job["release_ns"] for job in forged)
    assert victim["instructions"] == pytest.approx(alone["instructions"], rel=0.001)
    assert victim["execution_ns"] < 1.05 * alone["execution_ns"]


def test_triggering_without_end_costs_a_neighbour_no_more_than_a_periodic_task(xen):
    def run_beside(name, options):
        xen.do(f"dna-bind -c 1 -p 2ms -t slope {options} {name} 0")
        xen.do("dna-bind -c 1 -p 10s -t slope -P read-16-4000 good 0")
        xen.release_and_wait("-d 20ms -D 21ms")
        *jobs, victim = sorted(xen.query("jobs"), key=lambda job: job["domid"] == good)
        xen.do(f"dna-unbind {name} 0")
        return jobs, victim, xen.query("stats")["decisions"]

    good = int(xen.do("domid good"))
    xen.do("dna-policy pace")
    _, usual, decisions = run_beside("bad", "-P read-16-100")
    # Its second vCPU does nothing but trigger, on another CPU.
    with xen.small_guest("flood", kernel=UNRULY, cmdline="flood-100", vcpus=2, cpus="2"):
        jobs, victim, flooded = run_beside("flood", "--sporadic")
    assert [job["release_ns"] - jobs[0]["release_ns"] for job in jobs] == [
        n * 2 * MS for n in range(10)
    ]
    assert flooded <= decisions + 2
    response, usual_response = (job["finish_ns"] - job["release_ns"] for job in (victim, usual))
    assert response < 1.02 * usual_response


def test_a_sporadic_task_that_spins_and_never_triggers_takes_only_its_housekeeping(xen):
    xen.do("dna-policy even")
    xen.do("dna-bind -c 1 -p 10s -P read-16-12000 good 0")
    with xen.small_guest("idle", kernel=UNRULY, cmdline="spin"):
        xen.do("dna-bind -c 1 -p 100us --sporadic idle 0")
        (job,) = xen.release("-d 60ms -D 21ms")
    assert 0 < job["housekeeping_ns"] < 0.6 * MS + 0.006 * job["execution_ns"]


def decisions_a_tick(xen, start_ns, end_ns):
    times = {r["decision"]: r["time_ns"] for r in xen.query("decisions")}.values()
    return sum(start_ns < time < end_ns for time in times) * MS / (end_ns - start_ns)


def test_blocking_and_waking_without_end_causes_no_decision(xen):
    xen.do("dna-policy dna")
    (job,), _ = run(xen, "flap-1000 -p 10s -t slope", "-n 1 -l")
    assert job["finish_ns"] - job["start_ns"] < 100 * MS, "it must block many times in a tick"
    assert decisions_a_tick(xen, job["start_ns"], job["finish_ns"]) < 1.3


def test_short_periods_cannot_flood_the_decider(xen):
    xen.do("dna-policy dna")
    jobs, _ = run(xen, "forge-0 -p 100us -t slope", "-d 20ms -l")
    assert len(jobs) == 200
    assert 2 < decisions_a_tick(xen, jobs[0]["start_ns"], jobs[-1]["finish_ns"]) < 10


@pytest.mark.parametrize("policy", ["dna", "pace"])
def test_a_guest_that_blocks_and_wakes_slows_a_neighbour_by_under_5_percent(xen, policy):
    xen.do(f"dna-policy {policy}")
    for core in (3, 4):
        xen.bind(core, core, "long", options="-t slope")
    _, undisturbed = run(xen, "read-16-40000 -p 10s -t slope")
    for flapper in ("flap-3000", "flap-100-1100", "flap-12-11000"):
        (job,), victim = run(xen, f"{flapper} -p 10s -t slope")
        print(policy, flapper, victim["execution_ns"] / undisturbed["execution_ns"])
        assert job["finish_ns"] > victim["finish_ns"]
        assert victim["execution_ns"] < 1.05 * undisturbed["execution_ns"], flapper


def test_misses_that_xen_makes_for_a_guest_are_charged_to_it(xen):
    def mbps(options):
        xen.do(f"dna-policy {options} static 1=10,10 2=2,1")
        (job,), _ = run(xen, "copy-1000 -p 10s")
        assert job["status"] == 0
        # Xen reads each page, and writes its copy to memory with streaming stores.
        return 1000 * 2 * 4096 * 1e3 / job["execution_ns"]

    assert 50 < mbps("") < 72
    assert mbps("--count-xen 0") > 400


def test_a_linux_program_holds_the_lock_only_in_its_sections_and_only_if_granted(xen):
    xen.bind(1, 1, "player")
    xen.do("dna-policy none")
    xen.do("guard-set bwlock")

    def locked_part(lock):
        xen.do(f"guard-vcpu-set --lock {lock} --lock-percent 100 {GUEST} 1")
        before = json.loads(xen.do(f"guard-vcpu-list -j {GUEST}"))[1]["locked_ns"]
        (job,) = xen.release()
        after = json.loads(xen.do(f"guard-vcpu-list -j {GUEST}"))[1]["locked_ns"]
        return (after - before) / job["execution_ns"]

    assert 0.07 < locked_part("fine") < 0.4
    assert locked_part("off") == 0
