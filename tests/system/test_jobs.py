# SPDX-License-Identifier: GPL-2.0-only
"""Scheduling jobs by earliest deadline first."""

import itertools

import pytest

from dna_core.errors import DnaError
from system.rig import GUEST, MS, late, of


def test_all_tasks_start_together_and_the_earliest_deadline_runs_first(xen):
    for vcpu, deadline in ((1, "90ms"), (2, "30ms"), (3, "60ms")):
        xen.bind(vcpu, 1, "short", "100ms", f"-d {deadline}")
    xen.bind(4, 2, "short", "100ms")
    xen.do("dna-policy none")
    jobs = xen.release("-d 200ms")

    assert [job["vcpu"] for job in jobs if job["cpu"] == 1] == [2, 3, 1] * 2
    assert len({job["release_ns"] - job["job"] * 100 * MS for job in jobs}) == 1
    assert all(0 < job["start_ns"] - job["release_ns"] < MS / 2 for job in of(4, jobs))
    assert not late(jobs)


def test_late_jobs_queue_and_none_is_lost(xen):
    xen.bind(1, 1, "short", "4ms")
    xen.do("dna-policy none")
    jobs = xen.release("-d 80ms")

    assert [job["job"] for job in jobs] == list(range(20))
    for before, after in itertools.pairwise(jobs):
        assert after["deadline_ns"] - before["deadline_ns"] == 4 * MS
        assert after["release_ns"] < before["finish_ns"] <= after["start_ns"]
    task = xen.query("list")[0]
    assert (task["released"], task["completed"], task["missed"]) == (20, 20, 20)


def test_a_job_that_blocks_yields_its_core(xen):
    xen.bind(1, 1, "sleeper", "100ms")
    xen.bind(2, 1, "short", "200ms")
    xen.do("dna-policy none")
    jobs = xen.release()
    assert [job["vcpu"] for job in jobs] == [2, 1]
    assert jobs[1]["execution_ns"] < 20 * MS


def test_a_budget_contains_a_job_that_overruns(xen):
    def response(options):
        xen.bind(1, 1, "long", "20ms", options)
        job = of(2, xen.release())[0]
        return job["finish_ns"] - job["release_ns"]

    xen.bind(2, 1, "short", "100ms")
    xen.do("dna-policy none")
    assert response("") > 55 * MS
    assert response("-b 5ms") < 25 * MS


def test_housekeeping_frees_a_job_that_spins_on_a_sibling_that_it_outranks(xen):
    xen.bind(1, 1, "needs-siblings")
    xen.bind(2, 1, "short", options="-o 5s")
    xen.do("dna-policy --housekeeping 0 none")
    xen.do("dna-release -d 1ms")
    xen.refused("dna-wait -t 120ms", status=3)

    xen.do("dna-policy --housekeeping 100us -K 1ms")
    xen.do("dna-wait -t 3s")
    assert [job["status"] for job in xen.query("jobs")] == [0]


def test_a_spin_on_a_lock_is_short_even_if_every_other_core_is_halted(xen):
    """Other cores are halted for much of the time while a task holds the bandwidth lock."""
    xen.bind(1, 1, "spin", "20ms")
    xen.do("dna-policy none")
    assert MS < xen.release("-n 2")[-1]["execution_ns"] < 4 * MS


def test_housekeeping_takes_at_most_a_tenth_of_a_core(xen):
    xen.bind(1, 1, "long", options="-d 1s")
    for vcpu in range(2, 7):
        xen.bind(vcpu, 1, "long")
    xen.bind(7, 2, "sleeper")  # While a job is blocked, all its siblings do housekeeping.
    xen.do("dna-policy -k 100us -K 1ms none")
    (job,) = of(1, xen.release())
    assert 1.05 < (job["finish_ns"] - job["start_ns"]) / job["execution_ns"] < 1.2


def test_siblings_that_no_job_can_be_waiting_for_do_no_housekeeping(xen):
    xen.do(f"vcpu-pin {GUEST} 0 4")
    for vcpu in range(2, 7):
        xen.bind(vcpu, 1, "short", options="-o 5ms")
    xen.bind(1, 1, "long", options="-d 1s")
    xen.do("dna-policy none")
    first, *others = xen.release()
    assert first["housekeeping_ns"] < 0.005 * first["running_ns"]
    assert all(job["start_ns"] > first["finish_ns"] for job in others)


def test_a_vcpu_preempted_in_its_kernel_spends_half_its_savings_or_all_if_a_job_blocks(xen):
    def allowances_spent(other_program):
        xen.bind(3, 2, other_program, options="-o 20ms")
        return of(2, xen.release("-n 1 -D 500ms"))[0]["housekeeping_ns"] / 100_000

    xen.do(f"vcpu-pin {GUEST} 0 4")
    xen.bind(1, 1, "in-kernel")
    xen.bind(2, 1, "long", options="-d 1s -o 10ms")
    xen.do("dna-policy -k 100us -K 50ms none")
    # One or two more allowances fall due while the job runs.
    assert 5 < allowances_spent("short") < 9
    assert 10 < allowances_spent("sleeper") < 14


def test_binding_revives_a_vcpu_that_has_spent_its_rtds_budget(xen):
    xen.do(f"sched-rtds -d {GUEST} -v 1 -p 5000000 -b 20 -e 0")
    xen.run("usleep", 200_000)
    xen.bind(1, 1, "short")
    xen.do("dna-policy none")
    (job,) = xen.release()
    assert job["start_ns"] - job["release_ns"] < MS


def test_pausing_a_guest_again_and_again_loses_no_job(xen):
    for vcpu in range(1, 9):
        xen.bind(vcpu, vcpu % 4 + 1, "short", f"{20 + vcpu}ms")
    xen.do("dna-policy -k 20us -K 1ms --tick 100us static 1=5,1 2=5,1 3=5,1 4=5,1")
    xen.do("dna-release -n 3")
    xen.run("sh", "-ec", f"for n in $(seq 15); do xl pause {GUEST}; xl unpause {GUEST}; done")
    xen.do("dna-wait -t 8s")
    assert [job["status"] for job in xen.query("jobs")] == [0] * 24


def test_twelve_overloaded_tasks_in_one_guest_run_to_completion(xen):
    programs = ("controller", "sqlite3", "stream-filter", "xz", "cache-bench", "sort")
    xen.load(*programs)
    worst = {table["name"]: table["worst_ns"] for table in xen.query("tables")}
    expected = 0
    for vcpu, program in enumerate(programs * 2, 1):
        period_ms = round(worst[program] / 0.4 / MS)
        xen.bind(vcpu, (vcpu - 1) % 4 + 1, program, f"{period_ms}ms", f"-t {program}")
        expected += -(-300 // period_ms)
    xen.do("dna-policy dadna")
    jobs = xen.release("-d 300ms")

    assert len(jobs) == expected
    assert len(late(jobs)) > expected / 2


def test_a_task_joins_and_leaves_while_another_runs_on(xen):
    xen.bind(1, 1, "short", "20ms")
    xen.bind(2, 2, "short", "20ms", "--offset 30ms --until 70ms")
    xen.do("dna-policy none")
    jobs = xen.release("-d 100ms")
    releases = [
        [(j["release_ns"] - jobs[0]["release_ns"]) / MS for j in of(n, jobs)] for n in (1, 2)
    ]
    assert releases == [[0, 20, 40, 60, 80], [30, 50]]


def test_vector_registers_survive_switches_between_vcpus(xen):
    for vcpu in (1, 2, 3):
        xen.bind(vcpu, 1, "keep-registers")
    xen.do("dna-policy none")
    assert [job["status"] for job in xen.release()] == [0, 0, 0]


def test_stop_lets_released_jobs_finish(xen):
    xen.bind(1, 1, "short", "5ms")
    xen.do("dna-policy none")
    xen.run("sh", "-c", "xl dna-release && usleep 80000")
    assert "jobs still to run" in xen.refused("dna-release")
    xen.do("dna-stop")
    xen.do("dna-wait -t 2s")
    assert len(xen.query("jobs")) == xen.query("list")[0]["released"] > 3


def test_a_failing_program_is_reported_with_its_own_words(xen):
    xen.bind(1, 1, "failing")
    xen.do("dna-policy none")
    with pytest.raises(DnaError, match=r"status 7.*no luck"):
        xen.release()
    assert "failed in the guest" in xen.refused("dna-wait", status=4)
    (task,) = xen.query("list")
    assert (task["completed"], task["failed"], task["finished"]) == (0, 1, True)


def test_deadlines_count_as_missed_though_their_jobs_never_end(xen):
    xen.bind(1, 1, "short", "50ms")
    xen.do("dna-policy none")
    xen.do(f"pause {GUEST}")
    xen.refused("dna-release -n 3 -t 300ms", status=3)
    for _ in range(2):
        (task,) = xen.query("list")
        assert (task["released"], task["completed"], task["missed"]) == (3, 0, 3)
        xen.do("dna-stop --drop")


def test_a_task_cannot_be_bound_during_a_release_but_a_domain_can_start(xen):
    xen.bind(1, 1, "short", "1s")
    xen.do("dna-policy none")
    xen.do("dna-release")
    assert "cannot join" in xen.refused(f"dna-bind -p 1s -c 2 {GUEST} 2")
    with xen.paused_guest("late", dna=["cpu=2,period=1s"]):
        assert len(xen.query("list")) == 2


def test_a_guest_that_shuts_down_ends_the_wait_and_gets_no_release(xen):
    xen.bind(1, 1, "power-off")
    xen.do("dna-policy none")
    assert "with jobs still to run" in xen.refused("dna-release -n 2 -t 5s")
    xen.do("dna-stop --drop")
    assert "has shut down" in xen.refused("dna-release")


def test_a_shorter_housekeeping_period_applies_at_once(xen):
    xen.bind(1, 1, "long", options="-d 1s")
    xen.bind(0, 1, "long")

    def interruptions(period):
        xen.do(f"dna-policy -k 100us -K {period} none")
        (job,) = of(1, xen.release())
        return (job["finish_ns"] - job["start_ns"]) / job["execution_ns"] - 1

    assert interruptions("1000s") < 0.02 and interruptions("1ms") > 0.05


def test_a_release_does_not_wait_for_the_guests_first_vcpu(xen):
    xen.do(f"vcpu-pin {GUEST} 0 2")
    xen.bind(1, 1, "short", "23ms", "-o 7ms")
    xen.bind(2, 2, "long", "60ms")
    xen.do("dna-policy -k 20us -K 100ms none")
    jobs = of(1, xen.release("-d 200ms"))
    assert max(job["start_ns"] - job["release_ns"] for job in jobs) < MS / 2
