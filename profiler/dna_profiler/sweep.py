# SPDX-License-Identifier: GPL-2.0-only
"""Running one program, alone and from a cold cache, at each configuration."""

import json
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dna_core.console import say
from dna_core.errors import DnaError
from dna_core.findings import Findings
from dna_emulator.build import Build
from dna_profiler import adaptive, stdin
from dna_profiler.latency import measure_latency
from dna_profiler.measurements import ProfiledRun, read_sources
from dna_profiler.profile import MANIFEST, Run, planned_runs, write_run
from dna_profiler.same_work import WorkDone, require_same
from dna_profiler.windows import INSTRUCTIONS, LINE_BYTES, NS, Windows
from dna_profiler.xl_samples import Measured, blocked_in, measured, real_write_backs
from dna_tables.config import Config, config_text
from dna_targets import litmus, trial
from dna_targets.batch import Batch
from dna_targets.connection import HostLostError
from dna_targets.guest import Guest
from dna_targets.target import Targets
from dna_targets.work_queue import WorkQueue
from dna_targets.xen import DEFAULT_UNIT_MBPS, GUEST, NeverEndedError, Record, Xen
from dna_workloads.kernel import Kernel
from dna_workloads.program import Program, guest_archive

PERIOD_US = 10**9
MAX_MISS_NS = 500
PROGRESS_EVERY_S = 20
# To see whether a command's work varies, it runs 2 to 8 times, until the runs add up to this long.
REPEATS, REPEAT_FOR_NS = range(2, 9), 5 * 10**8


@dataclass(frozen=True)
class Sweep:
    program: Program
    ways: Sequence[int] = range(1, 21)
    bandwidth: Sequence[int] = range(1, 21)
    runs: int = 1
    interval_us: int = 5000
    timeout_s: float = 10
    """The longest that the program may take with the whole machine, in the target's time."""
    adaptive: bool = False
    """Measure a few of the configurations, and leave the rest to the model."""
    unit_mbps: int = DEFAULT_UNIT_MBPS
    kernel: Kernel | None = None
    scatter: bool = True
    """Give the program scattered pages, as a guest with several tasks does."""

    def about(self) -> Record:
        return {
            "name": self.program.name,
            "program": self.program.recipe,
            "digest": self.program.digest(),
            "interval_us": self.interval_us,
            "kernel": self.kernel and self.kernel.digest(),
            "scatter": self.scatter,
        }


def limit_s(timeout_s: float, references: int, mbps: int) -> float:
    """A run's time limit: the timeout, plus twice what it would cost if every reference missed."""
    return timeout_s + 2 * references * (LINE_BYTES * 1e3 / mbps + MAX_MISS_NS) / 1e9


def measure(xen: Xen, run: Run, interval_us: int, within_s: float) -> Measured:
    samples: list[Record] = []
    said_at = time.monotonic()

    def drain() -> None:
        samples.extend(xen.query("samples", "--first", len(samples)))

    def meanwhile() -> None:
        nonlocal said_at
        drain()
        if samples and time.monotonic() - said_at > PROGRESS_EVERY_S:
            said_at, so_far_s = time.monotonic(), samples[-1]["execution_ns"] / 1e9
            say(
                f"The run at {config_text(run[:2])} has taken {so_far_s:.0f} s of the target's time"
            )

    xen.set_policy("static", f"{xen.cpus[0]}={run.ways},{run.bandwidth}")
    options = ["--jobs=1", "--cold", f"--sample={interval_us}", "--delay=25ms"]
    xen.run_within(options, within_s, meanwhile)
    drain()
    xen.check_jobs(samples, GUEST)
    core = next(core for core in xen.query("show") if core["cpu"] == xen.cpus[0])
    real = real_write_backs(core) if xen.query("info")["monitors"] else 1
    return measured(samples, xen.query("jobs")[0]["start_ns"], real)


def stall_percent(xen: Xen, within_s: float) -> float | None:
    """mCFS's intrinsic rate, from one run with the whole machine. None if Xen cannot count it."""
    if xen.host.run(["xl", "guard-set", "mcfs"]).returncode:
        return None
    xen.run_within(["--jobs=1", "--cold", "--sample=0"], within_s)
    xen.check_jobs(xen.query("jobs"), GUEST)
    xen.xl("guard-set", "off")
    usage = json.loads(xen.xl("guard-vcpu-list", "--json", GUEST))[1]
    return float(round(100 * usage["stalls"] / usage["cycles"], 1))


class _Prepared(NamedTuple):
    """What one host found out before the sweep."""

    reports: trial.Reports
    counting: Record
    unrestricted: Sequence[WorkDone] = ()
    references: int = 0
    stall_percent: float | None = None
    blocked_ns: int = 0
    """The longest that the program was blocked in an unrestricted run."""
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

    def _never_ended(self, error: NeverEndedError, where: str) -> DnaError:
        return DnaError(
            f"{self.sweep.program.name}, {where}: {error}. A task must end by itself every time, "
            "with all that it starts; if this one does, raise --timeout"
        )

    def _run_unrestricted(self, xen: Xen) -> list[Record]:
        """Run the program with the whole machine, before the sweep.

        This warms the guest up, since its first run also fills the kernel's own caches. For a
        user's command it also shows whether the work varies. On the emulator the sweep may not show
        that, since all its runs start from one state.
        """
        jobs: list[Record] = []
        for count in range(1, REPEATS.stop if self.sweep.program.needs_trial else 2):
            xen.run_within(["--jobs=1", "--sample=0"], self.sweep.timeout_s)
            jobs += xen.query("jobs")
            xen.check_jobs(jobs, GUEST)
            if count in REPEATS and sum(job["execution_ns"] for job in jobs) > REPEAT_FOR_NS:
                break
        return jobs

    def prepare(self, xen: Xen) -> _Prepared:
        sweep, name, policy = self.sweep, self.sweep.program.name, xen.query("policy")
        counting = {"counted": xen.query("info")["counted"], "prefetch": bool(policy["prefetch"])}
        self._check_grid(xen)
        xen.start_guest(self.guests[0], self.archive)
        xen.xl("vcpu-pin", GUEST, 0, xen.cpus[1])
        xen.set_policy("none")
        reports = trial.run_trials(xen, GUEST, trial.names_to_try([sweep.program]), sweep.timeout_s)
        if not trial.all_succeeded(reports):
            return _Prepared(reports, counting)

        bound = litmus.timed_name(name, PERIOD_US) if litmus.is_litmus(xen, GUEST) else name
        xen.xl("dna-bind", "--program", bound, "-p", PERIOD_US, "-c", xen.cpus[0], GUEST, 1)
        try:
            jobs = self._run_unrestricted(xen)
            references = max(job["references"] for job in jobs)
            stalls = stall_percent(xen, limit_s(sweep.timeout_s, references, sweep.unit_mbps))
        except NeverEndedError as error:
            failure = self._never_ended(error, "with the whole machine")
            return _Prepared(reports, counting, failure=failure)
        except HostLostError:
            raise
        except DnaError as error:
            return _Prepared(reports, counting, failure=error)
        done = [
            WorkDone(f"in unrestricted run {number}", job["instructions"], job["execution_ns"])
            for number, job in enumerate(jobs if reports else [], 1)
        ]
        blocked_ns = max(map(blocked_in, jobs)) if reports else 0
        self._prepared[xen] = _Prepared(reports, counting, done, references, stalls, blocked_ns)
        return self._prepared[xen]

    def measure(self, xen: Xen, item: Run) -> Measured:
        sweep, prepared, where = self.sweep, self._prepared[xen], f"at {config_text(item[:2])}"
        within_s = limit_s(sweep.timeout_s, prepared.references, item.bandwidth * sweep.unit_mbps)
        try:
            found = measure(xen, item, sweep.interval_us, round(within_s, 1))
        except NeverEndedError as error:
            raise self._never_ended(error, where) from None
        totals = found.windows.sum(axis=0)
        done = WorkDone(where, totals[INSTRUCTIONS], totals[NS])
        require_same(sweep.program.name, [*prepared.unrestricted, done])
        return found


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
        kept = "stall_percent", "blocked_ns", "latency"
        self.notes = {key: MANIFEST.stored(folder, key) for key in kept}
        self.notes["plan"] = self.plan

    def describe_saved(self) -> str:
        saved = self.count_saved()
        return f"{saved} of {'about ' * self.sweep.adaptive}{max(self.expected_runs, saved)} runs"

    def _runs_at(self, config: Config) -> list[Run]:
        return [Run(*config, number) for number in range(self.sweep.runs)]

    def _windows_at(self, config: Config) -> list[Windows]:
        files = [ProfiledRun(run.path(self.folder)) for run in self._runs_at(config)]
        return [run.windows for run in read_sources(config, files, Findings())]

    def _wanted(self) -> Iterator[list[Run]]:
        """The runs in rounds. An adaptive sweep chooses each round from the results so far."""
        sweep, chosen = self.sweep, list[Config]()
        if not sweep.adaptive:
            yield planned_runs(self.plan)
            return
        for configs in adaptive.rounds(
            sweep.ways, sweep.bandwidth, sweep.unit_mbps, self._windows_at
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
        return _SweepProcedure(self.sweep, guest_archive(trial.with_trials(programs)))

    def review(self, prepared: _Prepared) -> None:
        super().review(prepared.reports)
        if prepared.failure:
            raise prepared.failure
        if prepared.unrestricted:
            require_same(self.sweep.program.name, prepared.unrestricted)
        self.about["counting"] = prepared.counting
        self.notes |= {"stall_percent": prepared.stall_percent, "blocked_ns": prepared.blocked_ns}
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
    trials = trial.Trials([sweep.program], build.programs, patience, stdin.inherited)
    batch = _SweepBatch(sweep, folder, targets)
    with batch.opened():
        batch.run_on_xen(build, trials)
        batch.finish()
        if batch.notes["latency"] is None:
            curve = measure_latency(build, targets, MANIFEST.read(folder))
            batch.notes["latency"] = curve._asdict()
            batch.finish()
