# SPDX-License-Identifier: GPL-2.0-only
"""Sporadic tasks and unprivileged loops, with the runner used as in a guest of one's own."""

import re
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

from dna_targets.guest import Guest
from dna_workloads import ramdisk
from system.rig import GUEST, MS, Resumed, of

GAP = 10 * MS
# Each job of vCPU 3 sends a burst of three events to each of vCPUs 1 and 2.
START = b"""
echo nobody:x:65534:65534::/:/bin/sh >>/etc/passwd
mkfifo -m 666 /lines /bytes
exec 8<>/bytes
dna-runner --vcpu 1 --event /lines true &
dna-runner --vcpu 2 --once --loop --user nobody on-event /bytes &
dna-runner --vcpu 3 sh -c 'printf "one\\ntwo\\n\\n" >/lines; printf abc >/bytes' &
dna-runner --vcpu 4 controller 8 1 150000 >/dev/null &
sleep 0.1
for vcpu in 0 1 2 3 4; do echo "vCPU $vcpu is ready"; done
wait
"""


@pytest.fixture(scope="module")
def started(build, tmp_path_factory):
    program = tmp_path_factory.mktemp("events") / "on-event"
    command = ["cc", "-O2", "-Wall", "-Werror", "-static", Path(__file__).with_name("on_event.c")]
    command += [f"-I{build.root}/include", f"-L{build.root}/lib", "-ldnajob", "-o", program]
    subprocess.run(command, check=True)
    files = {"/bin/on-event": program, "/bin/controller": build.programs / "controller"}
    archive = ramdisk.archive(files | {"/etc/start": START})
    xen = Resumed(build, 4, [(Guest(GUEST, 5, 192), archive)])
    with xen.machine:
        xen.set_policy("none")
        yield xen


def test_each_event_gets_one_job_and_jobs_keep_their_gap(started):
    xen = started
    xen.bind(1, 1, "lines", "10ms", "--sporadic")
    xen.bind(2, 2, "bytes", "10ms", "--sporadic")
    xen.bind(3, 3, "source", "70ms")
    # A long job keeps the loop's core busy when the first events come.
    xen.bind(4, 2, "long", "140ms")
    jobs = xen.release("-d 140ms")
    xen.run("sleep", 0.1)
    said = xen.guest_console(GUEST)

    for vcpu in (1, 2):
        releases = [job["release_ns"] for job in of(vcpu, jobs)]
        assert len(releases) == 6
        gaps = [later - earlier for earlier, later in pairwise(releases)]
        # An event that waited out the gap beside a busy job needs housekeeping to trigger its own.
        assert all(GAP <= gap < GAP + (MS if vcpu == 2 else 1) for gap in gaps[:2] + gaps[3:])
        for first, source in zip(releases[::3], of(3, jobs), strict=True):
            assert source["start_ns"] < first < source["finish_ns"] + MS
    assert "".join(re.findall(r"event (.)", said)) == "abcabc"
    assert "user 65534 lacks privcmd" in said and "no more jobs: Broken pipe" in said


def test_bad_options_are_refused(build, tmp_path):
    for options, reason in (
        (["--event", tmp_path], "is not a FIFO"),
        (["--loop", "--user", "no one"], "there is no user 'no one'"),
        (["--user", "root"], "--user needs --loop"),
    ):
        command = [build.programs / "dna-runner", *options, "true"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 2 and reason in result.stderr
