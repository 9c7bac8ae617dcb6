# SPDX-License-Identifier: GPL-2.0-only
"""Choosing a profiled program's standard input. Our own is never read, since that could block."""

import contextlib
import os
import select
import stat

from dna_core.console import say
from dna_core.errors import DnaError
from dna_workloads.dependencies import input_file
from dna_workloads.program import Program


def _is_empty(descriptor: int) -> bool:
    """Whether it is closed, /dev/null, or a pipe that has ended, as it is under cron."""
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    if dict(poll.poll(0)).get(descriptor) in (select.POLLNVAL, select.POLLHUP):
        return True
    return os.path.samestat(os.fstat(descriptor), os.stat(os.devnull))


def inherited(program: Program, descriptor: int = 0) -> str:
    """The file behind our own standard input, for a program that reads input and was given none."""
    if _is_empty(descriptor):
        say(f"note: {program.name} reads standard input, which is empty. --stdin gives it a file")
        return os.devnull
    ours = os.fstat(descriptor)
    if stat.S_ISREG(ours.st_mode) and not os.lseek(descriptor, 0, os.SEEK_CUR):
        with contextlib.suppress(FileNotFoundError):  # A here-document has no name.
            path = os.readlink(f"/proc/self/fd/{descriptor}")
            if os.path.samestat(ours, os.stat(path)):
                say(f"{program.name} reads its standard input from {path}")
                return input_file(path)
    raise DnaError(
        f"{program.name} reads its standard input, which every run must get afresh. "
        "Give --stdin FILE, or --stdin /dev/null if empty input is meant"
    )
