# SPDX-License-Identifier: GPL-2.0-only
"""The report's numbers, against the jobs; and single runs."""

import itertools
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from dna_experiments.outcome import JOB_COLUMNS, Outcome
from dna_experiments.results import read_results
from dna_experiments.spec import Run, Task
from dna_report.lanes import BAR_HEIGHT
from dna_report.perfetto import trace
from dna_report.slices import slices
from dna_report.statistics import wilson
from dna_report.timeline import draw_timeline
from helpers import ROOT, SHIPPED, dna, dna_refuses, rows_of


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "e.toml").write_text(f"""
        tables = ["{SHIPPED}/controller.dna", "{SHIPPED}/stream-filter.dna"]
        policies = ["vc2m", "dna"]
        utilizations = [1.2, 2.6]
        tasksets = 6
        duration_s = 25
    """)
    dna("run", folder / "e.toml", "--timeline", "-o", folder)
    return folder


def test_the_numbers_are_those_of_the_jobs(out):
    jobs = rows_of(out / "jobs.csv")

    def of(policy, utilization):
        own = [
            j for j in jobs if j["policy"] == policy and utilization in ("all", j["utilization"])
        ]
        keys = ("finish_ns", "release_ns", "deadline_ns")
        finish, release, deadline = (np.array([int(job[key]) for job in own]) for key in keys)
        latency = (finish - release) / 1e6
        tail = np.percentile(latency, 99.99, method="inverted_cdf")
        failed = {
            (j["utilization"], j["taskset"]) for j in itertools.compress(own, finish > deadline)
        }
        return {
            "mean": latency.mean(),
            "p9999": tail,
            "worst": latency.max(),
            "miss_ratio": np.mean(finish > deadline),
            "schedulable": 1 - len(failed) / (12 if utilization == "all" else 6),
        }

    assert of("dna", "all")["p9999"] < of("dna", "all")["worst"]
    checked = 0
    for name in ("deadlines", "latency", "reduction"):
        for row in rows_of(out / f"report/{name}.csv"):
            own, base = of(row["policy"], row["utilization"]), of("vc2m", row["utilization"])
            for column in (column for column in row if f"{column}_low" in row):
                key = column.removesuffix("_ms")
                expected = base[key] / own[key] if name == "reduction" else own[key]
                assert float(row[column]) == pytest.approx(expected, rel=1e-5), (name, row)
                checked += 1
    assert checked == 39

    at_deadline = [
        float(row["share_of_jobs"])
        for row in rows_of(out / "report/cdf.csv")
        if (row["utilization"], row["policy"]) == ("2.6", "dna")
        and float(row["latency_over_deadline"]) <= 1
    ]
    assert at_deadline[-1] == pytest.approx(1 - of("dna", "2.6")["miss_ratio"], abs=1e-5)


def test_an_interval_has_about_the_width_that_the_sets_spread_implies(out):
    results = read_results(out)
    jobs = [results.outcome(Run("dna", 1.2, number)).jobs for number in range(6)]
    means = [np.mean(each["finish_ns"] - each["release_ns"]) / 1e6 for each in jobs]
    rows = rows_of(out / "report/latency.csv")
    (row,) = (row for row in rows if (row["utilization"], row["policy"]) == ("1.2", "dna"))
    width = float(row["mean_ms_high"]) - float(row["mean_ms_low"])
    assert width == pytest.approx(2 * 2.571 * np.std(means, ddof=1) / 6**0.5, rel=0.25)


def test_wilsons_interval():
    assert wilson(0, 15) == pytest.approx((0, 0, 0.2039), abs=1e-4)
    assert wilson(8, 10) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)


def test_the_page_stands_alone_names_its_target_and_keeps_text_as_text(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/results-version-2-emulator", tmp_path / "out")
    manifest = folder / "results.json"
    manifest.write_text(manifest.read_text().replace("Emulated Xeon", "Emulated <b>$^$</b>"))
    dna("report", folder)
    page = (folder / "report.html").read_text()
    assert "<b>" not in page and "Target: emulator (Emulated &lt;b&gt;" in page
    links = re.findall(r'(?:src|href)="(.{5})', page)
    assert len(links) > 4 and set(links) == {"data:"}
    assert {path.read_bytes()[:4] for path in folder.glob("report/*.pdf")} == {b"%PDF"}
    assert rows_of(folder / "report/decision-cost.csv")[1]["cost_mean_us"] == "9.293"


def test_a_damaged_run_is_named(out, tmp_path):
    folder = shutil.copytree(out, tmp_path / "out")
    run = folder / "runs/u1.2-s3-dna.npz"
    run.write_bytes(run.read_bytes()[:900])
    assert f"{run} is damaged" in dna_refuses("report", folder)


def test_a_manifest_that_lists_no_tables_is_called_damaged(out, tmp_path):
    folder = shutil.copytree(out, tmp_path / "out")
    manifest = folder / "results.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"tables": None}))
    assert "damaged: check its tables" in dna_refuses("timeline", folder, "-o", tmp_path / "t.png")


def test_jobs_alone_give_the_same_timeline_as_the_decisions(out):
    logged, window = read_results(out).outcome(Run("dna", 1.2, 0)), (10**8, 3 * 10**9)
    for core in range(4):
        found = slices(logged, core, window)
        assert len(found) > 10 and found == slices(replace(logged, decisions={}), core, window)


def test_any_run_exports_for_perfetto_with_slices_that_add_up(out, tmp_path):
    choice = ("--utilization", 2.6, "--taskset", 4, "--policy", "DNA", "--to", 100_000)
    dna("timeline", out, *choice, "-o", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    jobs = read_results(out).outcome(Run("dna", 2.6, 4)).jobs

    for core, tid in enumerate(sorted({e["tid"] for e in events if e["ph"] == "X"})):
        own = [e for e in events if e["ph"] == "X" and e["tid"] == tid]
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(own))
        busy_us = (jobs["execution_ns"] + jobs["housekeeping_ns"])[jobs["core"] == core].sum() / 1e3
        assert sum(e["dur"] for e in own) == pytest.approx(busy_us, rel=1e-4)
    assert core == 3
    assert sum(e["name"] == "missed" for e in events) == sum(
        jobs["finish_ns"] > jobs["deadline_ns"]
    )
    assert len({e["args"].get("ways") for e in events if e["ph"] == "C"}) > 5


def test_a_timeline_is_drawn_or_refused_with_the_choices(out, tmp_path):
    dna("timeline", out, "--taskset", 5, "--from", 9000, "-o", tmp_path / "t.png")
    dna("timeline", ROOT / "tests/data/results-version-2-emulator", "-o", tmp_path / "xen.png")
    assert all(path.stat().st_size > 10_000 for path in tmp_path.iterdir())
    for options, reason in [
        (("--utilization", 2), "the utilisations 1.2, 2.6"),
        (("--from", 1e6), "had ended by"),
        (("--from", 5, "--to", 4), "--to must be after"),
    ]:
        assert reason in dna_refuses("timeline", out, *options, "-o", tmp_path / "t.png")
    assert "is not a trace from dna timeline" in dna_refuses(
        "timeline", out, "-o", out / "results.json"
    )


def test_blocked_time_is_not_shown_as_running():
    # Task 0 runs for 4 ms of its 20, and task 1 preempts it for 4 ms and is never blocked.
    tasks = [Task("sleeper", 0.1, 40_000, 0), Task("busy", 0.1, 40_000, 0)]
    rows = np.array([(0, 0, 0, 0, 40, 20, 0, 4), (1, 0, 0, 5, 15, 9, 5, 4)])
    jobs = dict(zip(JOB_COLUMNS, (rows * [1, 1, 1, *[10**6] * 5]).T, strict=False))
    results = read_results(ROOT / "tests/data/results-version-2-emulator")
    outcomes, window = {results.planned[0]: Outcome(tasks, jobs, {})}, (0, 10**8)

    figure = draw_timeline(results, outcomes, window)
    boxes = [path.get_extents() for path in figure.axes[0].collections[0].get_paths()]
    assert [box.width * box.height / BAR_HEIGHT for box in boxes] == pytest.approx([1.25, 4, 2.75])
    assert any("blocked" in text.get_text() for text in figure.legends[0].texts)

    events = trace(results, outcomes, (0, 7 * 10**6))["traceEvents"]
    assert [(e["name"], e["args"].get("running_percent")) for e in events if e["ph"] == "X"] == [
        ("sleeper (task 0), partly blocked", 25),
        ("busy (task 1)", None),
    ]
