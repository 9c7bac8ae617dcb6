# SPDX-License-Identifier: GPL-2.0-only
"""Xen boots normally where DNA cannot run, and xl says why."""

from contextlib import ExitStack

import pytest

from dna_emulator.machine import Hardware, Machine
from system.rig import Rig

CASES = {
    "no L3 Cache Allocation": ({"cat": "off"}, ""),
    "no usable performance counters": ({"pmu": "off"}, ""),
    "psr= owns": ({}, "psr=cat"),
    "vPMU owns": ({}, "vpmu=on"),
    "watchdog owns": ({}, "watchdog"),
}


@pytest.fixture(scope="module")
def machines(build):
    """They boot side by side."""
    with ExitStack() as stack:
        yield {
            reason: stack.enter_context(Machine(build, Hardware(2, 1024, model), options))
            for reason, (model, options) in CASES.items()
        }


@pytest.mark.parametrize("reason", CASES)
def test_xl_gives_the_reason_and_stock_rtds_still_works(machines, reason):
    xen = Rig(machines[reason])
    xen.create_pool(1)
    assert "RTDS" in xen.do("sched-rtds")
    for line in ("dna-info", "dna-policy dna", "dna-tables", "dna-wait"):
        assert reason in xen.refused(line)
    machines[reason].close()
