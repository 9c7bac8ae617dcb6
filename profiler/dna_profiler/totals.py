# SPDX-License-Identifier: GPL-2.0-only
"""Telling timestamps and running totals from each window's own length and count."""

import numpy as np

from dna_core.errors import DnaError
from dna_core.findings import Findings
from dna_profiler.windows import INSTRUCTIONS, NS, Floats, Windows

# Fewer values than this can rise throughout by chance.
LONG_RISE = 12
# No sampler's interval is shorter than this, so smaller steps are lengths that drift upwards.
MIN_STEP_NS = 50_000
# In instructions a nanosecond: the rate of very slow work, and one that no core reaches.
SLOW, IMPOSSIBLE = 0.01, 30


def _are_timestamps(times: Floats) -> bool:
    steps = np.diff(times)
    if len(steps) < 2 or (usual := np.median(steps)) <= 0:
        return False
    from_zero = times[0] <= 3 * steps.max() and times.max() >= 3 * times[0]
    if not from_zero and usual < MIN_STEP_NS:
        return False
    if len(times) >= LONG_RISE or (from_zero and len(times) >= 5):
        return bool(np.mean(steps > 0) >= 0.85 and np.mean(steps > usual / 2) > 0.5)
    is_regular = np.all(np.abs(steps[:-1] - usual) < 0.1 * usual) and steps[-1] > 0
    return bool(is_regular and (len(times) > 3 or (from_zero and steps[0] == usual)))


def _are_totals(counts: Floats, lengths: Floats, min_values: int) -> bool:
    """Totals stand still while a program sleeps, and fall only where another run begins."""
    steps = np.diff(counts)
    rises, falls = steps > 0, steps < 0
    if rises.sum() < 2 or falls.sum() > 0.1 * rises.sum():
        return False
    if counts.min() > IMPOSSIBLE * lengths.max():
        return True
    is_like_work = np.median(steps[rises]) > SLOW * np.median(lengths)
    return bool(rises.sum() + 1 >= min_values and (is_like_work or counts.max() > 3 * counts[0]))


def _refusal(where: str, what: str) -> DnaError:
    return DnaError(
        f"{where}: the {what} look like running totals. Give each window's own length and counts"
    )


def refuse_totals(where: str, windows: Windows) -> None:
    if _are_timestamps(windows[:, NS]):
        raise _refusal(where, "times")
    if _are_totals(windows[:, INSTRUCTIONS], windows[:, NS], LONG_RISE):
        raise _refusal(where, "instructions")


def with_lengths(where: str, windows: Windows, stamped: bool, findings: Findings) -> Windows:
    """Turn any timestamps into lengths. `stamped` is set if their column's name says so."""
    times = windows[:, NS]
    if not stamped and not _are_timestamps(times):
        refuse_totals(where, windows)
        return windows
    if not (steps := np.diff(times)).size:
        raise DnaError(f"{where}: one timestamp does not tell how long a window is")
    if (steps <= 0).any():
        raise DnaError(
            f"{where}: the times look like timestamps, but that of window "
            f"{(steps <= 0).argmax() + 2} is no later than the one before. If there are several "
            "runs, tell them apart in a column named run"
        )
    usual = np.rint(np.median(steps))
    if times[0] == 0 and windows[0, INSTRUCTIONS]:
        which, lengths = "starts", np.append(steps, usual)
    else:
        which, lengths = "ends", np.append(times[0] if times[0] < 1.5 * usual else usual, steps)
    if _are_totals(windows[:, INSTRUCTIONS], lengths, min(max(len(times), 4), LONG_RISE)):
        raise _refusal(where, "instructions")
    findings.add(
        f"the times were read as timestamps, at the {which} of the windows",
        f"{where}: {lengths.sum() / 1e6:.1f} ms in all",
    )
    return np.column_stack([lengths, windows[:, INSTRUCTIONS:]])
