# SPDX-License-Identifier: GPL-2.0-only
"""Setting a Xen host up for a batch of runs: its guests, their programs, and the tables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from dna_allocator.native import Limits
from dna_core.errors import DnaError
from dna_experiments.driver import STALL_MS, Binding, Driver, in_order, single_job
from dna_experiments.outcome import Outcome
from dna_experiments.spec import RunSpec, Variant
from dna_targets import trial
from dna_targets.connection import HostLostError
from dna_targets.guest import Guest
from dna_targets.xen import DEFAULT_UNIT_MBPS, GUEST, Xen
from dna_workloads.kernel import Kernel
from dna_workloads.program import NOTHING, Program, guest_archive

MAX_TASKS = 63
# On the emulator a guest's size is rounded up to this, so that most batches find theirs saved.
TASKS_STEP = 8


class GuestImage(NamedTuple):
    guest: Guest
    archive: bytes
    to_try: list[str]
    """The names of its programs that need a trial run."""
    loops: list[str]
    """The names of its programs that are loops."""

    @classmethod
    def of(cls, guest: Guest, programs: Sequence[Program], helpers: Sequence[Program] = ()) -> Self:
        archive = guest_archive([NOTHING, *trial.with_trials(programs), *helpers])
        return cls(
            guest, archive, trial.names_to_try(programs), [p.name for p in programs if p.is_loop]
        )


def shared_guest(
    programs: Sequence[Program], max_tasks: int, kernel: Kernel | None, is_emulated: bool
) -> GuestImage:
    """One guest for tasks that have no names. Any of its vCPUs can run any of the programs."""
    if max_tasks > MAX_TASKS:
        raise DnaError(f"a set has {max_tasks} tasks, and one guest runs {MAX_TASKS}")
    if is_emulated:
        max_tasks = min(math.ceil(max_tasks / TASKS_STEP) * TASKS_STEP, MAX_TASKS)
    # Tables are measured on scattered pages, and hold only for those.
    return GuestImage.of(Guest(GUEST, max_tasks + 1, kernel=kernel, scatter=True), programs)


def _set_limits(xen: Xen, limits: Limits) -> None:
    if (ways := xen.platform()["ways"]) != limits.ways:
        raise DnaError(
            f"the host has {ways} ways, and the experiment is for {limits.ways}. "
            f"Profile the programs on it, or set ways = {ways} and force = true"
        )
    xen.xl("dna-policy", "-B", limits.bandwidth, "-w", limits.min_ways, "-b", limits.min_bandwidth)


@dataclass(frozen=True)
class Testbed:
    """The procedure that the batch runner follows on each host."""

    cores: int
    images: Sequence[GuestImage]
    tables: Sequence[tuple[bytes, Sequence[str]]]
    """Each table's file, and its options for `xl dna-load`."""
    variants: Mapping[str, Variant]
    """Each variant, by the words that an error calls it."""
    unit_mbps: int = DEFAULT_UNIT_MBPS
    limits: Limits | None = None
    """None keeps Xen's defaults."""
    unprofiled: Sequence[str] = ()
    """The programs that have no table. Under pace, each run learns theirs afresh."""

    @property
    def guests(self) -> list[Guest]:
        return [image.guest for image in self.images]

    @property
    def loops(self) -> set[str]:
        return {name for image in self.images for name in image.loops}

    def warm_up_jobs(self) -> list[Binding]:
        """A vCPU's first job does extra work, which would count against the first variant."""
        vcpus = range(1, self.guests[0].vcpus)
        return [Binding(GUEST, n, single_job(NOTHING.name, n % self.cores)) for n in vcpus]

    def prepare(self, xen: Xen) -> trial.Reports:
        driver = Driver(xen)
        if self.limits:
            _set_limits(xen, self.limits)
        # Only Xen knows its guards and what they go with, so try every variant before any runs.
        for name, variant in self.variants.items():
            try:
                driver.apply(variant)
            except HostLostError:
                raise
            except DnaError as error:
                raise DnaError(f"{name}: {error}") from error
            driver.revert(variant)
        for data, options in self.tables:
            xen.load_table(data, *options)
        for image in self.images:
            xen.start_guest(image.guest, image.archive)

        reports: trial.Reports = {}
        for image in self.images:
            reports |= trial.run_trials(xen, image.guest.name, image.to_try, STALL_MS / 1000)
            if not trial.all_succeeded(reports):
                return reports
        driver.run_unrecorded(self.warm_up_jobs())
        return reports

    def seed(self, item: RunSpec) -> str:
        return item.seed

    def measure(self, xen: Xen, item: RunSpec) -> Outcome:
        driver = Driver(xen)
        if self.loops:
            # These jobs end the last run's loops, so that every run begins with the same work.
            driver.run_unrecorded(self.warm_up_jobs())
        learnt = self.unprofiled if item.variant.learns else ()
        bindings = in_order(item.tasks, self.unprofiled)
        return driver.run(item, bindings, loops=self.loops, to_learn=learnt)
