# SPDX-License-Identifier: GPL-2.0-only
"""These tests boot the debug hypervisor, or plain Linux, on the emulator."""

import os
import subprocess
from pathlib import Path

import pytest

from dna_emulator.build import find_build
from dna_emulator.machine import Machine
from dna_workloads import catalogue
from dna_workloads.program import Program, guest_archive
from helpers import ROOT
from system.rig import COMMANDS, GUEST, UNRULY, Rig

os.environ["DNA_FLAVOUR"] = "debug"

# Run by the guest's own busybox.
SCRIPTS = {
    "sleeper": "usleep 60000",
    "failing": "echo no luck >&2; exit 7",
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
    keeper = tmp_path_factory.mktemp("guest") / "keep-registers"
    source = Path(__file__).with_name("keep_registers.c")
    subprocess.run(["cc", "-O2", "-Wall", "-Werror", "-static", "-o", keeper, source], check=True)
    programs = [
        catalogue.resolve(str(keeper), build.programs),
        *(catalogue.from_catalogue(name, build.programs) for name in catalogue.CATALOGUE),
        *(catalogue.resolve(text, build.programs, name=name) for name, text in COMMANDS.items()),
        *(Program(name, ("sh", "-c", text), "/tmp", {}, {}) for name, text in SCRIPTS.items()),
    ]
    with Machine(build, files=unruly) as machine:
        rig = Rig(machine)
        rig.create_pool(4)
        rig.start_guest(GUEST, 13, guest_archive(programs))
        yield rig


@pytest.fixture
def xen(booted):
    booted.host.freeze(False)
    yield booted
    booted.reset()
    booted.host.freeze()
