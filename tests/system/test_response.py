# SPDX-License-Identifier: GPL-2.0-only
"""Xen's account of where each job's response time went."""

import itertools

import pytest

from system.rig import MS, of

PARTS = ("queued", "preempted", "blocked", "throttled", "xen", "housekeeping", "running")


def release(xen, options="-n 1"):
    jobs = xen.release(options)
    for job in jobs:
        assert sum(job[f"{part}_ns"] for part in PARTS) == job["finish_ns"] - job["release_ns"]
    return jobs


def mean_share(job):
    held = job["running_ns"] + job["throttled_ns"]
    return job["ways_ns"] / held, job["bandwidth_ns"] / held


def test_a_lone_job_runs_for_all_but_xens_ticks(xen):
    xen.bind(1, 1, "long")
    xen.do("dna-policy --housekeeping 0 none")
    (job,) = release(xen)

    assert job["running_ns"] > 0.97 * (job["finish_ns"] - job["release_ns"])
    assert 500 < job["xen_ns"] / (job["running_ns"] / MS) < 15_000
    for key in ("queued_ns", "throttled_ns", "housekeeping_ns", "ways_ns", "bandwidth_ns"):
        assert job[key] == 0
    assert job["xen_ns"] < xen.query("show")[0]["xen_ns"]


def test_a_late_task_queues_its_jobs(xen):
    xen.bind(1, 1, "short", "4ms")
    xen.do("dna-policy none")
    jobs = release(xen, "-n 4")
    assert jobs[0]["queued_ns"] == 0
    for before, after in itertools.pairwise(jobs):
        assert after["queued_ns"] == before["finish_ns"] - after["release_ns"] > 0


def test_a_job_is_preempted_for_as_long_as_earlier_deadlines_run(xen):
    xen.bind(1, 1, "long")
    xen.bind(2, 1, "short", "25ms", "-o 5ms -u 50ms")
    xen.do("dna-policy --housekeeping 0 none")
    jobs = release(xen, "-n 2 -d 1s")
    (long,), short = of(1, jobs), of(2, jobs)

    assert [job["preemptions"] for job in (long, *short)] == [2, 0, 0]
    others = sum(job["running_ns"] + job["xen_ns"] for job in short)
    assert long["preempted_ns"] == pytest.approx(others, rel=0.01)


def test_a_job_that_sleeps_is_blocked_and_not_preempted(xen):
    xen.bind(1, 1, "sleeper", "100ms")
    xen.bind(2, 1, "short", "200ms")
    xen.do("dna-policy --housekeeping 0 none")
    (job,) = of(1, release(xen))
    assert job["blocked_ns"] == pytest.approx(60 * MS, rel=0.02)
    assert job["preempted_ns"] < MS


def test_a_job_is_throttled_for_as_long_as_its_core_and_knows_its_share(xen):
    xen.bind(1, 1, "bench-large")
    xen.do("dna-policy --housekeeping 0 static 1=3,2")
    (job,) = release(xen)
    assert job["throttled_ns"] > job["running_ns"]
    assert job["throttled_ns"] == pytest.approx(xen.query("show")[0]["throttled_ns"], rel=0.02)
    assert mean_share(job) == (3, 2)


def test_the_mean_share_follows_the_decisions(xen):
    xen.load("controller", "stream-filter")
    xen.bind(1, 1, "controller", options="-t controller")
    xen.bind(2, 2, "stream-filter", options="-t stream-filter -o 10300us")
    xen.do("dna-policy dna")
    (job,) = of(1, release(xen, "-n 1 --log-decisions"))

    decisions = [each for each in xen.query("decisions") if each["cpu"] == 1]
    times = [min(max(each["time_ns"], job["release_ns"]), job["finish_ns"]) for each in decisions]
    spans = [b - a for a, b in itertools.pairwise([*times, job["finish_ns"]])]
    for key, mean in zip(("ways", "bandwidth"), mean_share(job), strict=True):
        given = [each[key] for each in decisions]
        assert len(set(given)) > 2
        total = sum(share * span for share, span in zip(given, spans, strict=True))
        assert mean == pytest.approx(total / sum(spans), rel=0.01)


def test_housekeeping_is_charged_to_the_job_that_it_holds_up(xen):
    xen.bind(1, 1, "long", options="-d 1s")
    xen.bind(0, 1, "long")
    xen.do("dna-policy -k 100us -K 1ms none")
    first, second = release(xen)
    assert 0.05 < first["housekeeping_ns"] / first["running_ns"] < 0.15
    assert first["preemptions"] == 0
    assert second["preempted_ns"] == pytest.approx(first["running_ns"], rel=0.05)


def test_busy_cores_take_turns_to_decide_and_an_idle_one_decides_for_them(xen):
    def xen_ns(busy):
        for cpu in range(1, busy + 1):
            xen.bind(cpu, cpu, "long", options="-t controller")
        xen.do("dna-policy dna")
        return [job["xen_ns"] for job in release(xen)]

    xen.load("controller")
    beside_an_idle_core, all_busy = xen_ns(3), xen_ns(4)
    assert max(all_busy) < 2 * min(all_busy)
    assert max(beside_an_idle_core) < min(all_busy)
