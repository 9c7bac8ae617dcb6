# SPDX-License-Identifier: GPL-2.0-only
"""libdnajob, the shim and trial runs of loops, on this machine. The test plays the runner."""

import os
import socket
import struct
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from dna_workloads.needs import has_succeeded, read_trial


@pytest.fixture(scope="module")
def waits(tmp_path_factory):
    program = tmp_path_factory.mktemp("waits") / "waits"
    source = Path(__file__).with_name("waits.c")
    flags = "-O2", "-D_FORTIFY_SOURCE=2", "-Wall", "-Werror"
    subprocess.run(["cc", *flags, "-o", program, source], check=True)
    return program


@pytest.fixture
def python(build, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(build.root / "lib/python3/dist-packages"))
    return lambda text: [sys.executable, "-Suc", f"import dnajob, os, signal, time\n{text}"]


@contextmanager
def started(build, *argv):
    """Yields a function that releases a job and returns what that printed."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours.settimeout(60)
    env = os.environ | {"DNA_JOB_FD": str(theirs.fileno()), "DNA_JOB_SHIM": "1"}
    env["LD_PRELOAD"] = str(build.root / "lib/dna-shim.so")
    options = {"env": env, "pass_fds": [theirs.fileno()], "stdout": subprocess.PIPE}
    with ours, theirs, subprocess.Popen(argv, **options) as process:
        os.set_blocking(process.stdout.fileno(), False)

        def job(late_s=0):
            ours.send(struct.pack("q", time.monotonic_ns() - late_s * 10**9))
            assert ours.recv(1) == b"d"
            return process.stdout.read().decode()

        try:
            assert ours.recv(1) == b"d"
            yield job
        finally:
            process.kill()


@pytest.mark.parametrize(
    "how",
    ["absolute", "nanosleep", "usleep", "sleep", "read", "poll", "epoll", "thread", "helpers"],
)
def test_each_wait_ends_a_job_and_seems_to_take_its_time(build, waits, how):
    with started(build, waits, how) as job:
        for number in (1, 2, 3):
            count, *clocks = map(int, job().split())
            assert count == 1 and [seconds // 10 for seconds in clocks] == [number] * 3


def test_a_program_sees_that_its_job_began_late(build, waits):
    with started(build, waits, "read") as job:
        count, *clocks = map(int, job(late_s=30).split())
        assert count == 1 and [seconds // 10 for seconds in clocks] == [4] * 3


def test_a_shells_sleep_commands_end_jobs(build):
    with started(build, "sh", "-c", "for n in 1 2 3; do sleep 100; echo $n; done") as job:
        assert [job(), job()] == ["1\n", "2\n"]


def test_with_the_library_sleeps_end_no_job_and_signals_lose_none(build, python):
    text = """
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for n in range(9):
    dnajob.next_job(1000); time.sleep(0.001); print(n)"""
    with started(build, *python(text)) as job:
        for number in range(3):
            time.sleep(0.01)
            assert job() == f"{number}\n"


def test_without_a_runner_a_timer_keeps_the_period_and_the_gap(python):
    text = """
start = time.monotonic()
for _ in range(4): dnajob.next_job(0.02)
print(time.monotonic() - start)
source, sink = os.pipe(); os.write(sink, b"abc")
for _ in range(3): dnajob.next_event(source, 0.03); os.read(source, 1)
print(time.monotonic() - start)"""
    periodic, sporadic = map(float, subprocess.check_output(python(text)).split())
    assert periodic >= 0.06 and sporadic >= 0.15


def tried(build, tmp_path, *argv):
    report = tmp_path / "report"
    report.unlink(missing_ok=True)
    command = [build.programs / "dna-runner", "--trace", report, "--loop", *argv]
    subprocess.run(command, check=True, timeout=60, stdin=subprocess.DEVNULL)
    return read_trial(report.read_text())


def test_a_trial_ends_a_loop_and_counts_its_threads(build, waits, tmp_path):
    for argv, threads in ([waits, "thread"], "2"), ([build.programs / "control-loop"], "1"):
        trial = tried(build, tmp_path, *argv)
        assert has_succeeded(trial) and trial["looped"] and not trial["crash"]
        assert trial["threads"] == [threads]


def test_a_trial_says_why_a_program_is_no_loop(build, tmp_path):
    for argv, status, reason in (
        (["true"], "125", "ended before its first wait"),
        (["sleep", "100"], "125", "The loop has ended"),
        ([build.programs / "controller"], "127", "linked statically"),
        (["no-such-program"], "127", "No such file"),
    ):
        trial = tried(build, tmp_path, *argv)
        assert trial["status"] == [status] and reason in trial["said"][0]
