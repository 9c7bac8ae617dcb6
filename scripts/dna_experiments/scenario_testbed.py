# SPDX-License-Identifier: GPL-2.0-only
"""What scenarios add to a host's set-up: named guests, their cache partitions, and locks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dna_experiments.driver import Binding, Driver, single_job
from dna_experiments.outcome import Outcome
from dna_experiments.spec import NamedTask, RunSpec, Variant
from dna_experiments.testbed import GuestImage, Testbed
from dna_targets.guest import Guest
from dna_targets.xen import GUEST, Xen
from dna_workloads.kernel import Kernel
from dna_workloads.program import NOTHING, Program

GUEST_MIB = 256
FLUSH_GAP = "10ms"
RESIZE_DEADLINE_US = 100
"""It is so short that a resize runs ahead of its core's other jobs."""


def domain_name(guest: str) -> str:
    return f"{GUEST}-{guest}"


def _vcat_program(name: str, *words: object) -> Program:
    """The plus keeps its name apart from those of tasks, which cannot have one."""
    return Program(f"vcat+{name}", ("vcat", *map(str, words)), "/tmp", {}, {})


def _group_program(task: NamedTask) -> Program:
    """Gives the task's runner its cache partitions, which the runner's later jobs inherit."""
    group = f"core{task.core}"
    return _vcat_program(group, "set", "--fewer", "--group", group, task.partitions)


def _resize_program(partitions: int) -> Program:
    """Asks Xen, from inside the guest, for that many partitions."""
    return _vcat_program(f"resize{partitions}", "resize", partitions)


def boot_partitions(guest: str, variants: Iterable[Variant]) -> int:
    """Linux looks for CAT only as it boots, so it boots with the most that any variant gives it."""
    return max(
        (each.vcat[guest].max_partitions for each in variants if guest in each.vcat), default=0
    )


def named_guests(
    programs: Sequence[Program],
    tasks: Sequence[NamedTask],
    variants: Sequence[Variant],
    kernel: Kernel | None,
) -> list[GuestImage]:
    """The guests that the tasks name. `programs` has one program for each task."""
    vcat = [settings for variant in variants for settings in variant.vcat.values()]
    resizes = [_resize_program(each.resize.partitions) for each in vcat if each.resize]
    images = []
    for name in dict.fromkeys(task.guest for task in tasks):
        own = [(t, program) for t, program in zip(tasks, programs, strict=True) if t.guest == name]
        most = boot_partitions(name, variants)
        settings = {"vcat": f"max={most},flush-gap={FLUSH_GAP}"} if most else {}
        guest = Guest(domain_name(name), len(own) + 1, GUEST_MIB, kernel, settings=settings)
        groups = [_group_program(task) for task, _ in own if task.partitions]
        images.append(GuestImage.of(guest, [program for _, program in own], groups + resizes))
    return images


@dataclass(frozen=True, kw_only=True)
class ScenarioTestbed(Testbed):
    """Each task keeps one vCPU of its guest from run to run, even if a scenario leaves it out."""

    tasks: Sequence[NamedTask]

    def _tasks_of(self, guest: str) -> list[NamedTask]:
        return [task for task in self.tasks if task.guest == guest]

    def _vcpu(self, task: NamedTask) -> tuple[str, int]:
        return domain_name(task.guest), self._tasks_of(task.guest).index(task) + 1

    def warm_up_jobs(self) -> list[Binding]:
        return [Binding(*self._vcpu(task), single_job(task.name, task.core)) for task in self.tasks]

    def _reset_guests(self, xen: Xen, variant: Variant) -> None:
        """Undo what the last run did to the guests, and give them this variant's partitions."""
        for guest in self.guests:
            xen.xl("vcpu-pin", guest.name, 0, "all")
            if "vcat" in guest.settings:
                xen.xl("vcat-set", guest.name, 0)
        for name, own in variant.vcat.items():
            options = ["-m", own.mode, "-c", own.criticality, "-p", int(own.preempt)]
            options += ["-M", own.max_partitions]
            xen.xl("vcat-set", *options, domain_name(name), own.partitions)
        # Every vCPU runs a job here, so that the last run's loops and dropped jobs really end.
        jobs = []
        for task in self.tasks:
            has_group = task.partitions and task.guest in variant.vcat
            program = _group_program(task) if has_group else NOTHING
            jobs.append(Binding(*self._vcpu(task), single_job(program.name, task.core)))
        Driver(xen).run_unrecorded(jobs)

    def _pin_idle_vcpus(self, xen: Xen, holder: NamedTask, running: Sequence[NamedTask]) -> None:
        """Keep idle vCPUs off throttled cores, since the lock's holder may spin on their reply."""
        free = set(range(len(xen.cpus))) - {task.core for task in running}
        cpus = ",".join(str(xen.cpus[core]) for core in free or [holder.core])
        idle = (self._vcpu(task) for task in self._tasks_of(holder.guest) if task not in running)
        for vcpu in ((domain_name(holder.guest), 0), *idle):
            xen.xl("vcpu-pin", *vcpu, cpus)

    def measure(self, xen: Xen, item: RunSpec) -> Outcome:
        self._reset_guests(xen, item.variant)
        by_name = {task.name: task for task in self.tasks}
        running, bindings = [by_name[task.program] for task in item.tasks], []
        for named, task in zip(running, item.tasks, strict=True):
            table, settings = named.table and named.name, item.variant.vcpus.get(named.name)
            bindings.append(
                Binding(*self._vcpu(named), task, table, named.budget_ms, settings, named.watch)
            )
            if settings and settings.lock != "off":
                self._pin_idle_vcpus(xen, named, running)
        for guest, own in item.variant.vcat.items():
            if resize := own.resize:
                core, program = self._tasks_of(guest)[0].core, _resize_program(resize.partitions)
                job = single_job(program.name, core, round(resize.at_s * 1e6), RESIZE_DEADLINE_US)
                bindings.append(Binding(domain_name(guest), 0, job))
        count = any(task.throughput for task in self.tasks)
        to_learn = [task.name for task in running if item.variant.learns and not task.table]
        return Driver(xen).run(item, bindings, count, self.loops, to_learn)
