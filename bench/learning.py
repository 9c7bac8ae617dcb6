# SPDX-License-Identifier: GPL-2.0-only
"""Learnt tables against profiled ones, on the emulator. Argument: a folder, in which runs resume.

The learner was tuned on control-loop, x264, cache-bomb, controller, sqlite3 and stream-filter.
"""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from dna_core.console import columns
from dna_experiments.outcome import Outcome
from emulated_runs import misses, run_experiment, tables_of

Tasks = Sequence[tuple[str, int, int]]
"""Each has its program, its period in milliseconds and its core."""
SETS: dict[str, Tasks] = {
    "one-each": [
        ("cache-bench", 110, 0),
        ("awk-log", 110, 1),
        ("vpxdec", 130, 2),
        ("bzip2-log", 130, 3),
    ],
    # Even shares only just suffice for these, so a try with fewer ways could cost a deadline.
    "tight": [("awk-log", 95, 0), ("vpxdec", 116, 1), ("bzip2-log", 106, 2), ("awk-log", 100, 3)],
    "shared-core": [
        *(("frame-loop", 25, 0), ("awk-log", 150, 0), ("cache-bench", 150, 1)),
        *(("vpxdec", 150, 2), ("bzip2-log", 130, 3)),
    ],
    "bursty": [
        ("zstd-log", 175, 0),
        ("bzip2-log", 150, 1),
        ("player", 170, 2),
        ("awk-log", 140, 3),
    ],
    # No rule or constant was chosen after seeing this one.
    "unseen": [
        ("vpxdec", 103, 0),
        ("bzip2-log", 140, 1),
        ("awk-log", 120, 2),
        ("zstd-log", 148, 3),
    ],
    "overloaded": [
        *(("cache-bench", 160, 0), ("frame-loop", 10, 0), ("player", 170, 1)),
        *(("awk-log", 150, 2), ("frame-loop", 15, 2), ("vpxdec", 140, 3)),
    ],
}
LEARNING_JOBS, MEASURED_JOBS = 20, 6


def run_set(folder: Path, name: str, tasks: Tasks) -> Mapping[str, Outcome]:
    programs = sorted({program for program, _, _ in tasks})
    duration_s = (LEARNING_JOBS + MEASURED_JOBS) * max(ms for _, ms, _ in tasks) / 1000

    def run(key: str, **keys: object) -> list[Outcome]:
        written = [{key: program, "period_ms": ms, "core": core} for program, ms, core in tasks]
        keys |= {"tasks": written, "duration_s": duration_s}
        results = run_experiment(folder / f"{name}-{key}", keys)
        return [results.outcome(each) for each in results.finished]

    even, profiled = run("table", tables=tables_of(programs, folder), policies=["even", "pace"])
    (learnt,) = run("program", programs={each: each for each in programs}, policies=["pace"])
    return {"even": even, "pace, profiled": profiled, "pace, learnt": learnt}


def responses_ms(outcome: Outcome) -> np.ndarray:
    """Each task's mean, from the time when every task has had its jobs to learn from."""
    jobs = outcome.jobs
    settled = jobs["release_ns"] >= LEARNING_JOBS * 1000 * max(t.period_us for t in outcome.tasks)
    tasks, ms = jobs["task"][settled], (jobs["finish_ns"] - jobs["release_ns"])[settled] / 1e6
    return np.asarray(np.bincount(tasks, ms) / np.bincount(tasks))


def main(folder: Path) -> None:
    rows: list[list[object]] = [["set", "policy", "jobs", "missed", "mean ms", "against profiled"]]
    rows[0].append("each task's mean ms")
    for name, tasks in SETS.items():
        outcomes = run_set(folder, name, tasks)
        profiled = responses_ms(outcomes["pace, profiled"]).mean()
        for label, outcome in outcomes.items():
            each = responses_ms(outcome)
            figures = f"{each.mean():.1f}", f"{each.mean() / profiled - 1:+.1%}", str(each.round(1))
            rows.append([name, label, len(outcome.jobs["job"]), misses(outcome), *figures])
    print(f"Emulator: misses over the whole run, and responses after {LEARNING_JOBS} jobs")
    print(columns(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
