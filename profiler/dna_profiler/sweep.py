# SPDX-License-Identifier: GPL-2.0-only
"""Running one program, alone and from a cold cache, at each configuration."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dna_common.errors import DnaError
from dna_common.findings import Findings
from dna_common.progress import rough_time, say
from dna_emulator.build import Build
from dna_profiler import adaptive
from dna_profiler.measurements import read_sources
from dna_profiler.profile import MANIFEST, Run, planned_runs, write_run
from dna_profiler.windows import NS, Config, Windows
from dna_targets import emulated
from dna_targets.xen import Record, Xen
from dna_workloads.program import Program

GUEST = "profiled"
TYPICAL_RUN_S = 1.2
DRAIN_EVERY_MS = 3000  # At the shortest interval, Xen's log holds twice this.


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
    """Measure at most a quarter of the configurations, and leave the rest to interpolation."""

    def about(self) -> Record:
        return {
            "name": self.program.name,
            "program": self.program.recipe,
            "digest": self.program.digest(),
            "target": emulated.TARGET,
            "interval_us": self.interval_us,
        }


def windows_of(samples: Sequence[Record]) -> Windows:
    """Xen's samples are running totals."""
    fields = ("execution_ns", "instructions", "references", "misses")
    totals = np.array([[sample[field] for field in fields] for sample in samples], dtype=float)
    windows = np.diff(totals, axis=0, prepend=0)
    return windows[windows[:, 0] > 0]


def measure(xen: Xen, run: Run, interval_us: int) -> Windows:
    samples: list[Record] = []

    def drain() -> None:
        samples.extend(xen.query("samples", "--first", len(samples)))

    xen.xl("dna-policy", "static", f"1={run.ways},{run.bandwidth}")
    options = ["--jobs=1", "--cold", f"--sample={interval_us}", "--delay=25ms"]
    xen.run_jobs(options, DRAIN_EVERY_MS, drain)
    drain()
    xen.check_jobs(samples, GUEST)
    return windows_of(samples)


def _set_up(xen: Xen, sweep: Sweep, platform: Record) -> None:
    if max(sweep.ways) > platform["ways"] or max(sweep.bandwidth) > platform["bandwidth"]:
        raise DnaError(
            f"the target has {platform['ways']} ways "
            f"and {platform['bandwidth']} bandwidth partitions, and the sweep asks for more"
        )
    # As in the paper, the guest's own services have a core to themselves.
    xen.start_guest(GUEST, 2, [sweep.program])
    xen.xl("vcpu-pin", GUEST, 0, 2)
    xen.xl("dna-bind", "--program", sweep.program.name, "--period=1000s", "--cpu=1", GUEST, 1)

    def too_long() -> None:
        raise DnaError(
            f"{sweep.program.name} had not ended after {sweep.timeout_s:g} s of the target's time. "
            "A task must end by itself; if this one does, raise --timeout"
        )

    # A guest's first run does extra work, such as filling the kernel's own caches.
    xen.xl("dna-policy", "none")
    xen.run_jobs(["--jobs=1", "--sample=0"], round(sweep.timeout_s * 1000) + 100, too_long)
    xen.check_jobs(xen.query("jobs"), GUEST)


def _rounds(sweep: Sweep, folder: Path, plan: Record) -> Iterator[list[Run]]:
    """The runs that the folder lacks. Those of one round must be there before the next."""

    def runs_at(config: Config) -> list[Run]:
        return [Run(*config, number) for number in range(sweep.runs)]

    def time_at(config: Config) -> float:
        runs = read_sources(config, [run.path(folder) for run in runs_at(config)], Findings())
        return float(np.median([run.windows[:, NS].sum() for run in runs]))

    def lacking(runs: list[Run]) -> Iterator[list[Run]]:
        # Generous configurations first: they are typical, so the estimates hold.
        runs.sort(key=lambda run: (run.number, -run.ways, -run.bandwidth))
        if todo := [run for run in runs if not run.path(folder).exists()]:
            yield todo

    if not sweep.adaptive:
        yield from lacking(planned_runs(plan))
        return
    chosen = []
    for configs in adaptive.rounds(sweep.ways, sweep.bandwidth, time_at):
        chosen += configs
        yield from lacking([run for config in configs for run in runs_at(config)])
    plan["chosen"] = sorted(chosen)
    say(f"{len(chosen)} of {len(sweep.ways) * len(sweep.bandwidth)} configurations were needed")


def run_sweep(sweep: Sweep, folder: Path, build: Build, workers: int | None = None) -> None:
    """Measure whatever the folder still lacks."""
    about = sweep.about() | {"build": build.digest()}
    MANIFEST.check(folder, about)
    plan: Record = {"ways": [*sweep.ways], "bandwidth": [*sweep.bandwidth], "runs": sweep.runs}
    wanted = planned_runs(plan)
    most = len(wanted)
    if sweep.adaptive:
        most, plan["chosen"] = adaptive.budget(sweep.ways, sweep.bandwidth) * sweep.runs, []
    if done := sum(run.path(folder).exists() for run in wanted):
        say(
            f"{done} of {'at most ' * sweep.adaptive}{max(most, done)} runs are already in {folder}"
        )

    rounds = _rounds(sweep, folder, plan)
    if first := next(rounds, None):
        work = emulated.Work(first, rounds, max(most - done, len(first)))
        _measure_all(sweep, folder, build, workers, about, plan, work)
    MANIFEST.write(folder, about, platform=MANIFEST.read(folder)["platform"], plan=plan)


def _measure_all(
    sweep: Sweep,
    folder: Path,
    build: Build,
    workers: int | None,
    about: Record,
    plan: Record,
    work: emulated.Work[Run],
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    machines = workers or emulated.default_workers(work.size * TYPICAL_RUN_S)
    estimate = rough_time(emulated.BOOT_S + work.size * TYPICAL_RUN_S / machines)
    runs = f"{'At most ' * sweep.adaptive}{work.size} runs"
    say(f"{runs} on the emulator: about {estimate} if the program takes 100 ms")
    first = threading.Lock()

    def prepare(xen: Xen) -> Callable[[Run], None]:
        platform = xen.platform()
        MANIFEST.check(folder, about | {"platform": platform})
        _set_up(xen, sweep, platform)
        MANIFEST.write(folder, about | {"platform": platform}, plan=plan)

        def do(run: Run) -> None:
            start = time.monotonic()
            windows = measure(xen, run, sweep.interval_us)
            write_run(folder, run, windows)
            if first.acquire(blocking=False):
                total = rough_time((time.monotonic() - start) * work.size / machines)
                say(f"The first run took {windows[:, 0].sum() / 1e6:.0f} ms: about {total} in all")

        return do

    emulated.spread(build, 2, machines, prepare, work, f"Profiling {sweep.program.name}")
