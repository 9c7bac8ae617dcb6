# SPDX-License-Identifier: GPL-2.0-only
"""LITMUS^RT guests. Xen tells a guest only a program's name, so the name carries the period too."""

from dna_core.errors import DnaError
from dna_targets.xen import Xen

READY = "is ready, on LITMUS^RT"
MAX_NAME = 31


def is_litmus(xen: Xen, guest: str) -> bool:
    return READY in xen.guest_console(guest)


def timed_name(program: str, period_us: int, deadline_us: int = 0) -> str:
    timing = f"+{period_us}-{deadline_us}" if deadline_us else f"+{period_us}"
    if len(program + timing) > MAX_NAME:
        raise DnaError(
            f"on LITMUS^RT a task's name carries its timing, and {program}{timing} is too long. "
            f"Give it a name or --name of at most {MAX_NAME - len(timing)} characters"
        )
    return program + timing
