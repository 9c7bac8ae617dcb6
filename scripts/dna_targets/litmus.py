# SPDX-License-Identifier: GPL-2.0-only
"""Telling a runner on LITMUS^RT its period. Of a binding, Xen passes on only the program's name."""

from dna_common.errors import DnaError
from dna_targets.xen import Xen

READY = "is ready, on LITMUS^RT"
LONGEST_NAME = 31


def is_litmus(xen: Xen, guest: str) -> bool:
    return READY in xen.guest_console(guest)


def timed_name(program: str, period_us: int, deadline_us: int = 0) -> str:
    timing = f"+{period_us}-{deadline_us}" if deadline_us else f"+{period_us}"
    if len(program + timing) > LONGEST_NAME:
        raise DnaError(
            f"on LITMUS^RT a task's name carries its timing, and {program}{timing} is too long. "
            f"Give the program a --name of at most {LONGEST_NAME - len(timing)} characters"
        )
    return program + timing
