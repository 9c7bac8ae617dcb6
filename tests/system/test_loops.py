# SPDX-License-Identifier: GPL-2.0-only
"""Loops, lists of inputs and threads under `dna-runner --serve`, on Xen."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from dna_targets.guest import Guest
from dna_workloads.program import NOTHING, find_executable, guest_archive, with_what_it_loads
from system.rig import GUEST, MS, Resumed, of

# On the debug hypervisor, a job that does nothing takes 150 to 170 us.
JOB_COST_US = 250
LIBGCC = "/lib/x86_64-linux-gnu/libgcc_s.so.1"  # The C library loads it for pthread_exit().
# It asks for vCPU 0, and its period is not the one that it will be bound with.
RT_APP = {
    "tasks": {
        "t": {
            "loop": 1,
            "cpus": [0],
            "phases": {
                name: {"loop": 3, "run": us, "timer": {"ref": "tick", "period": 8000}}
                for name, us in (("light", 500), ("heavy", 1500))
            },
        }
    },
    "global": {"calibration": 100, "logdir": "/tmp", "lock_pages": False, "log_size": 1},
}
SCRIPTS = {
    "rt-app": "rt-app /rt-app.json; cat /tmp/rt-app-t-0.log >/dev/console",
    "cyclictest": "cyclictest --default-system -q -p 50 -i 2000 -l 12 >/dev/console",
    "count": "exit $(ps | grep -c '[c]ontrol-loop')",
    "moves": "taskset 1 sh -c 'exit $(cut -d\\  -f39 /proc/self/stat)'",
    "mounts": "mkdir /tmp/m && mount -t tmpfs none /tmp/m && echo 9 >/tmp/m/n",
    "reads": "exit $(cat /tmp/m/n)",
    "online": "exit $(cat /sys/devices/system/cpu/online)",
}


def described(*words):
    return "".join(f"{word}\0" for word in ("/tmp", *words)).encode()


@pytest.fixture(scope="module")
def started(build):
    files = {"/rt-app.json": json.dumps(RT_APP).encode(), LIBGCC: Path(LIBGCC)}
    for name in ("rt-app", "cyclictest"):
        files |= with_what_it_loads(find_executable(name))
    for name in ("control-loop", "frame-loop"):
        files[f"/bin/{name}"] = build.programs / name
        files[f"/programs/{name}"] = described("@loop", name)
    for name, text in SCRIPTS.items():
        mark = ["@loop"] * (name in ("rt-app", "cyclictest"))
        files[f"/programs/{name}"] = described(*mark, "sh", "-c", text)
    files |= {f"/programs/inputs/{n}": described("sh", "-c", f"exit {n + 5}") for n in range(3)}
    archive = guest_archive([replace(NOTHING, files=files)])
    xen = Resumed(build, 4, [(Guest(GUEST, 5, 192), archive)])
    with xen.machine:
        xen.set_policy("none")
        yield xen


@pytest.fixture
def xen(started):
    with started.machine.copy():
        yield started


def jobs_of(xen, program, count, period="10ms"):
    xen.do(f"dna-unbind {GUEST} all")
    xen.bind(2, 2, program, period)
    xen.release_and_wait(f"-n {count}")
    return xen.query("jobs")


def column(jobs, key):
    return [job[key] for job in jobs]


def console(xen):
    xen.run("sleep", 0.05)
    return xen.guest_console(GUEST)


def test_a_loop_sets_up_once_and_lives_until_another_program_runs(xen):
    set_up, *steps = jobs_of(xen, "control-loop", 4)
    steps += jobs_of(xen, "control-loop", 3, "5ms")
    assert column([set_up, *steps], "status") == [0] * 7
    assert column(steps, "execution_ns") == pytest.approx([2.4 * MS] * 6, rel=0.1)
    assert set_up["execution_ns"] > 4 * MS
    assert column(jobs_of(xen, "count", 1), "status") == [0]


def test_a_loops_jobs_can_differ(xen):
    work = column(jobs_of(xen, "frame-loop", 8), "instructions")[1:]
    assert work[6] == pytest.approx(work[0], rel=0.05)
    assert all(0.15 < each / work[0] < 0.55 for each in work[1:6])


def test_jobs_take_a_folders_inputs_in_turn(xen):
    assert column(jobs_of(xen, "inputs", 5), "status") == [5, 6, 7, 5, 6]


def test_a_job_cannot_leave_its_vcpu_and_sees_no_other(xen):
    assert column(jobs_of(xen, "moves", 1) + jobs_of(xen, "online", 1), "status") == [2, 2]


def test_what_a_job_mounts_is_seen_on_another_vcpu(xen):
    xen.bind(1, 1, "mounts")
    xen.release()
    assert column(jobs_of(xen, "reads", 1), "status") == [9]


def test_rt_apps_log_agrees_with_xens(xen):
    # It is held between these releases for many of its periods.
    jobs = jobs_of(xen, "rt-app", 1) + jobs_of(xen, "rt-app", 2) + jobs_of(xen, "rt-app", 4, "4ms")
    said = console(xen)
    assert column(jobs, "status") == [0] * 6 + [125]
    rows = [list(map(int, row.split())) for row in re.findall(r"^ +0(?: +-?\d+){10}", said, re.M)]
    assert len(rows) == 6
    # Its first step comes before its first wait, and so is part of the set-up.
    for (_, _, run_us, period_us, *_), job in zip(rows[1:], jobs[1:6], strict=True):
        assert 0 < job["execution_ns"] / 1000 - run_us < JOB_COST_US
        assert period_us == pytest.approx(8000, abs=150)


def test_cyclictests_measuring_thread_is_the_periodic_one(xen):
    jobs = jobs_of(xen, "cyclictest", 1) + jobs_of(xen, "cyclictest", 12, "5ms")
    said = console(xen)
    assert column(jobs, "status") == [0] * 12 + [125]
    cycles, least, most = map(int, re.search(r"C: *(\d+) Min: *(\d+).*Max: *(\d+)", said).groups())
    delays = [(job["start_ns"] - job["release_ns"]) / 1000 for job in jobs[1:]]
    assert cycles == 12 and min(delays) <= least and most < max(delays) + JOB_COST_US


def test_cyclictest_sees_a_delay_that_began_before_it_could_ask_for_its_next_job(xen):
    """The control loop's set-up takes the core as one of cyclictest's jobs ends."""
    jobs_of(xen, "cyclictest", 1)
    xen.do(f"dna-unbind {GUEST} all")
    xen.bind(2, 2, "cyclictest", "2ms")
    xen.bind(3, 2, "control-loop", "1s", "-o 4010us -d 2ms")
    xen.release_and_wait("-d 24ms")
    delay_us = max(j["start_ns"] - j["release_ns"] for j in of(2, xen.query("jobs"))) / 1000
    most = int(re.search(r"Max: *(\d+)", console(xen))[1])
    assert delay_us > 2000 and most == pytest.approx(delay_us, abs=JOB_COST_US)
