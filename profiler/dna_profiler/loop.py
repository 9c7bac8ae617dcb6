# SPDX-License-Identifier: GPL-2.0-only
"""Measuring a loop, which is a program that starts once and then waits for each of its jobs."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from dna_allocator.native import TICK_NS
from dna_profiler import sampling
from dna_profiler.xl_samples import Measured, joined
from dna_tables.config import Config
from dna_targets.xen import Record, Xen

DEFAULT_JOBS = 64
MAX_JOBS = 10_000
SETTLING_JOBS = 4
TICK_US = TICK_NS // 1000
HEADROOM = 1.25
INTERVALS_US = (1000, 500, 200, 100)
"""Each divides a tick, and the last is the shortest that Xen allows."""
MIN_WINDOWS = 4


def period_us(longest_ns: float) -> int:
    """A period in which each job starts on a tick with a whole budget, and owes nothing.

    Starting on a tick is the worst case, since a later start gets its second budget sooner. The
    period has no factor in common with the guest's timer of 4 or 10 ms, which therefore hits some
    jobs and not others. A job that overruns it only makes the next one's time a little too long.
    """
    least = math.ceil(HEADROOM * longest_ns / TICK_NS) + 1
    return next(ticks for ticks in itertools.count(least) if math.gcd(ticks, 10) == 1) * TICK_US


def interval_us(longest_ns: float) -> int:
    """The longest window that leaves the job a few of them, since each sample takes time."""
    fitting = (us for us in INTERVALS_US if MIN_WINDOWS * us * 1000 <= longest_ns)
    return next(fitting, INTERVALS_US[-1])


def _elapsed_ns(job: Record) -> int:
    return int(job["finish_ns"] - job["start_ns"])


@dataclass(frozen=True)
class Loop:
    name: str
    jobs: int
    """How many are recorded in each run."""
    timeout_s: float
    unit_mbps: int

    def survey(self, xen: Xen) -> list[Record]:
        """Run its set-up, and then as many jobs as a run has, back to back and unrestricted.

        That shows how long its jobs can be, and leaves few pages for a run to touch first.
        """
        sampling.bind(xen, self.name, TICK_US)
        first = sampling.unsampled_jobs(xen, [f"--jobs={1 + SETTLING_JOBS}"], self.timeout_s)
        within_s = self.timeout_s + 2 * self.jobs * max(TICK_NS, *map(_elapsed_ns, first[1:])) / 1e9
        return sampling.unsampled_jobs(xen, [f"--jobs={self.jobs}"], round(within_s, 1))

    def limit_s(self, survey: Sequence[Record], jobs: int, bandwidth: int) -> float:
        """The time limit for so many jobs, if each is like the worst in the survey."""
        references = jobs * max(job["references"] for job in survey)
        usual_s = jobs * max(TICK_NS, *map(_elapsed_ns, survey)) / 1e9
        return sampling.limit_s(self.timeout_s + usual_s, references, bandwidth * self.unit_mbps)

    def _settle(self, xen: Xen, config: Config, survey: Sequence[Record]) -> float:
        """Let a few jobs fill their ways, and estimate from them the longest job's time there."""
        sampling.bind(xen, self.name, TICK_US)
        sampling.restrict(xen, config)
        # The cache is emptied first, or the jobs would go on hitting lines outside their ways.
        options = [f"--jobs={SETTLING_JOBS}", "--cold", "--delay=25ms"]
        within_s = round(self.limit_s(survey, SETTLING_JOBS, config[1]), 1)
        warm = sampling.unsampled_jobs(xen, options, within_s)[1:]
        ns, instructions = (
            sum(job[key] for job in warm) for key in ("execution_ns", "instructions")
        )
        longest = max(job["instructions"] for job in survey)
        return float(max(longest * ns / max(instructions, 1), *map(_elapsed_ns, [*survey, *warm])))

    def measure(
        self, xen: Xen, config: Config, survey: Sequence[Record], window_us: int | None
    ) -> Measured:
        longest_ns = self._settle(xen, config, survey)
        sampling.bind(xen, self.name, period := period_us(longest_ns))
        # One more job is left out, since dom0 has run meanwhile and may have evicted lines.
        count = 1 + self.jobs
        options = [f"--jobs={count}", f"--sample={window_us or interval_us(longest_ns)}"]
        within_s = round(count * period / 1e6 + self.limit_s(survey, count, config[1]), 1)
        return joined(sampling.sampled_jobs(xen, config, options, within_s, TICK_NS)[1:])
