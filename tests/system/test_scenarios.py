# SPDX-License-Identifier: GPL-2.0-only
"""vCAT's first example, from its file to its results."""

from helpers import ROOT, dna, rows_of


def test_partitions_protect_a_task_from_bombs_in_its_own_guest_and_another(build, tmp_path):
    text = (ROOT / "scripts/examples/vcat-isolation.toml").read_text()
    (tmp_path / "e.toml").write_text(text.replace("duration_s = 0.7", "duration_s = 0.2"))
    command = ("run", tmp_path / "e.toml", "--workers", 1, "-o", tmp_path / "out")
    assert "Target: emulator" in dna(*command)

    jobs = rows_of(tmp_path / "out/jobs.csv")
    victim = {job["scenario"]: job for job in jobs if job["task"] == "victim"}
    alone, polluted, protected = (
        {key: int(victim[scenario][key]) for key in ("execution_ns", "misses")}
        for scenario in ("alone", "polluted", "protected")
    )
    assert polluted["execution_ns"] > 1.15 * alone["execution_ns"]
    assert polluted["misses"] > 5 * alone["misses"]
    # A guest's choice of pages and its kernel's locks move the time by a few per cent.
    assert protected["execution_ns"] < 1.12 * alone["execution_ns"]
    assert protected["misses"] < 2 * alone["misses"]

    dna(*command)
    assert rows_of(tmp_path / "out/jobs.csv") == jobs
