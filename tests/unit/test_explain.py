# SPDX-License-Identifier: GPL-2.0-only
"""`dna explain`, and the report's results for each task."""

import json
import re
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest

from dna_experiments.outcome import PARTS, Outcome
from dna_experiments.results import read_results
from dna_report import expected
from dna_report.job_picture import draw_job
from dna_report.one_job import explain_job
from dna_report.timeline import draw_timeline
from dna_tables.table import MemoryUse, write_table
from helpers import ROOT, SHIPPED, dna, dna_refuses, make_table, rows_of

DATA, MS = ROOT / "tests/data", 10**6
XEN = DATA / "results-version-3-emulator"


@pytest.fixture(scope="module")
def overloaded(tmp_path_factory):
    """One core, on which every job takes 10 ms. EDF runs them in this order, and * is late:

    ms      0    10   20   30   40   50   60   70   80
    task 0  job0      job1*job2*                         due every 11 ms, until 33 ms
    task 1       job0*                                   due at 15 ms
    """
    folder = tmp_path_factory.mktemp("a user's $folder")
    write_table(make_table(lambda *_: [(10**7, 10**9)], "flat"), folder / "flat.dna")
    (folder / "e.toml").write_text("""
        tables = ["flat.dna"]
        policies = ["even", "dna"]
        cores = 1
        duration_s = 0.033
        refill = 0
        [[tasks]]
        table = "flat"
        period_ms = 11
        [[tasks]]
        table = "flat"
        period_ms = 100
        deadline_ms = 15
    """)
    dna("run", folder / "e.toml", "--workers=1", "-o", folder)
    return folder


def facts(*words):
    return json.loads(dna("explain", *words, "--json"))


def test_only_the_miss_that_began_a_backlog_is_listed(overloaded):
    even = facts(overloaded)["variants"]["even"]
    assert (even["jobs"], even["missed"], even["first_misses"]) == (4, 3, 2)
    listed = [(job["task"], job["job"], job["late_behind"]) for job in even["listed"]]
    assert listed == [(1, 0, 0), (0, 1, 1)]
    parts = [even["parts_of_missed"][f"{part}_ns"] for part in ("queued", "preempted")]
    assert parts == pytest.approx([8 * MS, 19 * MS], rel=0.03)
    assert even["parts_of_first_misses"]["queued_ns"] == 0

    assert len(facts(overloaded, "--limit", 1)["variants"]["even"]["listed"]) == 1
    [(name, chosen)] = facts(overloaded, "--policy", "DNA", "--task", 0)["variants"].items()
    assert (name, chosen["jobs"], chosen["missed"]) == ("dna", 3, 2)


def test_the_command_that_the_list_shows_explains_and_draws_a_job(
    overloaded, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    listing = dna("explain", overloaded)
    text = dna(*shlex.split(listing.split("To look at one: dna ")[1]))
    assert listing.startswith("Target: simulator") and text.startswith("Target: simulator")
    assert "Job 0 of task 1 (flat) on core 0, under even, missed its deadline by 5.0" in text
    assert "It was preempted by task 0 (flat) for about 10.0" in " ".join(text.split())
    assert "a job that preempted it" in text and "--task 0 --job 0" in text.splitlines()[-1]
    assert b"Software\0dna explain" in (tmp_path / "job.png").read_bytes()

    queued = dna("explain", overloaded, "--task", 0, "--job", 2)
    assert "a backlog that job 1 began" in queued and "--job 1 -o" in queued


def test_the_printed_parts_add_up_to_the_response():
    results = read_results(XEN)
    for job in rows_of(XEN / "jobs.csv"):
        text = dna("explain", XEN, *(f"--{key}={job[key]}" for key in ("policy", "task", "job")))
        rows = re.findall(r"^\w.* (\d+)\.(\d{3}) +[\d.]+%$", text, re.MULTILINE)
        *parts, response = (int("".join(row)) for row in rows)
        assert len(parts) == len(PARTS) and sum(parts) == response
        assert response == round((int(job["finish_ns"]) - int(job["release_ns"])) / 1e3)
        assert text.startswith(f"Target: {results.target}")


def test_xens_account_agrees_with_its_log_of_decisions():
    results = read_results(XEN)
    outcome = results.outcome(run := results.planned[0])
    for task, number in zip(outcome.jobs["task"], outcome.jobs["job"], strict=True):
        job = explain_job(results, run, str(task), int(number)).facts
        others = sum(each["ns"] for each in job["others_on_core"] if not each["due_later"])
        assert others == pytest.approx(job["preempted_ns"], rel=0.05, abs=MS)
        logged = expected.stretches_of(outcome, job | {"task": task})
        ways = np.average(logged.ways, weights=logged.length_ns)
        assert job["mean_ways"] == pytest.approx(ways, abs=0.3)
        assert job["table"]["shares_from"] == "decisions"


def test_without_decisions_the_table_is_read_at_the_mean_share(tmp_path):
    results = read_results(folder := shutil.copytree(XEN, tmp_path / "out"))
    run, words = results.planned[0], ("explain", folder, "--task", 0, "--job", 0)
    assert "follow each decision" in " ".join(dna(*words).split())
    replace(results.outcome(run), decisions={}).write(run.path(folder))
    assert "those at its mean share" in " ".join(dna(*words, "-o", tmp_path / "j.svg").split())


def two_phases():
    """Its first half runs in proportion to its ways, and only that half misses."""
    table = make_table(lambda ways, _: [(10**6, ways * 10**8), (2 * 10**6, 10**9)], grid=(4, 4))
    cells = {
        (ways, bandwidth): replace(cell, memory=(MemoryUse(1200 // ways, 0, 0), MemoryUse(0, 0, 0)))
        for (ways, bandwidth), cell in table.cells.items()
    }
    return replace(table, cells=cells)


def test_a_share_between_configurations_is_interpolated():
    table = two_phases()
    assert expected.at_share(table, 1.25, 3.5) == pytest.approx((9.75 * MS, 1050, 2e6))
    for unlimited in (0, 4, 20):
        assert expected.at_share(table, unlimited, unlimited) == pytest.approx((3.5 * MS, 300, 2e6))


def test_each_instruction_is_charged_at_the_share_that_it_ran_with():
    # The job gets one way early, for a quarter of its instructions. After a preemption it has four.
    keys = ("time_ns", "core", "task", "job", "instructions", "ways", "bandwidth")
    rows = [(9, 0, 0, 0, 0, 1, 4), (15, 0, 1, 0, 0, 2, 4), (30, 0, 0, 0, 500_000, 4, 4)]
    decisions = dict(zip(keys, (np.array(rows) * [MS, *[1] * 6]).T, strict=True))
    job = {"core": 0, "task": 0, "job": 0, "instructions": 2 * 10**6}
    job |= {"release_ns": 10 * MS, "finish_ns": 33 * MS}
    stretches = expected.stretches_of(Outcome([], {}, decisions), job)
    assert stretches.length_ns.tolist() == [5 * MS, 3 * MS]
    cost = expected.over_stretches(two_phases(), stretches)
    assert cost == pytest.approx(((5 + 1.25 + 1) * MS, 600 + 150, 2e6))


@pytest.mark.parametrize(
    "name",
    [
        *("results-version-2", "results-version-2-emulator"),
        *("scenarios-version-1", "scenarios-version-1-guards", "scenarios-version-2"),
    ],
)
def test_earlier_results_say_what_was_not_recorded(name, tmp_path):
    jobs = rows_of(DATA / name / "jobs.csv")
    variants = facts(DATA / name)["variants"].values()
    file = read_results(DATA / name).file
    unwatched = {task.name for task in file.tasks if not task.watch}
    counted = [job for job in jobs if job["task"] not in unwatched]
    assert sum(each["jobs"] for each in variants) == len(counted)
    late = [job for job in counted if int(job["finish_ns"]) > int(job["deadline_ns"])]
    assert sum(each["missed"] for each in variants) == len(late)

    # Move the jobs' ends, so that the simulator cannot recover the parts by repeating the run.
    results = read_results(folder := shutil.copytree(DATA / name, tmp_path / "out"))
    for run in results.finished if jobs[0]["target"] == "sim" else []:
        outcome = results.outcome(run)
        outcome.jobs["finish_ns"] += 1
        outcome.write(run.path(folder))
    job = jobs[-1]
    words = [f"--policy={job.get('scenario', job['policy'])}", "--task", job["task"]]
    text = dna("explain", folder, *words, "--job", job["job"], "-o", tmp_path / "job.svg")
    assert "did not record the parts" in text and f"{int(job['execution_ns']) / MS:.3f}" in text


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--job 0", "both --task and --job"),
        ("-o job.png", "both --task and --job"),
        ("--task 7", "no job of a task 7"),
        ("--task flat --job 0", "its tasks are 0 (flat), 1"),
        ("--task 0 --job 3", "its jobs are 0 to 2"),
        ("--task 0 --job -1", "its jobs are 0 to 2"),
        ("--policy pace", "policies are even, dna"),
        ("--taskset 1", "the sets 0 to 0"),
        ("--task 0 --job 0 -o job.txt", "must end in"),
        ("--task 0 --job 0 -o mine.png", "is not a picture from dna explain"),
    ],
)
def test_a_bad_choice_is_refused(overloaded, tmp_path, monkeypatch, words, reason):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.png").write_text("mine")
    assert reason in dna_refuses("explain", overloaded, *words.split())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_name_of_a_cpu_stays_text(tmp_path):
    manifest = shutil.copytree(XEN, tmp_path / "out") / "results.json"
    manifest.write_text(manifest.read_text().replace("Emulated Xeon", r"$^$\u001b[2J"))
    words = ("--task", 0, "--job", 0, "-o", tmp_path / "job.svg")
    with pytest.warns(UserWarning, match="missing from font"):
        assert "($^$?[2J" in dna("explain", manifest.parent, *words)


def test_the_picture_of_a_job_has_its_parts_and_its_table(overloaded):
    results = read_results(overloaded)
    explained = explain_job(results, results.planned[0], "0", 2)
    widths = [bar.get_width() for bar in draw_job(results, explained).axes[0].patches]
    assert sum(widths[:-2]) == pytest.approx(18, rel=0.02)
    assert widths[-2:] == pytest.approx([10, 10])


def test_timelines_show_each_tasks_releases_deadlines_and_misses(overloaded, tmp_path):
    results = read_results(overloaded)
    outcomes = {run: results.outcome(run) for run in results.planned[:1]}
    axes = draw_timeline(results, outcomes, (0, 100 * MS)).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == [
        "task 0 (flat), core 0",
        "task 1 (flat), core 0",
    ]
    marks = {(each.get_label(), round(each.get_ydata()[0])): each for each in axes.lines}
    assert {key: each.get_xdata().tolist() for key, each in marks.items()} == {
        ("release", 0): [0, 11, 22],
        ("deadline", 0): [11, 22, 33],
        ("missed deadline", 0): [22, 33],
        ("release", 1): [0],
        ("deadline", 1): [15],
        ("missed deadline", 1): [15],
    }

    dna("timeline", overloaded, "--policy", "even", "-o", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    [tid] = (e["tid"] for e in events if e.get("args") == {"name": "task 0 (flat) on core 0"})
    own = sorted((e for e in events if e.get("tid") == tid and "ts" in e), key=lambda e: e["ts"])
    assert [(e["name"], e["ts"]) for e in own if e["ph"] == "i"] == [
        *(("release", 0), ("deadline", 11_000), ("release", 11_000)),
        *(("missed", 22_000), ("release", 22_000), ("missed", 33_000)),
    ]
    spans = [(e["ph"], e["name"]) for e in own if e["ph"] != "i"]
    assert spans == [(ph, n) for n in ("job 0", "job 1, late", "job 2, late") for ph in "BE"]


def test_the_report_has_a_row_for_each_written_task(overloaded):
    rows = [r for r in rows_of(overloaded / "report/task-summary.csv") if r["policy"] == "even"]
    keys = ("task", "jobs", "missed", "worst_latency_ms", "queued_ms", "preempted_ms", "ways")
    found = [[float(row[key]) for key in keys] for row in rows]
    assert found[0] == pytest.approx([0, 3, 2, 19, 8 / 3, 3, 20], rel=0.03)
    assert found[1] == pytest.approx([1, 1, 1, 20, 0, 10, 20], rel=0.03)
    assert "<h2>Each task</h2>" in (overloaded / "report.html").read_text()


def test_drawn_sets_are_summarised_by_program_and_listed_by_task(tmp_path):
    (tmp_path / "e.toml").write_text(f"""
        tables = ["{SHIPPED}/controller.dna", "{SHIPPED}/xz.dna"]
        policies = ["dna"]
        utilizations = [1, 3.8]
        tasksets = 2
        duration_s = 1
    """)
    dna("run", tmp_path / "e.toml", "--workers=1", "-o", tmp_path)
    jobs = rows_of(tmp_path / "jobs.csv")
    for name, keys in (
        ("task-summary", ["program"]),
        ("tasks", ["utilization", "taskset", "task", "program", "core"]),
    ):
        rows = rows_of(tmp_path / f"report/{name}.csv")
        assert sum(int(row["jobs"]) for row in rows) == len(jobs)
        for row in rows:
            own = [job for job in jobs if all(job[key] == row[key] for key in keys)]
            latency = np.mean([int(j["finish_ns"]) - int(j["release_ns"]) for j in own]) / MS
            assert int(row["missed"]) == sum(
                int(j["finish_ns"]) > int(j["deadline_ns"]) for j in own
            )
            assert float(row["mean_latency_ms"]) == pytest.approx(latency, abs=0.006)
            assert sum(float(row[f"{p[:-3]}_ms"]) for p in PARTS) == pytest.approx(
                latency, abs=0.04
            )


def test_a_scenarios_task_that_finished_no_job_has_an_empty_row(tmp_path):
    dna("report", DATA / "scenarios-version-1-guards", "-o", tmp_path)
    rows = rows_of(tmp_path / "report/task-summary.csv")
    assert {(row["jobs"] == "0", row["execution_ms"] == "") for row in rows} == {
        (True, True),
        (False, False),
    }
    assert {row["queued_ms"] for row in rows} == {""}
