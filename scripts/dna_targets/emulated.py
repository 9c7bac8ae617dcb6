# SPDX-License-Identifier: GPL-2.0-only
"""The emulator target: a list of work, spread over several machines."""

import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import TypeVar

from dna_common.progress import Progress, say
from dna_emulator.build import Build
from dna_emulator.machine import Hardware, Machine
from dna_targets.xen import Xen

TARGET = "emulator"
BOOT_S = 50
MAX_DEFAULT_WORKERS = 8

Item = TypeVar("Item")


def default_workers(work_s: float) -> int:
    """As many machines as have a core of ours, and enough to do to repay booting."""
    return max(1, min(len(os.sched_getaffinity(0)), MAX_DEFAULT_WORKERS, int(work_s / 20)))


def spread(
    build: Build,
    cores: int,
    workers: int,
    prepare: Callable[[Xen], Callable[[Item], None]],
    items: Sequence[Item],
    title: str,
) -> None:
    """Boot machines with a pool of `cores`. On each, `prepare` returns what does one item."""
    queue, start = deque(items), time.monotonic()
    progress: list[Progress] = []

    def serve(machine: Machine) -> None:
        xen = Xen(machine)
        xen.create_pool(cores)
        do = prepare(xen)
        if not progress:
            progress.append(Progress(title, len(items)))
        while True:
            try:
                item = queue.popleft()
            except IndexError:
                return
            do(item)
            progress[0].advance()

    workers = min(workers, len(items))
    say(f"Booting Xen on {workers} emulated machine{'s' * (workers > 1)}")
    # The machines close first, which ends any thread that is still waiting for one.
    with ThreadPoolExecutor(workers) as threads, ExitStack() as machines:
        hardware = Hardware(cpus=cores + 1)
        pending = {
            threads.submit(serve, machines.enter_context(Machine(build, hardware)))
            for _ in range(workers)
        }
        while pending:
            finished, pending = wait(pending, timeout=20, return_when=FIRST_EXCEPTION)
            for future in finished:
                future.result()
            if progress:
                progress[0].advance(0)
            else:
                say(
                    f"Still booting after {time.monotonic() - start:.0f} s; it takes about {BOOT_S}"
                )
