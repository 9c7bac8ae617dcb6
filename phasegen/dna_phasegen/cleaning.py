# SPDX-License-Identifier: GPL-2.0-only
"""Dropping what was recorded but is not the program: idle ends, and disturbed runs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dna_core.findings import Findings
from dna_profiler.windows import INSTRUCTIONS, MISSES, NS, TRAFFIC, Trace, Windows, trace

IDLE_SHARE_OF_PEAK = 0.01
# The peak rate is at most this many times that of the third fastest window.
MAX_PEAK_RATIO = 3
# A slow window with this many misses is throttled, and not idle. Even one bandwidth partition
# allows twice as many, and that is if each miss also costs a write-back.
BUSY_MISSES_PER_MS = 250
# Where misses are unknown, only the rate tells. The timer ticks of the authors' idle guests retire
# up to this many instructions a millisecond, and a throttled program retires more.
IDLE_INSTRUCTIONS_PER_MS = 2500
# The authors' phases also average short bursts of work into idle time. At either end of a run, slow
# work is taken for such a burst if it is within both of these limits.
BLENDED_INSTRUCTIONS = 400_000
BLENDED_SHARE = 0.001
MAX_WORK_CUT = 0.01
# The share of all instructions that may be cut. It is larger, since an idle system retires some.
MAX_CUT = 0.05
# A late burst of work may be cut if it takes at most this share of the time that is kept.
MAX_BURST = 0.1

IMPLAUSIBLE_PER_NS = 60
OUTLYING_LENGTH = 1.1
OUTLYING_TIME = 1.3
OUTLYING_DEVIATIONS = 7


def _slow(windows: Windows) -> NDArray[np.bool_]:
    """The windows that are far below the peak rate, and not known to be busy missing the cache."""
    ns, counts = np.maximum(windows[:, NS], 1), windows[:, INSTRUCTIONS]
    rates = counts / ns
    order = np.argsort(rates, kind="stable")
    peak = rates[order[np.searchsorted(np.cumsum(counts[order]), 0.99 * counts.sum())]]
    if len(rates) >= 10:  # One wild count must not make all the rest look idle.
        peak = min(peak, MAX_PEAK_RATIO * rates[order[-3]])
    missing = windows[:, MISSES] * 1e6 > BUSY_MISSES_PER_MS * ns
    return np.asarray((rates < IDLE_SHARE_OF_PEAK * peak) & ~missing)


def _remaining(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The sum from each window to the end."""
    return np.cumsum(values[::-1])[::-1]


def active_part(run: Trace, findings: Findings) -> slice:
    """The windows from the first work until the run goes idle with under 1% of its work left."""
    slow, counts = _slow(run.windows), run.windows[:, INSTRUCTIONS]
    if not slow.any():
        return slice(0, len(slow))
    above_ticks = counts * 1e6 > IDLE_INSTRUCTIONS_PER_MS * run.windows[:, NS]
    doubtful = slow & above_ticks & np.isnan(run.windows[:, MISSES])
    idle, total = slow & ~doubtful, counts.sum()
    allowance = min(BLENDED_INSTRUCTIONS, BLENDED_SHARE * total)

    start = int(slow.argmin())
    if (counts * doubtful)[:start].sum() > allowance:
        start = int(idle.argmin())
    if counts[:start].sum() > MAX_CUT * total:
        start = 0

    ns = run.windows[:, NS]
    goes_idle = np.append(False, (slow[1:] & ~slow[:-1]) | (idle[1:] & ~idle[:-1]))
    ends = goes_idle & (_remaining(counts * ~slow) < MAX_WORK_CUT * total)
    ends &= _remaining(counts) < MAX_CUT * total
    # Slow work stays, unless it is slight or is a burst in a far longer idle time.
    is_burst = idle & (_remaining(ns * doubtful) < MAX_BURST * _remaining(ns * idle))
    ends &= is_burst | (_remaining(counts * doubtful) <= allowance)
    busy_ns = _remaining(ns * ~slow)
    ends &= busy_ns <= max(MAX_BURST * busy_ns[0], 4 * np.median(ns))
    end = int(ends.argmax()) if ends.any() else len(idle)

    kept = slice(start, end)
    for what, windows in {
        "idle heads were cut": run.windows[:start],
        "idle tails were cut": run.windows[end:],
        "idle gaps with work on both sides were kept": run.windows[kept][idle[kept]],
    }.items():
        if len(windows):
            ms, share = windows[:, NS].sum() / 1e6, windows[:, INSTRUCTIONS].sum() / total
            findings.add(what, f"{run.where}: {ms:.1f} ms, {share:.2%} of its instructions")
    return kept


def trim(run: Trace, findings: Findings) -> Trace:
    kept = run.windows[active_part(run, findings)]
    return trace(run.where, kept[:, :TRAFFIC], bus=kept[:, TRAFFIC:])


def report_wild_windows(run: Trace, findings: Findings) -> None:
    ns, counts = run.windows[:, NS], run.windows[:, INSTRUCTIONS]
    if (wild := np.flatnonzero(counts > IMPLAUSIBLE_PER_NS * np.maximum(ns, np.median(ns)))).size:
        findings.add("windows faster than any CPU were kept", f"{run.where}, window {wild[0] + 1}")


def _outlying(values: NDArray[np.float64], min_ratio: float) -> NDArray[np.bool_]:
    """The values that are far from the median, both by ratio and against the others' spread."""
    distance = np.abs(np.log(values / np.median(values)))
    limit = max(np.log(min_ratio), OUTLYING_DEVIATIONS * np.median(distance))
    return np.asarray((distance > limit) & (len(values) > 2))


def without_outliers(runs: Sequence[Trace], findings: Findings, undisturbed: bool) -> list[Trace]:
    """Where runs are `undisturbed`, a slow one had unlucky pages, and is the worst case."""
    times, lengths = np.array([run.windows[:, :2].sum(axis=0) for run in runs]).T
    odd_length, odd_time = _outlying(lengths, OUTLYING_LENGTH), _outlying(times, OUTLYING_TIME)
    odd_time &= ~odd_length & (not undisturbed)
    # So many outliers are no accident. The program probably has two modes, so keep them all.
    if odd_time.sum() > max(1, len(runs) // 4):
        findings.add(
            "many runs have times far from the median, and all were kept",
            f"{runs[int(odd_time.argmax())].where} and {odd_time.sum() - 1} like it",
        )
        odd_time[:] = False

    for at in np.flatnonzero(odd_length).tolist():
        findings.add(
            "runs with an outlying count of instructions were dropped",
            f"{runs[at].where}: {lengths[at]:,.0f}, against a median of {np.median(lengths):,.0f}",
        )
    for at in np.flatnonzero(odd_time).tolist():
        findings.add(
            "runs with an outlying time were dropped, and do not count as the worst",
            f"{runs[at].where}: {times[at] / 1e6:.1f} ms, against {np.median(times) / 1e6:.1f}",
        )
    return [run for run, odd in zip(runs, odd_length | odd_time, strict=True) if not odd]


def report_disagreement(runs: Sequence[Trace], findings: Findings) -> None:
    """Note runs that differ but were kept. Of only two runs, neither can be called the outlier."""
    times, lengths = np.array([run.windows[:, :2].sum(axis=0) for run in runs]).T
    if lengths.max() > OUTLYING_LENGTH * lengths.min():
        shortest, longest = runs[lengths.argmin()], runs[lengths.argmax()]
        findings.add(
            "runs that disagree on the program's instructions were scaled to their mean",
            f"{shortest.where}: {lengths.min():,.0f}, and {longest.where}: {lengths.max():,.0f}",
        )
    elif len(runs) == 2 and times.max() > OUTLYING_TIME * times.min():
        cases = (f"{run.where}: {ns / 1e6:.1f} ms" for run, ns in zip(runs, times, strict=True))
        findings.add("two runs disagree on the time, and both were kept", ", and ".join(cases))
