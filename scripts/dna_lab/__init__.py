# SPDX-License-Identifier: GPL-2.0-only
"""Running the simulator, and reading results as data frames. docs/python.md describes the names.

The dna command does not import this package, so it never waits for pandas to load.
"""

from pathlib import Path

from dna_allocator.native import ONE, Limits, Share
from dna_allocator.policy_inputs import Core, Job, State
from dna_allocator.prototype import Policy
from dna_core.errors import DnaError
from dna_lab.frames import Results
from dna_lab.running import simulate

__all__ = [
    "ONE",
    "Core",
    "DnaError",
    "Job",
    "Limits",
    "Policy",
    "Results",
    "Share",
    "State",
    "load",
    "simulate",
]


def load(folder: Path | str) -> Results:
    """Open a folder that `dna run` or `simulate` wrote, whether or not its batch has finished."""
    return Results(Path(folder).absolute())
