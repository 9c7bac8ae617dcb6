# SPDX-License-Identifier: GPL-2.0-only
"""The emulator target: a list of work, spread over several machines."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Generic, TypeVar

from dna_common.progress import Progress, say
from dna_emulator.build import Build
from dna_emulator.machine import Hardware, Machine
from dna_targets.xen import Xen

TARGET = "emulator"
BOOT_S = 50
MAX_DEFAULT_WORKERS = 8

Item = TypeVar("Item")


class Work(Generic[Item]):
    """Items in rounds, for several threads. A round is asked for once the last one is done."""

    def __init__(
        self, first: Sequence[Item], later: Iterable[Sequence[Item]] = (), size: int = 0
    ) -> None:
        self.size = size or len(first)
        """An estimate, if there are later rounds."""
        self._queue, self._later = deque(first), iter(later)
        self._busy = 0
        self._changed = threading.Condition()

    def serve(self, do: Callable[[Item], None]) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or not self._busy)
                if not self._queue:
                    self._queue += next(self._later, ())
                if not self._queue:
                    return
                item = self._queue.popleft()
                self._busy += 1
            try:
                do(item)
            except BaseException:
                self._later = iter(())
                raise
            finally:
                with self._changed:
                    self._busy -= 1
                    self._changed.notify_all()


def default_workers(work_s: float) -> int:
    """As many machines as have a core of ours, and enough to do to repay booting."""
    return max(1, min(len(os.sched_getaffinity(0)), MAX_DEFAULT_WORKERS, int(work_s / 20)))


def spread(
    build: Build,
    cores: int,
    workers: int,
    prepare: Callable[[Xen], Callable[[Item], None]],
    work: Work[Item],
    title: str,
) -> None:
    """Boot machines with a pool of `cores`. On each, `prepare` returns what does one item."""
    start = time.monotonic()
    progress: list[Progress] = []

    def serve(machine: Machine) -> None:
        xen = Xen(machine)
        xen.create_pool(cores)
        do = prepare(xen)
        if not progress:
            progress.append(Progress(title, work.size))

        def do_and_count(item: Item) -> None:
            do(item)
            progress[0].advance()

        work.serve(do_and_count)

    workers = min(workers, work.size)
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
