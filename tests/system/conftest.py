# SPDX-License-Identifier: GPL-2.0-only
"""These tests boot the debug hypervisor, or plain Linux, on the emulator."""

import os
import subprocess
from pathlib import Path

import pytest

from dna_emulator import saved
from dna_emulator.build import find_build
from dna_targets.guest import Guest
from dna_workloads import catalogue
from dna_workloads.program import Program, guest_archive
from helpers import ROOT
from system.rig import COMMANDS, GUEST, UNRULY, Resumed, for_guest, named_command, static_program

os.environ["DNA_FLAVOUR"] = "debug"

# Run by the guest's own busybox.
SCRIPTS = {
    "sleeper": "usleep 60000",
    "in-kernel": "dd if=/dev/zero of=/dev/null bs=1M count=100",
    # The runner shows what a job has said only if it fails.
    "bench-aloud": "/opt/cache-bench/cache-bench 1024 100; echo it has ended >&2; exit 1",
    "power-off": "poweroff -f",
    "failing": "echo no luck >&2; exit 7",
    # Its jobs are the same for the first 48, and three times as long from then on.
    "drifting": "n=0; read n </tmp/n; echo $((n + 1)) >/tmp/n; "
    "exec /opt/static/controller 8 1 $((n < 48 ? 8000 : 32000))",
    # Flipping a static key makes Linux interrupt every vCPU and spin until each has answered.
    "needs-siblings": "for n in 1 0; do echo $n >/proc/sys/kernel/sched_schedstats; done",
}


@pytest.fixture(scope="session")
def build():
    return find_build("debug")


@pytest.fixture(scope="session")
def unruly(build, tmp_path_factory):
    """Files for dom0: a guest that misuses whatever it can reach."""
    kernel = tmp_path_factory.mktemp("unruly") / "unruly"
    source = Path(__file__).with_name("unruly.c")
    subprocess.run([ROOT / "mk/build-pv.sh", build.root, source, kernel], check=True)
    return {UNRULY: kernel}


@pytest.fixture(scope="session")
def booted(build, unruly, tmp_path_factory):
    """One machine and one guest of 13 vCPUs, for every test that can share them."""
    folder = tmp_path_factory.mktemp("guest")
    compiled = [for_guest(source, folder) for source in ("keep_registers.c", "spin.c")]
    programs = [
        *(static_program(path.name, path) for path in compiled),
        *(catalogue.from_catalogue(name, build.programs) for name in catalogue.CATALOGUE),
        *(named_command(build, name) for name in COMMANDS),
        *(Program(name, ("sh", "-c", text), "/tmp", {}, {}) for name, text in SCRIPTS.items()),
    ]
    xen = Resumed(build, 4, [(Guest(GUEST, 13), guest_archive(programs))])
    with xen.machine:
        saved.copy_in(xen.host, unruly)
        # A copy keeps what the emulator has translated, so go through the usual steps once.
        with xen.small_guest("warm"):
            xen.bind(1, 1, "short")
            xen.do("dna-policy even")
            xen.release()
            xen.run("sh", "-ec", f"xl dna-policy off; xl dna-unbind {GUEST} all")
        assert "Xen WARN" not in xen.do("dmesg")
        yield xen


@pytest.fixture
def xen(booted):
    """A copy of the booted machine, so that no test depends on those before it."""
    with booted.machine.copy():
        yield booted
        assert "Xen WARN" not in booted.machine.console()
