# SPDX-License-Identifier: LGPL-2.1-only
"""The calls of dnajob.h, with times in seconds. BrokenPipeError means that the runner has ended."""

import ctypes
import errno
import os
from collections.abc import Callable

_library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libdnajob.so"), use_errno=True)


def _wait(call: Callable[..., int], seconds: float, *first: int) -> None:
    if not 0 <= seconds <= 366 * 24 * 3600:
        raise ValueError(f"{seconds} seconds is not a time from 0 to a year")
    # Python runs its signal handlers between the tries.
    while call(*first, ctypes.c_uint64(round(seconds * 1e9))):
        if (code := ctypes.get_errno()) != errno.EINTR:
            raise OSError(code, os.strerror(code))


def next_job(period: float) -> None:
    """End this job and wait for the next. `period` applies only without dna-runner."""
    _wait(_library.dna_next_job, period)


def next_event(fd: int, gap: float) -> None:
    """End this job. The next is released when `fd` is readable and the minimum gap has passed."""
    _wait(_library.dna_next_event, gap, fd)
