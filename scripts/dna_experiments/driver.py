# SPDX-License-Identifier: GPL-2.0-only
"""Making one run on a Xen host, with xl: bind the tasks, release their jobs, and read the logs.

Commands in dom0 use the same cache and memory bus as the jobs, so few are given while jobs run.
"""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from dna_allocator.simulate import jobs_between
from dna_core.errors import DnaError
from dna_experiments.outcome import DECISION_COLUMNS, JOB_COLUMNS, ONLY_IF_BUSY, Outcome, columns_of
from dna_experiments.spec import USUAL_TICK_US, RunSpec, Task, Variant, VcpuSettings
from dna_learner.learner import Learner
from dna_targets import litmus
from dna_targets.xen import GUEST, Record, Xen

STALL_MS = 30_000
"""A run fails if its jobs are due and none ends for this long."""
DRAIN_EVERY_MS = 500
POLL_MS = 100
"""How often the logs are read if some jobs are not awaited, since `xl dna-wait` waits for all."""
RELEASE_DELAY_S = 0.05
SINGLE_JOB_PERIOD_US = 1_000_000
INSTANTS = {"release_ns", "deadline_ns", "start_ns", "finish_ns", "time_ns", "seen_ns"}

VcpuId = tuple[int, int]
"""A domain's number and a vCPU's, as Xen's logs give them."""


class Binding(NamedTuple):
    """A task, and the vCPU that runs it. A guest's vCPU 0 is kept for its housekeeping."""

    domain: str
    vcpu: int
    task: Task
    table: str | None = None
    budget_ms: float | None = None
    settings: VcpuSettings | None = None
    awaited: bool = True
    """A run ends with the last awaited job, and any others are then dropped."""


def in_order(tasks: Sequence[Task], unprofiled: Collection[str] = ()) -> list[Binding]:
    """An experiment's tasks take the vCPUs of the one guest, and each is named for its table."""
    return [
        Binding(GUEST, vcpu, task, None if task.program in unprofiled else task.program)
        for vcpu, task in enumerate(tasks, 1)
    ]


def single_job(program: str, core: int, start_us: int = 0, deadline_us: int = 0) -> Task:
    return Task(program, 0, SINGLE_JOB_PERIOD_US, core, deadline_us, start_us, start_us + 1)


def _job_count(task: Task, duration_s: float) -> int:
    end_ns = round(duration_s * 1e9)
    end_ns = min(end_ns, task.stop_us * 1000 or end_ns)
    return jobs_between(task.start_us * 1000, end_ns, task.period_us * 1000)


def _assignments(parameters: Mapping[str, int]) -> list[str]:
    return [f"{name}={value}" for name, value in parameters.items()]


def _vcpu_of(record: Record) -> VcpuId:
    return record["domid"], record["vcpu"]


@dataclass
class _Release:
    """What is bound, and what has been read from Xen's logs, with Xen's numbering and clock."""

    bound: dict[VcpuId, Binding]
    duration_s: float
    log_decisions: bool = False
    is_cold: bool = False
    """The caches are emptied first."""
    jobs: list[Record] = field(default_factory=list)
    decisions: list[Record] = field(default_factory=list)

    def options(self) -> list[str]:
        times = f"--delay={RELEASE_DELAY_S}s", f"--duration={round(self.duration_s * 1e9)}ns"
        flags = ["--cold"] * self.is_cold + ["--log-decisions"] * self.log_decisions
        return [*times, "--sample=0", *flags]

    def translate(self, tasks: Sequence[Task], cpus: Sequence[int]) -> None:
        """Number tasks and cores as the run does, and count times from its start."""
        numbers = dict(zip(self.bound, range(len(tasks)), strict=False))
        for record in (*self.jobs, *self.decisions):
            record.update(task=numbers.get(_vcpu_of(record)), core=cpus.index(record["cpu"]))
        self.jobs = [job for job in self.jobs if job["task"] is not None]
        self.jobs.sort(key=lambda job: (job["task"], job["job"]))
        if not self.jobs:
            self.decisions = []
            return
        start = self.jobs[0]["release_ns"] - 1000 * tasks[self.jobs[0]["task"]].start_us
        end = max(job["finish_ns"] for job in self.jobs)
        self.decisions = [each for each in self.decisions if start <= each["time_ns"] <= end]
        for record in (*self.jobs, *self.decisions):
            record.update({key: record[key] - start for key in record.keys() & INSTANTS})
            if record["task"] is None:
                record.update(dict.fromkeys(ONLY_IF_BUSY))


class Driver:
    """Before and after each run, the policy is `none`, no guard is on, and nothing is bound."""

    def __init__(self, xen: Xen) -> None:
        self.xen = xen

    def apply(self, variant: Variant) -> None:
        """Turn on the variant's policy, tick and guards."""
        pairs = zip(self.xen.cpus, variant.shares, strict=False)
        shares = (f"{cpu}={ways},{bandwidth}" for cpu, (ways, bandwidth) in pairs)
        tick = ["--tick", f"{variant.tick_us}us"] * (variant.tick_us != USUAL_TICK_US)
        self.xen.set_policy(*tick, variant.policy, *shares, *_assignments(variant.parameters))
        for name, parameters in variant.guards.items():
            # With nothing after it, xl would take a guard named "off" for a command.
            self.xen.xl("guard-set", name, *(_assignments(parameters) or ["on"]))

    def revert(self, variant: Variant) -> None:
        if variant.guards:
            self.xen.xl("guard-set", "off")
        if variant.tick_us != USUAL_TICK_US:
            self.xen.set_policy("--tick", f"{USUAL_TICK_US}us", "none")
        elif variant.policy != "none":
            self.xen.set_policy("none")

    def _set_vcpu(self, binding: Binding, settings: VcpuSettings) -> None:
        options = "-l", settings.lock, "-L", settings.lock_percent, "-w", settings.weight
        qos = "off" if settings.qos is None else settings.qos
        self.xen.xl("guard-vcpu-set", *options, "-q", qos, binding.domain, binding.vcpu)

    def _bind(self, bindings: Sequence[Binding]) -> dict[VcpuId, Binding]:
        xen, domains = self.xen, dict.fromkeys(binding.domain for binding in bindings)
        domids = {domain: int(xen.xl("domid", domain)) for domain in domains}
        on_litmus = [domain for domain in domains if litmus.is_litmus(xen, domain)]
        for binding in bindings:
            task, name = binding.task, binding.task.program
            if binding.domain in on_litmus:
                name = litmus.timed_name(name, task.period_us, task.deadline_us)
            options = ["-P", name, "-p", task.period_us, "-c", xen.cpus[task.core]]
            optional = {"-d": task.deadline_us, "-o": task.start_us, "-u": task.stop_us}
            for flag, value in optional.items():
                options += [flag, value] if value else []
            options += ["-b", f"{binding.budget_ms:.3f}ms"] if binding.budget_ms else []
            options += ["-t", binding.table] if binding.table else []
            xen.xl("dna-bind", *options, binding.domain, binding.vcpu)
            if binding.settings:
                self._set_vcpu(binding, binding.settings)
        return {(domids[binding.domain], binding.vcpu): binding for binding in bindings}

    def _unbind(self, bindings: Sequence[Binding]) -> None:
        """This drops any jobs that are left, though a program that is running carries on."""
        for domain in dict.fromkeys(binding.domain for binding in bindings):
            self.xen.xl("dna-unbind", domain, "all")
        for binding in bindings:
            if binding.settings:
                self._set_vcpu(binding, VcpuSettings())

    def _drain(self, release: _Release) -> list[Record]:
        """Read Xen's logs before they wrap around. Returns the jobs that are new."""
        jobs: list[Record] = self.xen.query("jobs", "--first", len(release.jobs))
        if failed := next((job for job in jobs if job["status"]), None):
            self.xen.check_jobs([failed], release.bound[_vcpu_of(failed)].domain)
        release.jobs += jobs
        if release.log_decisions:
            release.decisions += self.xen.query("decisions", "--first", len(release.decisions))
        return jobs

    def _stall_error(self, binding: Binding, quiet_ms: int) -> DnaError:
        console = self.xen.guest_console(binding.domain)[-2000:]
        partitions = self.xen.host.run(["xl", "vcat-list"]).stdout
        return DnaError(
            f"no job of {binding.task.program} has ended for {quiet_ms} ms. Its guest said:\n"
            f"{console}\nGuests with cache partitions, who may be waiting for them:\n{partitions}"
        )

    def _pause(self, ms: int, learner: Learner | None) -> None:
        """Let so much time pass, unless every job ends first."""
        if not learner:
            self.xen.wait(ms)
            return
        for _ in range(ms // learner.POLL_MS):
            if self.xen.wait(learner.POLL_MS):
                return
            learner.step()

    def _wait(self, release: _Release, learner: Learner | None = None) -> None:
        """Read the logs until they have every awaited job."""
        awaited = {vcpu: each.task for vcpu, each in release.bound.items() if each.awaited}
        step_ms = DRAIN_EVERY_MS if len(awaited) == len(release.bound) else POLL_MS
        step_ms += -step_ms % learner.POLL_MS if learner else 0
        gap_us = max((task.start_us + task.period_us for task in awaited.values()), default=0)
        patience_ms, quiet_ms = STALL_MS + min(gap_us / 1000, release.duration_s * 1000), 0

        left = Counter({vcpu: _job_count(t, release.duration_s) for vcpu, t in awaited.items()})
        left -= Counter(map(_vcpu_of, release.jobs))
        while left:
            if quiet_ms > patience_ms:
                raise self._stall_error(release.bound[min(left)], quiet_ms)
            self._pause(step_ms, learner)
            ended = Counter(map(_vcpu_of, self._drain(release)))
            quiet_ms = 0 if ended & left else quiet_ms + step_ms
            left -= ended

    def _release_counting(self, release: _Release) -> dict[str, int]:
        """Release jobs, and return each task's instructions a second until the releases end."""
        # This is one command, so that none of our own delays fall between the clock and the counts.
        script = 'xl dna-release "$@"; xl dna-info -j; sleep "$0"; xl dna-info -j; xl dna-list -j'
        sleep_s = f"{RELEASE_DELAY_S + release.duration_s:.6f}"
        output = self.xen.run("sh", "-ec", script, sleep_s, *release.options())
        before, after, tasks = map(json.loads, output.splitlines())
        elapsed_s = (after["now_ns"] - before["now_ns"]) / 1e9 - RELEASE_DELAY_S
        jobs, rates = self._drain(release), {}
        for task in tasks:
            finished = [job for job in jobs if _vcpu_of(job) == _vcpu_of(task)][: task["completed"]]
            instructions = sum(job["instructions"] for job in finished) + task["instructions"]
            rates[release.bound[_vcpu_of(task)].task.program] = round(instructions / elapsed_s)
        return rates

    def run_unrecorded(self, bindings: Sequence[Binding]) -> None:
        """Run tasks that have a `single_job` each, to prepare their vCPUs."""
        release = _Release(self._bind(bindings), SINGLE_JOB_PERIOD_US / 1e6)
        self.xen.xl("dna-release", *release.options())
        self._wait(release)
        self._unbind(bindings)

    def _start_loops(
        self, bindings: Sequence[Binding], loops: Collection[str], variant: Variant
    ) -> None:
        """Give each loop its set-up, and then one job from empty caches under the variant.

        That leaves its lines in its own ways, as they would be in a system that had been running.
        The other tasks are bound too, since they decide those ways, but begin too late for a job.
        """
        own = [binding for binding in bindings if binding.task.program in loops]
        self.run_unrecorded(
            [Binding(b.domain, b.vcpu, single_job(b.task.program, b.task.core)) for b in own]
        )
        timed = [
            b._replace(task=b.task._replace(start_us=0 if b in own else 2, stop_us=0), awaited=True)
            for b in bindings
        ]
        release = _Release(self._bind(timed), duration_s=1e-6, is_cold=True)
        self.apply(variant)
        self.xen.xl("dna-release", *release.options())
        self._wait(release)
        self._unbind(timed)
        self.revert(variant)

    def run(
        self,
        spec: RunSpec,
        bindings: Sequence[Binding],
        count: bool = False,
        loops: Collection[str] = (),
        to_learn: Collection[str] = (),
    ) -> Outcome:
        """The bindings begin with the spec's tasks, and the jobs of any others are not recorded.

        `count` asks for the tasks' throughput. `loops` names the programs that are loops, none of
        which may be running yet. `to_learn` names those whose tables are learnt as they run.
        """
        if looping := any(binding.task.program in loops for binding in bindings):
            self._start_loops(bindings, loops, spec.variant)
        xen, variant, throughput = self.xen, spec.variant, {}
        release = _Release(
            self._bind(bindings), spec.duration_s, spec.log_decisions, is_cold=not looping
        )
        self.apply(variant)
        learner = Learner(xen, to_learn, loops) if to_learn else None
        if count:
            throughput = self._release_counting(release)
        else:
            xen.xl("dna-release", *release.options())
        with learner or nullcontext():
            self._wait(release, learner)

        guards = json.loads(xen.xl("guard-show", "--json")) if variant.guards else []
        stats, cores = xen.query("stats"), xen.query("show")
        # A run in which Xen overruled the policy says nothing about that policy.
        if illegal := stats.get("illegal"):
            raise DnaError(f"Xen overruled {illegal} illegal decisions by policy {variant.policy}")
        self._unbind(bindings)
        self.revert(variant)
        learnt = (
            {program.name: table for program, table in learner.tables.items()} if learner else {}
        )
        for table in learnt.values():
            xen.xl("dna-unload", table.name)

        release.translate(spec.tasks, xen.cpus)
        jobs = columns_of(release.jobs, JOB_COLUMNS)
        decisions = columns_of(release.decisions, DECISION_COLUMNS) if release.decisions else {}
        return Outcome(spec.tasks, jobs, decisions, stats, cores, throughput, guards, learnt)
