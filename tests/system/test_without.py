# SPDX-License-Identifier: GPL-2.0-only
"""Xen with DNA configured out. `make test-without` builds it."""

import pytest

from dna_emulator.build import Build
from dna_emulator.machine import Hardware, Machine
from system.rig import Rig


def test_rtds_runs_a_guest_and_xl_says_why_there_is_no_dna(build):
    without = Build(build.root, "without")
    if not without.xen.exists():
        pytest.skip("run make test-without")
    assert b"DNA: " in build.xen.read_bytes()
    assert b"DNA: " not in without.xen.read_bytes()

    with Machine(without, Hardware(2, 1024)) as machine:
        xen = Rig(machine)
        xen.create_pool(1)
        with xen.small_guest("g"):
            xen.run("sleep", 1)
            assert {"-b-", "r--"} & set(xen.do("vcpu-list g").split())
            assert "built without CONFIG_SCHED_DNA" in xen.refused("dna-bind -p 1s -c 1 g 0")
