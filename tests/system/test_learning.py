# SPDX-License-Identifier: GPL-2.0-only
"""Tasks with no table, whose tables are learnt from Xen's samples while they run."""

from collections import Counter
from itertools import groupby

import pytest

from dna_cli import learn
from dna_tables.table import read_table
from dna_targets.connection import HostLostError
from helpers import ROOT, dna, dna_refuses, rows_of
from system.rig import late


class Dom0:
    """The emulator, as `dna learn`'s own machine. `stop` may raise before any command."""

    def __init__(self, xen, stop):
        self.xen, self.stop = xen, stop

    def run(self, argv, stdin=b""):
        self.stop(argv, self.xen.query("tables") if argv[0] == "sleep" else [])
        return self.xen.host.run(argv, stdin)

    def close(self):
        pass


def test_a_learner_dies_and_another_finishes_its_table_and_follows_a_drift(
    xen, monkeypatch, tmp_path
):
    xen.bind(1, 1, "drifting", "40ms")
    xen.set_policy("pace")
    xen.do("dna-release")
    seen = []

    def lose_the_connection(argv, tables):
        seen.extend(tables)
        if seen:
            raise HostLostError("the connection closed")

    monkeypatch.setattr(learn, "Local", lambda: Dom0(xen, lose_the_connection))
    assert "connection closed" in dna_refuses("learn", "-o", tmp_path)
    [before] = xen.query("list")
    xen.run("sleep", 0.1)
    [after] = xen.query("list")
    assert after["state"] == "learning" and after["completed"] >= before["completed"] + 2

    def interrupt_after_the_drift(argv, tables):
        seen.extend(tables)
        if tables and (tables[0]["drifts"] or len(seen) > 30):
            raise KeyboardInterrupt

    monkeypatch.setattr(learn, "Local", lambda: Dom0(xen, interrupt_after_the_drift))
    dna("learn", "-o", tmp_path)
    states = [state for state, _ in groupby(table["state"] for table in seen)]
    assert states == ["learning", "learnt", "drifted"]

    jobs, table = xen.query("jobs"), read_table(tmp_path / f"{after['table']}.dna")
    assert table.cells[table.grid].mean_ns == pytest.approx(jobs[-1]["execution_ns"], rel=0.1)
    assert jobs[-1]["instructions"] > 2 * jobs[1]["instructions"] and not late(jobs)
    assert not xen.query("info")["sample_us"]


def test_the_control_room_misses_deadlines_without_us_and_none_with_us(build, tmp_path):
    dna("run", ROOT / "scripts/examples/control-room.toml", "--workers=1", "-o", tmp_path / "out")
    jobs = rows_of(tmp_path / "out/jobs.csv")
    missed = Counter(j["policy"] for j in jobs if int(j["finish_ns"]) > int(j["deadline_ns"]))
    assert missed["none"] > 30 and missed["pace"] == 0

    [control] = tmp_path.glob("out/learnt/*/control.dna")
    (tmp_path / "again.toml").write_text(f"""
        tables = ["{control}"]
        policies = ["pace"]
        duration_s = 0.1
        tasks = [{{ table = "control", period_ms = 10 }}]
    """)
    dna("run", tmp_path / "again.toml", "-o", tmp_path / "simulated")
    real = [job for job in jobs if (job["policy"], job["program"]) == ("pace", "control")]
    made = rows_of(tmp_path / "simulated/jobs.csv")
    assert int(made[-1]["execution_ns"]) == pytest.approx(int(real[-1]["execution_ns"]), rel=0.3)
