# SPDX-License-Identifier: GPL-2.0-only
"""Choosing among the jobs of one run, which may be a loop's or one for each of several inputs."""

from collections.abc import Sequence

import numpy as np

from dna_profiler.windows import INSTRUCTIONS, LINES, MISSES, NS, REFERENCES, TRAFFIC, Windows

ALIKE = 0.95
"""A job with this share of the longest job's instructions counts as one of the longest."""


def longest_job(jobs: Sequence[Windows]) -> Windows:
    """One job to stand for the run, with the mean length and time of its longest jobs.

    It has the misses and lines of whichever job had the most, since `dna check` takes them as a
    bound on what the bus can cost any job.
    """
    totals = np.array([job.sum(axis=0) for job in jobs])
    longest = np.flatnonzero(totals[:, INSTRUCTIONS] >= ALIKE * totals[:, INSTRUCTIONS].max())
    median = longest[np.argsort(totals[longest, NS], kind="stable")[len(longest) // 2]]
    wanted = totals[longest].mean(axis=0)
    wanted[[MISSES, LINES]] = totals[:, [MISSES, LINES]].max(axis=0)

    # Where the median job counted nothing at all, the count is spread over its instructions.
    shape = np.where(totals[median] > 0, jobs[median], jobs[median][:, [INSTRUCTIONS]])
    job = shape / shape.sum(axis=0) * wanted
    job[:, REFERENCES] = np.maximum(job[:, REFERENCES], job[:, MISSES])
    return np.asarray(job)


def maybe_slowest(jobs: Sequence[Windows]) -> list[Windows]:
    """The jobs that no other exceeds in both time and traffic, from the most time to the least."""
    found: list[Windows] = []
    for job in sorted(jobs, key=lambda job: -job[:, NS].sum()):
        if not found or job[:, TRAFFIC].sum() > found[-1][:, TRAFFIC].sum():
            found.append(job)
    return found
