# SPDX-License-Identifier: GPL-2.0-only
"""Profiling loops and lists of inputs. These share their saved guest with test_commands.py."""

import pytest

from dna_phasegen import make_table, read_measurements
from dna_profiler import sweep
from dna_profiler.windows import MISSES, NS
from helpers import dna, dna_refuses

LINES = 256 * 1024 // 64
"""Those of the picture that frame-loop is given."""


@pytest.fixture(autouse=True)
def home(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sweep, "REPEATS", range(2, 3))
    return tmp_path


def test_a_loops_short_jobs_are_measured_warm_and_without_their_set_up():
    """Every fourth job of frame-loop works on the whole picture, and the others on 20 to 50%."""
    grid = "--ways=20", "--bandwidth=20", "--workers=1"
    dna("profile", "frame-loop 256 4", "--jobs=16", *grid, "-o", "profile")
    jobs = read_measurements("profile").runs(20, 20)
    assert len(jobs) == 16 and max(job[:, MISSES].sum() for job in jobs) < LINES / 4
    slowest = max(jobs, key=lambda job: job[:, NS].sum())
    assert slowest[:, NS].sum() < 10**6 and len(slowest) > 2

    table = make_table("profile", report=[].append)
    assert table.is_warm and table.notes["program"]["loop"]
    assert table.cells[20, 20].worst_ns == slowest[:, NS].sum()
    assert table.lengths[0] > 0.2 and table.lengths[11] < 0.6 and table.lengths[12] > 0.95


def test_inputs_may_differ_but_each_must_repeat(home):
    """The second input's work doubles with each run on it."""
    (home / "steady").write_text("n=50\n")
    (home / "growing").write_text("n=50; [ ! -e /tmp/dna-n ] || read n </tmp/dna-n\n")
    with (home / "growing").open("a") as file:
        file.write("echo $((2 * n)) >/tmp/dna-n\n")
    command = ". {input}; while [ $((n -= 1)) -gt 0 ]; do :; done"
    inputs = "--input=steady", "--input=growing"
    said = dna_refuses("profile", command, *inputs, "--name=count", "--workers=1", "-o", "profile")
    assert f"count on {home}/growing does not do the same work" in said and "--input" in said
