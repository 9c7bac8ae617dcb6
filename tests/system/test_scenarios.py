# SPDX-License-Identifier: GPL-2.0-only
"""vCAT's and BWLOCK's examples, from their files to their results.

Both are shortened, and are given the same guests so that they share one saved machine.
"""

import json
import re

from helpers import ROOT, dna, dna_refuses, rows_of, written_at

# This gives the guests the partitions that they have in vCAT's example, and makes one resize.
RESIZED = """
[scenarios.resized]
tasks = ["player"]
vcat = { bench = { partitions = 14, resize = { at_s = 0.01, partitions = 2 } }, pollute = 4 }
"""


def example(name, changes):
    text = (ROOT / f"scripts/examples/{name}.toml").read_text()
    for old, new in changes.items():
        text, count = re.subn(old, new, text)
        assert count, old
    return text


def test_partitions_protect_a_task_from_bombs_in_its_own_guest_and_another(build, tmp_path):
    changes = {"duration_s = 0.7": "duration_s = 0.15", "10240 48": "10240 8"}
    (tmp_path / "e.toml").write_text(example("vcat-isolation", changes))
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
    # A guest's choice of pages moves the time by a few per cent, and a wait for a sibling by more.
    assert protected["execution_ns"] < 1.12 * alone["execution_ns"]
    assert protected["misses"] < 2 * alone["misses"]

    # A folder from before the guards and the seed has none of their keys.
    about = json.loads((tmp_path / "out/scenarios.json").read_text())
    stored = json.loads((ROOT / "tests/data/scenarios-version-1/scenarios.json").read_text())
    for task in about["experiment"]["tasks"]:
        for key in task.keys() - stored["experiment"]["tasks"][0].keys():
            del task[key]
    del about["tables"], about["experiment"]["seed"]
    (tmp_path / "out/scenarios.json").write_text(json.dumps(about))
    runs = written_at(tmp_path / "out/runs")
    dna(*command)
    assert rows_of(tmp_path / "out/jobs.csv") == jobs and written_at(tmp_path / "out/runs") == runs


def test_a_coarse_lock_protects_a_video_decoder_at_the_hogs_cost(build, tmp_path):
    changes = {"duration_s = 0.6": "duration_s = 0.2", "10240 50": "10240 8", '"hogs"': '"pollute"'}
    changes |= {"core = 0": 'core = 0\nguest = "bench"', r"(?s)\[scenarios.player.*": RESIZED}
    (tmp_path / "e.toml").write_text(example("bwlock", changes))
    dna("run", tmp_path / "e.toml", "--workers", 1, "-o", tmp_path / "out")

    times, rates = (rows_of(tmp_path / f"out/report/{n}.csv") for n in ("scenarios", "throughput"))
    slowdown = {row["scenario"]: float(row["slowdown"]) for row in times}
    assert slowdown["polluted"] > 1.15 and slowdown["protected"] < 1.07
    hogs = [float(row["ratio"]) for row in rates if row["scenario"] == "protected"]
    assert len(hogs) == 2 and all(0.5 < ratio < 0.93 for ratio in hogs)
    # The job that resizes is waited for, and must succeed, but it is no task's.
    resized = [job for job in rows_of(tmp_path / "out/jobs.csv") if job["scenario"] == "resized"]
    assert [job["task"] for job in resized] == ["player"]


def test_xen_refuses_an_unknown_guard_before_any_run(build, tmp_path):
    changes = {r"\[scenarios.protected]": "[scenarios.protected]\nguards.memguard = {}"}
    (tmp_path / "e.toml").write_text(example("vcat-isolation", changes))
    said = dna_refuses("run", tmp_path / "e.toml", "--workers", 1, "-o", tmp_path / "out")
    assert "scenario protected: " in said and "no guard named memguard: there are bwlock" in said
    assert not list(tmp_path.glob("out/runs/*.npz"))
