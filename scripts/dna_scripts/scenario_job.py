# SPDX-License-Identifier: GPL-2.0-only
"""Scenarios as work for Xen hosts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from dna_common.errors import DnaError
from dna_scripts.driver import INSTANTS, STALL_MS
from dna_scripts.results import Outcome, outcome_from_records
from dna_scripts.scenario_file import Case, Grant, NamedTask, Scenarios
from dna_targets.xen import DEFAULT_UNIT_MBPS, GUEST, Record, Xen
from dna_workloads.kernel import Kernel
from dna_workloads.program import Program, guest_archive

GUEST_MIB = 256
POLL_MS = 100
ONCE = "1000000s"
FLUSH_GAP = "10ms"
# No task can have a plus in its name.
NOTHING = Program("do+nothing", ("true",), "/tmp", {}, {})


def _vcat(name: str, *words: object) -> Program:
    return Program(f"vcat+{name}", ("vcat", *map(str, words)), "/tmp", {}, {})


def _set_up(task: NamedTask) -> Program:
    """The runner asks once, and its jobs inherit."""
    group = f"core{task.core}"
    return _vcat(group, "set", "--fewer", "--group", group, task.partitions)


def _resize(partitions: int) -> Program:
    return _vcat(f"resize{partitions}", "resize", partitions)


@dataclass(frozen=True)
class ScenarioJob:
    file: Scenarios
    archives: dict[str, bytes]
    kernel: Kernel | None
    unit_mbps = DEFAULT_UNIT_MBPS

    @classmethod
    def of(cls, file: Scenarios, programs: Mapping[str, Program], kernel: Kernel | None) -> Self:
        grants = [grant for each in file.scenarios.values() for grant in each.vcat.values()]
        resizes = [_resize(grant.resize.partitions) for grant in grants if grant.resize]
        archives = {}
        for guest in file.guests:
            own = [task for task in file.tasks if task.guest == guest]
            setups = [NOTHING, *(_set_up(task) for task in own if task.partitions)]
            archives[guest] = guest_archive([*(programs[t.name] for t in own), *setups, *resizes])
        return cls(file, archives, kernel)

    @property
    def cores(self) -> int:
        return self.file.cores

    def _tasks_of(self, guest: str) -> list[NamedTask]:
        return [task for task in self.file.tasks if task.guest == guest]

    def _vcpu(self, task: NamedTask) -> int:
        return self._tasks_of(task.guest).index(task) + 1

    def _bind(self, xen: Xen, task: NamedTask, program: str, *options: object) -> None:
        where = ("-c", xen.cpus[task.core], f"{GUEST}-{task.guest}", self._vcpu(task))
        xen.xl("dna-bind", "-P", program, *options, *where)

    def _unbind(self, xen: Xen) -> None:
        for guest in self.file.guests:
            xen.xl("dna-unbind", f"{GUEST}-{guest}", "all")
            xen.xl("vcpu-pin", f"{GUEST}-{guest}", 0, "all")

    def _run(self, xen: Xen, options: Sequence[str], watched: set[str] | None) -> list[Record]:
        """Until the tasks that run `watched` programs, or all, have no jobs left."""
        jobs: list[Record] = []
        quiet_ms = 0
        xen.xl("dna-release", "--sample=0", *options)
        while True:
            xen.host.run(["xl", "dna-wait", f"--timeout={POLL_MS}ms"])
            tasks = [t for t in xen.query("list") if watched is None or t["program"] in watched]
            jobs += (new := xen.query("jobs", "--first", len(jobs)))
            for job in (job for job in new if job["status"]):
                xen.check_jobs([job], xen.xl("domname", job["domid"]).strip())
            if all(task["finished"] for task in tasks):
                break
            is_due = any(task["released"] > task["completed"] for task in tasks)
            own = {(task["domid"], task["vcpu"]) for task in tasks}
            has_moved = any((job["domid"], job["vcpu"]) in own for job in new)
            quiet_ms = quiet_ms + POLL_MS if is_due and not has_moved else 0
            if quiet_ms > STALL_MS:
                raise DnaError(f"no job has ended for {quiet_ms} ms:\n{xen.xl('vcat-list')}")
        xen.xl("dna-stop", "--drop")
        self._unbind(xen)
        return jobs

    def prepare(self, xen: Xen) -> None:
        for guest, archive in self.archives.items():
            grants = (each.vcat.get(guest) for each in self.file.scenarios.values())
            # Linux looks for CAT only as it boots.
            most = max((grant.most for grant in grants if grant), default=0)
            settings = {"vcat": f"max={most},flush-gap={FLUSH_GAP}"} if most else {}
            vcpus = len(self._tasks_of(guest)) + 1
            name = f"{GUEST}-{guest}"
            xen.start_guest(name, vcpus, archive, GUEST_MIB, self.kernel, settings=settings)

        # A vCPU's first job does extra work, which would count against the first scenario.
        for task in self.file.tasks:
            self._bind(xen, task, task.name, "-p", ONCE)
        self._run(xen, ["--jobs=1"], None)

    def _grant(self, xen: Xen, grants: Mapping[str, Grant]) -> None:
        for guest in {guest for each in self.file.scenarios.values() for guest in each.vcat}:
            xen.xl("vcat-set", f"{GUEST}-{guest}", 0)
        for guest, grant in grants.items():
            options = ("-m", grant.mode, "-c", grant.criticality, "-p", int(grant.preempt))
            xen.xl("vcat-set", *options, "-M", grant.most, f"{GUEST}-{guest}", grant.partitions)

        # Each vCPU has a job here, so that any which was dropped has ended before we measure.
        for task in self.file.tasks:
            program = _set_up(task) if task.partitions and task.guest in grants else NOTHING
            self._bind(xen, task, program.name, "-p", ONCE)
        self._run(xen, ["--jobs=1"], None)

    def do(self, xen: Xen, item: Case) -> Outcome:
        grants, named = self.file.scenarios[item.scenario].vcat, self.file.tasks_in(item.scenario)
        self._grant(xen, grants)

        tasks = [task.at(item.utilization) for task in named]
        for task, timed in zip(named, tasks, strict=True):
            until = ("-u", timed.stop_us) if timed.stop_us else ()
            self._bind(xen, task, task.name, "-p", timed.period_us, "-o", timed.start_us, *until)
        watched = {task.name for task in named if task.watch}
        for guest, resize in ((guest, g.resize) for guest, g in grants.items() if g.resize):
            cpu, program = xen.cpus[self._tasks_of(guest)[0].core], _resize(resize.partitions).name
            times = ("-p", ONCE, "-d", "100us", "-o", f"{resize.at_s:.6f}s")
            xen.xl("dna-bind", "-P", program, *times, "-c", cpu, f"{GUEST}-{guest}", 0)
            watched.add(program)

        numbers = {task.name: number for number, task in enumerate(named)}
        bound = {(t["domid"], t["vcpu"]): numbers.get(t["program"]) for t in xen.query("list")}
        jobs = self._run(xen, ["--cold", f"--duration={self.file.duration_s:.9f}s"], watched)
        jobs = [job | {"task": bound[job["domid"], job["vcpu"]]} for job in jobs]
        jobs = sorted((j for j in jobs if j["task"] is not None), key=lambda job: job["task"])

        start = jobs[0]["release_ns"] - 1000 * tasks[jobs[0]["task"]].start_us
        for job in jobs:
            job.update({key: job[key] - start for key in job.keys() & INSTANTS})
            job["core"] = xen.cpus.index(job["cpu"])
        listed = [task._asdict() for task in tasks]
        parts = {"tasks": listed, "jobs": jobs, "decisions": [], "stats": {}, "cores": []}
        return outcome_from_records(parts)
