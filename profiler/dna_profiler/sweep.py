# SPDX-License-Identifier: GPL-2.0-only
"""Running one program, alone, at each configuration."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from dna_core.console import say
from dna_core.errors import DnaError
from dna_core.findings import Findings
from dna_emulator.build import Build
from dna_profiler import adaptive, sampling, stdin
from dna_profiler.jobs import longest_job, maybe_slowest
from dna_profiler.latency import measure_latency
from dna_profiler.loop import DEFAULT_JOBS, Loop
from dna_profiler.measurements import ProfiledRun, read_sources
from dna_profiler.profile import MANIFEST, Run, planned_runs, write_run
from dna_profiler.same_work import WorkDone, require_same
from dna_profiler.windows import INSTRUCTIONS, NS, Windows
from dna_profiler.xl_samples import Measured, blocked_in, joined
from dna_tables.config import Config, config_text
from dna_targets import trial
from dna_targets.batch import Batch
from dna_targets.connection import HostLostError
from dna_targets.guest import Guest
from dna_targets.target import Targets
from dna_targets.work_queue import WorkQueue
from dna_targets.xen import DEFAULT_UNIT_MBPS, GUEST, NeverEndedError, Record, Xen
from dna_workloads.kernel import Kernel
from dna_workloads.program import Program, guest_archive

PERIOD_US = 10**9
DEFAULT_INTERVAL_US = 5000
ONE_COLD_JOB = ("--jobs=1", "--cold")
STALL_JOBS = 16
# To see whether a command's work varies, it runs 2 to 8 times, until the runs add up to this long.
REPEATS, REPEAT_FOR_NS = range(2, 9), 5 * 10**8


@dataclass(frozen=True)
class Sweep:
    program: Program
    ways: Sequence[int] = range(1, 21)
    bandwidth: Sequence[int] = range(1, 21)
    runs: int = 1
    interval_us: int | None = DEFAULT_INTERVAL_US
    """With None, each run of a loop gets windows that suit its jobs."""
    timeout_s: float = 10
    """The longest that the program may take with the whole machine, in the target's time."""
    adaptive: bool = False
    """Measure a few of the configurations, and leave the rest to the model."""
    unit_mbps: int = DEFAULT_UNIT_MBPS
    kernel: Kernel | None = None
    scatter: bool = True
    """Give the program scattered pages, as a guest with several tasks does."""
    jobs: int = DEFAULT_JOBS
    """How many of a loop's jobs are recorded in each run."""

    def about(self) -> Record:
        return {
            "name": self.program.name,
            "program": self.program.recipe,
            "digest": self.program.digest(),
            "interval_us": self.interval_us,
            "kernel": self.kernel and self.kernel.digest(),
            "scatter": self.scatter,
            "loop": self.program.is_loop or None,
            "jobs": self.jobs if self.program.is_loop else len(self.program.inputs) or None,
        }


def measure(xen: Xen, run: Run, interval_us: int, within_s: float) -> Measured:
    """One job of the program that is bound, from a cold cache."""
    sampling.restrict(xen, run[:2])
    options = [*ONE_COLD_JOB, f"--sample={interval_us}"]
    return sampling.sampled_jobs(xen, run[:2], options, within_s)[0]


def _input_name(number: int) -> str:
    """Xen empties the cache only at a release, so each input is bound as a program by itself."""
    return f"input+{number}"


def _require_same(program: Program, number: int, jobs: Sequence[Record], *more: WorkDone) -> None:
    """A user's command must do the same work whenever it is started with the same input."""
    if program.needs_trial and not program.is_loop:
        done = [
            WorkDone(f"in unrestricted run {count}", job["instructions"], job["execution_ns"])
            for count, job in enumerate(jobs, 1)
        ]
        name = f"{program.name} on {program.inputs[number]}" if program.inputs else program.name
        require_same(name, [*done, *more])


class _Prepared(NamedTuple):
    """What one host found out before the sweep."""

    reports: trial.Reports
    counting: Record
    unrestricted: Sequence[Sequence[Record]] = ()
    """Its jobs with the whole machine, for each input. A program without a list has one input."""
    stall_percent: float | None = None
    failure: DnaError | None = None
    """It is raised only if the trial run shows that the program had all its dependencies."""


@dataclass(frozen=True)
class _SweepProcedure:
    sweep: Sweep
    archive: bytes
    _prepared: dict[Xen, _Prepared] = field(default_factory=dict)
    cores = 2

    @property
    def unit_mbps(self) -> int:
        return self.sweep.unit_mbps

    @property
    def guests(self) -> list[Guest]:
        # As in the paper, the guest's own services have a vCPU and a core to themselves.
        return [Guest(GUEST, 2, kernel=self.sweep.kernel, scatter=self.sweep.scatter)]

    def seed(self, item: Run) -> str:
        """Configurations are compared on the same pages, and each further run has others."""
        return str(item.number)

    def _check_grid(self, xen: Xen) -> None:
        sweep, platform = self.sweep, xen.platform()
        if max(sweep.ways) > platform["ways"] or max(sweep.bandwidth) > platform["bandwidth"]:
            raise DnaError(
                f"the target has {platform['ways']} ways and {platform['bandwidth']} bandwidth "
                "partitions, and the sweep asks for more: set --ways and --bandwidth"
            )
        if min(sweep.ways) < (least := xen.query("info")["least_ways"]):
            raise DnaError(f"the target takes no mask of fewer than {least} ways: set --ways")

    @property
    def _loop(self) -> Loop:
        sweep = self.sweep
        return Loop(sweep.program.name, sweep.jobs, sweep.timeout_s, sweep.unit_mbps)

    def _never_ended(self, error: NeverEndedError, where: str) -> DnaError:
        rule = "A task must end by itself every time, with all that it starts"
        if self.sweep.program.is_loop:
            rule = "A loop must wait after its set-up and after every job"
        return DnaError(
            f"{self.sweep.program.name}, {where}: {error}. {rule}; if this one does, "
            "raise --timeout"
        )

    def _bind(self, xen: Xen, number: int) -> None:
        program = self.sweep.program
        sampling.bind(xen, _input_name(number) if program.inputs else program.name, PERIOD_US)

    def _run_unrestricted(self, xen: Xen, number: int) -> list[Record]:
        """Run the program on one input with the whole machine, before the sweep.

        This warms the guest up, since its first run also fills the kernel's own caches. For a
        user's command it also shows whether the work varies. On the emulator the sweep may not show
        that, since all its runs start from one state.
        """
        program, jobs = self.sweep.program, list[Record]()
        enough_ns = REPEAT_FOR_NS / (len(program.inputs) or 1)
        self._bind(xen, number)
        for count in range(1, REPEATS.stop if program.needs_trial else 2):
            jobs += sampling.unsampled_jobs(xen, ["--jobs=1"], self.sweep.timeout_s)
            if count in REPEATS and sum(job["execution_ns"] for job in jobs) > enough_ns:
                break
        return jobs

    def _limit_s(self, jobs: Sequence[Record], bandwidth: int) -> float:
        references = max(job["references"] for job in jobs)
        return sampling.limit_s(self.sweep.timeout_s, references, bandwidth * self.unit_mbps)

    def _survey(self, xen: Xen) -> tuple[list[list[Record]], float | None]:
        """Its jobs with the whole machine, and the percentage of its cycles that it stalls."""
        if self.sweep.program.is_loop:
            jobs, count = self._loop.survey(xen), min(self.sweep.jobs, STALL_JOBS)
            within_s = self._loop.limit_s(jobs, count, 1)
            return [jobs], sampling.stall_percent(xen, [f"--jobs={count}"], within_s)
        numbers = range(len(self.sweep.program.inputs) or 1)
        found = [self._run_unrestricted(xen, number) for number in numbers]
        longest = max(numbers, key=lambda number: found[number][-1]["instructions"])
        if longest != numbers[-1]:
            self._bind(xen, longest)
        return found, sampling.stall_percent(xen, ONE_COLD_JOB, self._limit_s(found[longest], 1))

    def prepare(self, xen: Xen) -> _Prepared:
        sweep, policy = self.sweep, xen.query("policy")
        counting = {"counted": xen.query("info")["counted"], "prefetch": bool(policy["prefetch"])}
        self._check_grid(xen)
        xen.start_guest(self.guests[0], self.archive)
        xen.xl("vcpu-pin", GUEST, 0, xen.cpus[1])
        xen.set_policy("none")
        reports = trial.run_trials(xen, GUEST, trial.names_to_try([sweep.program]), sweep.timeout_s)
        if not trial.all_succeeded(reports):
            return _Prepared(reports, counting)

        try:
            self._prepared[xen] = _Prepared(reports, counting, *self._survey(xen))
        except NeverEndedError as error:
            failure = self._never_ended(error, "with the whole machine")
            return _Prepared(reports, counting, failure=failure)
        except HostLostError:
            raise
        except DnaError as error:
            return _Prepared(reports, counting, failure=error)
        return self._prepared[xen]

    def _measure_input(self, xen: Xen, item: Run, number: int) -> Measured:
        sweep, unrestricted = self.sweep, self._prepared[xen].unrestricted[number]
        if sweep.program.inputs:
            self._bind(xen, number)
        within_s = round(self._limit_s(unrestricted, item.bandwidth), 1)
        found = measure(xen, item, sweep.interval_us or DEFAULT_INTERVAL_US, within_s)
        totals = found.windows.sum(axis=0)
        done = WorkDone(f"at {config_text(item[:2])}", totals[INSTRUCTIONS], totals[NS])
        _require_same(sweep.program, number, unrestricted, done)
        return found

    def measure(self, xen: Xen, item: Run) -> Measured:
        sweep, unrestricted = self.sweep, self._prepared[xen].unrestricted
        try:
            if sweep.program.is_loop:
                return self._loop.measure(xen, item[:2], unrestricted[0], sweep.interval_us)
            jobs = [self._measure_input(xen, item, number) for number in range(len(unrestricted))]
        except NeverEndedError as error:
            raise self._never_ended(error, f"at {config_text(item[:2])}") from None
        return joined(jobs) if sweep.program.inputs else jobs[0]


class _SweepBatch(Batch[Run, Measured]):
    def __init__(self, sweep: Sweep, folder: Path, targets: Targets) -> None:
        self.sweep, self.title = sweep, f"Profiling {sweep.program.name}"
        self.plan: Record = {
            "ways": [*sweep.ways],
            "bandwidth": [*sweep.bandwidth],
            "runs": sweep.runs,
        }
        super().__init__(folder, MANIFEST, targets, planned_runs(self.plan))
        self.expected_runs = len(self.planned)
        if sweep.adaptive:
            self.expected_runs = adaptive.limits(sweep.ways, sweep.bandwidth)[0] * sweep.runs
            self.plan["chosen"] = []
        self.about |= sweep.about() | {"counting": MANIFEST.stored(folder, "counting")}
        kept = "stall_percent", "blocked_ns", "latency", "threads"
        self.notes = {key: MANIFEST.stored(folder, key) for key in kept}
        self.notes["plan"] = self.plan

    def describe_saved(self) -> str:
        saved = self.count_saved()
        return f"{saved} of {'about ' * self.sweep.adaptive}{max(self.expected_runs, saved)} runs"

    def _runs_at(self, config: Config) -> list[Run]:
        return [Run(*config, number) for number in range(self.sweep.runs)]

    def _windows_at(self, config: Config) -> list[Windows]:
        """Of a run with several jobs, the longest and the one with the most traffic."""
        found = []
        for run in self._runs_at(config):
            traces = read_sources(config, [ProfiledRun(run.path(self.folder))], Findings())
            jobs = [job.windows for job in traces]
            found += [longest_job(jobs), maybe_slowest(jobs)[-1]] if len(jobs) > 1 else jobs
        return found

    def _wanted(self) -> Iterator[list[Run]]:
        """The runs in rounds. An adaptive sweep chooses each round from the results so far."""
        sweep, chosen = self.sweep, list[Config]()
        if not sweep.adaptive:
            yield planned_runs(self.plan)
            return
        for configs in adaptive.rounds(
            sweep.ways,
            sweep.bandwidth,
            sweep.unit_mbps,
            self._windows_at,
            say,
            sweep.program.is_loop,
        ):
            chosen += configs
            yield [run for config in configs for run in self._runs_at(config)]
        self.plan["chosen"] = sorted(chosen)
        say(f"{len(chosen)} of {len(sweep.ways) * len(sweep.bandwidth)} configurations were needed")

    def _rounds(self) -> Iterator[list[Run]]:
        for runs in self._wanted():
            # In a random order the first runs are typical, so the estimate of the time left holds.
            random.Random(0).shuffle(runs)
            if missing := self.missing(sorted(runs, key=lambda run: run.number)):
                yield missing

    def work(self) -> WorkQueue[Run]:
        if not (first := next(rounds := self._rounds(), None)):
            return WorkQueue([])
        return WorkQueue(first, rounds, max(self.expected_runs - self.count_saved(), len(first)))

    def procedure(self, programs: Sequence[Program]) -> _SweepProcedure:
        (program,) = programs
        singles = [
            replace(each, name=_input_name(number))
            for number, each in enumerate(program.for_each_input() if program.inputs else ())
        ]
        return _SweepProcedure(self.sweep, guest_archive([*trial.with_trials(programs), *singles]))

    def review(self, prepared: _Prepared) -> None:
        super().review(prepared.reports)
        if prepared.failure:
            raise prepared.failure
        program = self.sweep.program
        for number, jobs in enumerate(prepared.unrestricted):
            _require_same(program, number, jobs)
        blocked = [blocked_in(job) for jobs in prepared.unrestricted for job in jobs]
        self.about["counting"] = prepared.counting
        self.notes |= {
            "stall_percent": prepared.stall_percent,
            "blocked_ns": max(blocked, default=0) if prepared.reports else 0,
            "threads": self.trials.threads.get(program.name),
        }
        self.accept({})

    def store(self, item: Run, result: Measured) -> None:
        write_run(self.folder, item, *result)

    def finish(self) -> None:
        """Record the final plan. This also checks the unit, in case no host was needed."""
        stored = MANIFEST.read(self.folder)
        identity = {key: stored[key] for key in ("build", "numa_nodes") if key in stored}
        platform = stored["platform"] | {"unit_mbps": self.sweep.unit_mbps}
        self.begin(identity | {"platform": platform})


def run_sweep(sweep: Sweep, folder: Path, build: Build, targets: Targets) -> None:
    """Measure whatever the folder still lacks."""
    patience = f"{sweep.timeout_s:g} s of the target's time. If it does end, raise --timeout"
    patience += ". If it is periodic, give --loop" * (not sweep.program.is_loop)
    trials = trial.Trials([sweep.program], build.programs, patience, stdin.inherited)
    batch = _SweepBatch(sweep, folder, targets)
    with batch.opened():
        batch.run_on_xen(build, trials)
        batch.finish()
        if batch.notes["latency"] is None:
            curve = measure_latency(build, targets, MANIFEST.read(folder))
            batch.notes["latency"] = curve._asdict()
            batch.finish()
