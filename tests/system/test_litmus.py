# SPDX-License-Identifier: GPL-2.0-only
"""The real runner and hypervisor, with a stand-in for LITMUS^RT's control device."""

import re
from collections import namedtuple
from dataclasses import replace

import pytest

from dna_experiments import scenario_testbed
from dna_experiments.driver import Driver, in_order, single_job
from dna_experiments.plan import read_plan
from dna_experiments.spec import Run, RunSpec, Task, Variant
from dna_targets import litmus
from dna_targets.guest import Guest
from dna_targets.xen import GUEST
from dna_workloads.program import NOTHING, guest_archive
from helpers import make_table
from system.rig import MS, Resumed, for_guest, named_command

Event = namedtuple("Event", "kind pid vcpu period release deadline")
START = b"""
mkdir /dev/litmus && truncate -s 4096 /dev/litmus/ctrl && rm /dev/xen/hypercall &&
litmus-stand-in dna-runner --serve /programs
"""


@pytest.fixture(scope="module")
def started(build, tmp_path_factory):
    stand_in = for_guest("litmus_stand_in.c", tmp_path_factory.mktemp("litmus"))
    programs = [named_command(build, name) for name in ("short", "long")]
    files = {"/etc/start": START, "/bin/litmus-stand-in": stand_in}
    files["/bin/control-loop"] = build.programs / "control-loop"
    files["/programs/loop"] = b"/tmp\0@loop\0control-loop\0"
    archive = guest_archive([replace(NOTHING, files=files), *programs])
    xen = Resumed(build, 4, [(Guest(GUEST, 5, 192), archive)])
    with xen.machine:
        # The stand-in answers from vCPU 0, which must not wait for a task's core.
        xen.xl("vcpu-pin", GUEST, 0, 4)
        xen.load(*(make_table(lambda w, b: [(1e9, 1e9)], name) for name in ("short", "long")))
        xen.set_policy("none")
        jobs = in_order([single_job(NOTHING.name, core) for core in (1, 2, 3)])
        Driver(xen).run_unrecorded([job._replace(table=None) for job in jobs])
        xen.run("sleep", 0.3)  # Until the runners have left real-time mode, and have said so.
        yield xen


@pytest.fixture
def xen(started):
    with started.machine.copy():
        yield started


def bind_alone(xen, name, vcpu, period="50ms"):
    xen.do(f"dna-unbind {GUEST} all")
    xen.do(f"dna-bind -P {name} -p {period} -c 1 {GUEST} {vcpu}")


def events(xen):
    xen.run("sleep", 0.05)
    found = re.findall(r"^litmus: (\w+) ([-\d ]+)\r*\n", xen.guest_console(GUEST), re.MULTILINE)
    return [Event(kind, *map(int, numbers.split())) for kind, numbers in found]


def test_releases_and_deadlines_keep_step_with_xens(xen):
    # Two share a core, and the third starts late and falls behind.
    tasks = [
        Task("short", 0.2, 50_000, core=0, deadline_us=30_000),
        Task("short", 0.2, 70_000, core=0),
        Task("long", 1.5, 40_000, core=1, start_us=7_000, stop_us=120_000),
    ]
    assert litmus.is_litmus(xen, GUEST)
    driver, spec = Driver(xen), RunSpec(Run("none", 1.9, 0), Variant(), tasks, 0.2, seed="")
    before = len(events(xen))
    jobs = driver.run(spec, in_order(tasks)).jobs
    seen = events(xen)[before:]
    # The guest's clock has another origin than the run's.
    origin = next(e.release for e in seen if (e.kind, e.vcpu) == ("next", 1))

    for number, task in enumerate(tasks):
        own = [e for e in seen if e.vcpu == number + 1]
        runner = [e for e in own if e.pid == own[0].pid]
        children = [e for e in own if e.pid != own[0].pid]
        release, deadline, start = (
            jobs[key][jobs["task"] == number] + origin
            for key in ("release_ns", "deadline_ns", "start_ns")
        )
        # Each try at joining is an empty job, and only the last is followed by others.
        kinds = " ".join(e.kind for e in runner)
        assert re.fullmatch("(admit release leave )*admit release( next)+ leave", kinds)
        followed = [e for e in runner if e.kind == "next"]
        assert len(followed) == len(release) >= 3
        assert {e.period for e in own} == {task.period_us * 1000}
        assert [e.release for e in followed] == pytest.approx(release, abs=50_000)
        assert [e.deadline for e in followed] == pytest.approx(deadline, abs=50_000)
        # Each job's own process is real-time too, with the job's deadline unless that has passed.
        assert [e.kind for e in children] == ["admit"] * len(release)
        # A job can begin on its housekeeping budget, and then wait for the first task's to end.
        ahead = (jobs["task"] == 0) & (number == 1)
        spans = list(zip(jobs["release_ns"][ahead], jobs["finish_ns"][ahead], strict=True))
        for child, begun, due in zip(children, start, deadline, strict=True):
            wait = sum(end - at for since, end in spans if since <= (at := begun - origin) < end)
            assert -MS < child.release - begun < wait + 2 * MS
            # LITMUS^RT counts a deadline from the admission, which that wait can hold up.
            assert -MS < child.deadline - max(due, begun) < wait + 2 * MS

    # The origin is right too: a job with its core to itself begins at its release.
    assert (jobs["start_ns"] - jobs["release_ns"])[jobs["task"] == 0].max() < MS
    assert (jobs["start_ns"] - jobs["release_ns"])[jobs["task"] == 2].max() > 30 * MS
    assert "too new" not in xen.guest_console(GUEST)


def test_a_scenarios_tasks_are_real_time_tasks_too(xen, tmp_path, monkeypatch):
    (tmp_path / "e.toml").write_text("""
        duration_s = 0.15
        tasks = [
            { name = "short", program = "", core = 0, period_ms = 50, watch = true },
            { name = "long", program = "", core = 1, period_ms = 100, throughput = true },
        ]
        scenarios.both = {}
    """)
    # The guest that is running stands for the scenario's, and already has both programs.
    monkeypatch.setattr(scenario_testbed, "domain_name", lambda guest: GUEST)
    plan = read_plan(tmp_path / "e.toml")
    [spec] = plan.specs(plan.runs)
    outcome = plan.testbed([NOTHING] * 2, None, True).measure(xen, spec)

    followed = [e for e in events(xen) if (e.kind, e.period) == ("next", 50 * MS)]
    releases = outcome.jobs["release_ns"][outcome.jobs["task"] == 0]
    assert releases.tolist() == [0, 50 * MS, 100 * MS]
    assert [e.release - followed[0].release for e in followed] == pytest.approx(
        releases, abs=50_000
    )
    assert outcome.throughput["long"] > 2 * outcome.throughput["short"] > 0


def test_a_synchronous_release_that_is_held_up_delays_no_job(xen):
    """For a period of 51 ms, the stand-in delays the first synchronous release."""
    bind_alone(xen, "short+51000", 1, "51ms")
    before = len(events(xen))
    jobs = xen.release("-n 2")
    seen = events(xen)[before:]

    assert max(job["start_ns"] - job["release_ns"] for job in jobs) < MS
    kinds = " ".join(e.kind for e in seen if e.pid == seen[0].pid)
    assert kinds == "admit release leave admit release next next leave"
    astray, right = (e.release for e in seen if e.kind == "release")
    assert astray - right > 0.9 * MS


def test_a_task_that_missed_its_first_release_gets_back_in_step(xen):
    bind_alone(xen, "short+50000", 1)
    before = len(events(xen))
    xen.xl("pause", GUEST)
    xen.run("sh", "-c", f"xl dna-release -n 4 -D 1ms; sleep 0.005; xl unpause {GUEST}")
    xen.do("dna-wait -t 8s")
    jobs, seen = xen.query("jobs"), events(xen)[before:]

    late = [job["start_ns"] - job["release_ns"] for job in jobs]
    assert late[0] > 3 * MS and max(late[2:]) < MS
    assert [e.kind for e in seen].count("release") >= 2


def test_a_later_kernel_whose_release_takes_a_time(xen):
    """On vCPU 4, the stand-in behaves as such a kernel does."""
    bind_alone(xen, "short+50000", 4)
    before = len(events(xen))
    xen.release("-n 3")
    seen = events(xen)[before:]
    mistaken, empty = (e.release for e in seen if e.kind == "release")
    releases = [e.release for e in seen if e.kind == "next"]
    begun = [e.release for e in seen if e.kind == "admit" and e.pid != seen[0].pid]
    assert empty - mistaken > 500 * MS and releases[0] - empty == 50 * MS
    assert len(releases) == 3 and begun == pytest.approx(releases, abs=5 * MS)


def test_a_loop_keeps_step_and_outlives_a_change_of_period(xen):
    bind_alone(xen, "loop+50000", 1)
    [set_up] = xen.release("-n 1")
    bind_alone(xen, "loop+10000", 1, "10ms")
    jobs = xen.release("-n 4")
    followed = [e.release for e in events(xen) if (e.kind, e.period) == ("next", 10 * MS)]

    assert [release - followed[0] for release in followed] == [0, 10 * MS, 20 * MS, 30 * MS]
    assert max(job["start_ns"] - job["release_ns"] for job in jobs) < MS
    assert all(2 * MS < job["execution_ns"] < set_up["execution_ns"] / 2 for job in jobs)
    assert "too new" not in xen.guest_console(GUEST)


def test_a_name_without_its_timing_is_refused(xen):
    bind_alone(xen, "short", 1)
    xen.do("dna-release -n 1")
    xen.refused("dna-wait -t 200ms", status=3)
    assert "bind with --program NAME+PERIOD" in xen.guest_console(GUEST)
