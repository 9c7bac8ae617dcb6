# SPDX-License-Identifier: GPL-2.0-only
"""Checking that runs did the same work, so that their times differ only by their resources."""

from collections.abc import Iterable
from typing import NamedTuple

from dna_core.errors import DnaError

SAME_WORK = 1.1
# A run that takes longer retires more of the guest kernel's timer ticks and task switches.
KERNEL_INSTRUCTIONS_PER_MS = 5000
SLACK_INSTRUCTIONS = 200_000


class WorkDone(NamedTuple):
    where: str
    instructions: float
    ns: float

    @property
    def own(self) -> float:
        """A lower bound on the instructions that are the program's, and not the kernel's."""
        return self.instructions - KERNEL_INSTRUCTIONS_PER_MS * self.ns / 1e6 - SLACK_INSTRUCTIONS


def require_same(name: str, runs: Iterable[WorkDone], ratio: float = SAME_WORK) -> None:
    runs = list(runs)
    least, most = min(runs, key=lambda r: r.instructions), max(runs, key=lambda r: r.own)
    if most.own > ratio * least.instructions:
        raise DnaError(
            f"{name} does not do the same work in every run: {least.instructions:,.0f} "
            f"instructions {least.where}, and {most.instructions:,.0f} {most.where}. A table "
            "would blame that on the cache or the bandwidth. Fix its seed, its input and any use "
            "of the clock. For work that is meant to vary, give dna profile each case with "
            "--input, or use --loop if the program is periodic"
        )
