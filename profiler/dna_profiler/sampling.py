# SPDX-License-Identifier: GPL-2.0-only
"""Running the jobs of one task that has a core to itself, and reading their counters."""

import itertools
import json
import time
from collections.abc import Sequence

from dna_core.console import say
from dna_profiler.windows import LINE_BYTES
from dna_profiler.xl_samples import Measured, measured, real_write_backs
from dna_tables.config import Config, config_text
from dna_targets import litmus
from dna_targets.xen import GUEST, Record, Xen

MAX_MISS_NS = 500
PROGRESS_EVERY_S = 20


def limit_s(timeout_s: float, references: int, mbps: int) -> float:
    """A run's time limit: the timeout, plus twice what it would cost if every reference missed."""
    return timeout_s + 2 * references * (LINE_BYTES * 1e3 / mbps + MAX_MISS_NS) / 1e9


def bind(xen: Xen, name: str, period_us: int) -> None:
    bound = litmus.timed_name(name, period_us) if litmus.is_litmus(xen, GUEST) else name
    xen.xl("dna-bind", "--program", bound, "-p", period_us, "-c", xen.cpus[0], GUEST, 1)


def restrict(xen: Xen, config: Config) -> None:
    xen.set_policy("static", f"{xen.cpus[0]}={config[0]},{config[1]}")


def unsampled_jobs(xen: Xen, options: Sequence[str], within_s: float) -> list[Record]:
    """Release jobs with these options of `xl dna-release`, and return Xen's log of them."""
    xen.run_within([*options, "--sample=0"], within_s)
    jobs: list[Record] = xen.query("jobs")
    xen.check_jobs(jobs, GUEST)
    return jobs


def _one_a_tick(samples: Sequence[Record], tick_ns: int) -> list[Record]:
    """The first sample in each tick, and the job's last."""
    ticks = itertools.groupby(samples[:-1], lambda sample: sample["time_ns"] // tick_ns)
    first_tick = (samples[0]["time_ns"] - samples[0]["execution_ns"]) // tick_ns
    return [*(next(own) for tick, own in ticks if tick != first_tick), samples[-1]]


def sampled_jobs(
    xen: Xen, config: Config, options: Sequence[str], within_s: float, tick_ns: int = 0
) -> list[Measured]:
    """Release jobs with these options of `xl dna-release`, and return the windows of each.

    With `tick_ns`, a job that was throttled gets no windows shorter than that. They would show it
    at full speed and then at a standstill in each tick, and neither rate is one of the program's.
    """
    samples: list[Record] = []
    said_at = time.monotonic()

    def drain() -> None:
        samples.extend(xen.query("samples", "--first", len(samples)))

    def meanwhile() -> None:
        nonlocal said_at
        drain()
        if samples and time.monotonic() - said_at > PROGRESS_EVERY_S:
            so_far_s = (samples[-1]["time_ns"] - samples[0]["time_ns"]) / 1e9
            say(f"Still running at {config_text(config)} after {so_far_s:.0f} s on the target")
            said_at = time.monotonic()

    xen.run_within([*options, "--delay=25ms"], within_s, meanwhile)
    drain()
    xen.check_jobs(samples, GUEST)
    core = next(core for core in xen.query("show") if core["cpu"] == xen.cpus[0])
    real = real_write_backs(core) if xen.query("info")["monitors"] else 1
    by_job = [list(own) for _, own in itertools.groupby(samples, lambda sample: sample["job"])]
    return [
        measured(
            _one_a_tick(own, tick_ns) if tick_ns and job["throttled_ns"] else own,
            job["start_ns"],
            real,
        )
        for job, own in zip(xen.query("jobs"), by_job, strict=True)
    ]


def stall_percent(xen: Xen, options: Sequence[str], within_s: float) -> float | None:
    """mCFS's intrinsic rate, from a run with the whole machine. None if Xen cannot count it."""
    if xen.host.run(["xl", "guard-set", "mcfs"]).returncode:
        return None
    unsampled_jobs(xen, options, within_s)
    xen.xl("guard-set", "off")
    usage = json.loads(xen.xl("guard-vcpu-list", "--json", GUEST))[1]
    return float(round(100 * usage["stalls"] / usage["cycles"], 1))
