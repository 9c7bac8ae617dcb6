# SPDX-License-Identifier: GPL-2.0-only
"""Running one program on several cores at once, with little cache and no throttling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dna_core.errors import DnaError
from dna_emulator.build import Build
from dna_profiler.windows import Floats
from dna_targets.fleet import Collector, run_on_hosts
from dna_targets.guest import Guest
from dna_targets.target import Targets
from dna_targets.work_queue import WorkQueue
from dna_targets.xen import GUEST, Record, Xen
from dna_workloads import ramdisk
from dna_workloads.program import Program, guest_archive

WAYS, TIMES_LARGER = 2, 4
MAX_UNIT_MBPS = 10_000
MAX_S = 60
# The guest's vCPU 0 shares a core with a job. If it is preempted while it holds a lock, another job
# may spin until it has run again. By default that can take so long that the others have ended.
HOUSEKEEPING = "--housekeeping=100us", "--housekeeping-period=1ms"


class Load(NamedTuple):
    program: str
    cores: int


def steady(samples: Sequence[Record], lines: str, start: float, end: float) -> list[Floats]:
    """For each core, its windows of ns, instructions and `lines` while all the cores were steady.

    A core is steady from `start` to `end`, which are shares of its total of the counter `lines`.
    """
    keys = "time_ns", "instructions", lines
    cores = [
        np.array([[s[key] for key in keys] for s in samples if s["cpu"] == cpu], dtype=np.float64)
        for cpu in sorted({sample["cpu"] for sample in samples})
    ]
    first = max(np.interp(start * own[-1, 2], own[:, 2], own[:, 0]) for own in cores)
    last = min(np.interp(end * own[-1, 2], own[:, 2], own[:, 0]) for own in cores)
    windows = [np.diff(own[(first <= own[:, 0]) & (own[:, 0] <= last)], axis=0) for own in cores]
    if not all(map(len, windows)):
        raise DnaError("the cores did not run together for long enough to measure")
    return windows


@dataclass(frozen=True)
class _Hogs:
    cores: int
    programs: list[Program]
    unit_mbps = MAX_UNIT_MBPS

    @property
    def guests(self) -> list[Guest]:
        return [Guest(GUEST, self.cores + 1)]

    def seed(self, item: Load) -> str:
        return ""

    def prepare(self, xen: Xen) -> None:
        kib = str(xen.platform()["way_kib"] * WAYS * TIMES_LARGER)
        sized = [replace(p, argv=(p.argv[0], kib, *p.argv[1:])) for p in self.programs]
        xen.start_guest(self.guests[0], guest_archive(sized))

    def measure(self, xen: Xen, item: Load) -> list[Record]:
        cpus, each = xen.cpus[: item.cores], xen.platform()["bandwidth"] // item.cores
        xen.set_policy(*HOUSEKEEPING, "static", *(f"{cpu}={WAYS},{each}" for cpu in cpus))
        xen.xl("dna-unbind", GUEST, "all")
        for vcpu, cpu in enumerate(cpus, 1):
            xen.xl("dna-bind", "-P", item.program, "-p", "1000s", "-c", cpu, GUEST, vcpu)
        xen.run_within(["--jobs=1", "--cold", "--sample=1ms"], MAX_S)
        xen.check_jobs(samples := xen.query("samples"), GUEST)
        return list(samples)


def with_arguments(program: Program, *arguments: int) -> Program:
    """The arguments follow the array's size, which depends on the host."""
    files = {name: ramdisk.content(file) for name, file in program.files.items()}
    return replace(program, argv=(program.argv[0], *map(str, arguments)), files=files)


def run_hogs(
    programs: list[Program], cores: int, build: Build, targets: Targets
) -> tuple[Record, dict[Load, list[Record]]]:
    """The platform, and the samples of each program on one core and on all of them."""
    loads = [Load(program.name, count) for count in sorted({1, cores}) for program in programs]
    collector = Collector[Load, list[Record]]()
    run_on_hosts(_Hogs(cores, programs), WorkQueue(loads), collector, targets, build)
    samples = dict(collector.results)
    return collector.identity["platform"], {load: samples[load] for load in loads}
