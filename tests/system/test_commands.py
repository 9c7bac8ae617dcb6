# SPDX-License-Identifier: GPL-2.0-only
"""Profiling commands that are easy to measure wrongly. All share one saved guest."""

import pytest

from dna_profiler import sweep
from dna_tables.table import read_table
from helpers import dna, dna_refuses, invoke

ONE_RUN = ("--ways", 20, "--bandwidth", 20, "--workers", 1, "-o", "profile")
# A number that rises with each run in one guest.
COUNT = "n=0; [ ! -e /tmp/dna-runs ] || read n </tmp/dna-runs; echo $((n + 1)) >/tmp/dna-runs"


@pytest.fixture(autouse=True)
def home(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def two_repeats(monkeypatch):
    """A short command is otherwise repeated eight times after each of its trial runs."""
    monkeypatch.setattr(sweep, "REPEATS", range(2, 3))


def test_a_script_is_measured_with_its_files_its_input_its_orphan_and_its_sleep(home, two_repeats):
    """Profiled alone, each gzip retires 16.4 million instructions."""
    for name in ("data.txt", "in.txt"):
        (home / name).write_text("".join(f"{n * 7919 % 10007}\n" for n in range(10000)))
    (home / "job").write_text("""#!/bin/sh
        echo a harmless remark >&2
        gzip -9
        (sleep 0.2; gzip -9 -c data.* 2>/dev/null) &
    """)
    (home / "job").chmod(0o755)
    result = invoke("profile", "./job", "--stdin", "in.txt", *ONE_RUN)
    assert result.exit_code == 0 and "a harmless remark" in result.stderr, result.stderr
    dna("phases", "profile", "-o", "job.dna")
    table = read_table("job.dna")
    assert 2 * 16.4e6 < table.cells[20, 20].phases[-1].last < 2.5 * 16.4e6
    assert table.blocked.worst_ns == pytest.approx(200e6, rel=0.02)


def test_work_that_varies_is_refused():
    command = f"{COUNT}; while [ $((i += 1)) -lt $((n % 2 * 300)) ]; do :; done"
    assert "does not do the same work" in dna_refuses("profile", command, *ONE_RUN)


def test_a_hang_in_the_sweep_itself_ends_at_the_timeout(two_repeats):
    """The trial run, two repeats and the run that counts stalls all come before the sweep."""
    command = f"{COUNT}; while [ $n -ge 4 ]; do :; done"
    said = dna_refuses("profile", command, "--timeout", 0.1, *ONE_RUN)
    assert "at 20 x 20: a job had not ended" in said
