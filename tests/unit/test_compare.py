# SPDX-License-Identifier: GPL-2.0-only
"""Paired differences, sweeps in the report, and dna compare."""

import json
import re
import shutil
from collections import defaultdict
from dataclasses import replace

import pytest

from dna_experiments.plan import read_plan
from dna_experiments.results import read_results
from dna_experiments.runner import run_plan
from dna_experiments.spec import Run
from dna_report.analysis import Analysis
from dna_report.panels import measure_panel
from dna_report.paper import alone
from dna_report.series import Choice, Series, choose, read_folders
from dna_targets.target import SIM, Targets
from helpers import ROOT, SHIPPED, dna, dna_refuses, rows_of

DATA = ROOT / "tests/data"


def simulate(folder, settings, duration_s=1):
    path = folder.with_suffix(".toml")
    path.write_text(f"""
        tables = ["{SHIPPED}/controller.dna", "{SHIPPED}/stream-filter.dna"]
        duration_s = {duration_s}
        {settings}
    """)
    run_plan(read_plan(path), path.parent, folder, Targets((SIM,), 1, None, 0))
    return folder


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    settings = 'policies = ["vc2m", "dna"]\nutilizations = [2.2, 2.6]\ntasksets = 6'
    return simulate(tmp_path_factory.mktemp("compare") / "before", settings)


@pytest.fixture(scope="module")
def after(before):
    settings = """policies = ["dna", "pace"]
        utilizations = [2.6]
        tasksets = 7
        refill = [1, 20]
        parameters.pace.urgency = [1, 3]"""
    return simulate(before.with_name("after"), settings)


def totals(folder, policy, sets):
    """The miss ratio and the share of sets met at 2.6, from jobs.csv."""
    late = defaultdict(list)
    for job in rows_of(folder / "jobs.csv"):
        if (job["policy"], job["utilization"]) == (policy, "2.6") and int(job["taskset"]) < sets:
            late[job["taskset"]].append(int(job["finish_ns"]) > int(job["deadline_ns"]))
    ratio = sum(map(sum, late.values())) / sum(map(len, late.values()))
    return ratio, sum(not any(each) for each in late.values()) / sets


def assert_differences(row, own, baseline):
    assert own[0] != baseline[0]
    found = [float(row[f"{key}_difference"]) for key in ("miss_ratio", "schedulable")]
    assert found == pytest.approx([own[0] - baseline[0], own[1] - baseline[1]], abs=1e-5)


def test_folders_are_compared_on_the_sets_that_they_share(before, after, tmp_path):
    said = dna("compare", before, after, "--policy", "dna", "-o", tmp_path)
    assert "Left out 6 of the 12 task sets in before (6 at 2.2)" in said
    assert "Left out 1 of the 7 task sets in after (1 at 2.6)" in said
    assert "The folders differ in refill" in said
    same, slow = rows_of(tmp_path / "comparison/paired.csv")
    assert (slow["policy"], slow["baseline"]) == ("after:dna refill=20", "before:dna")
    assert_differences(slow, totals(after, "dna refill=20", 6), totals(before, "dna", 6))
    assert (same["better"], same["worse"], same["miss_ratio_difference_low"]) == ("0", "0", "")
    assert float(same["schedulable_difference_low"]) < 0
    assert "for before and after" in (tmp_path / "comparison.html").read_text()


def test_the_report_takes_a_baseline_and_shows_what_was_swept(after, tmp_path):
    dna("report", after, "--baseline", "pace urgency=3", "-o", tmp_path)
    rows = {row["policy"]: row for row in rows_of(tmp_path / "report/paired.csv")}
    row, baseline = rows["dna refill=20"], "pace urgency=3 refill=20"
    assert len(rows) == 4 and row["baseline"] == baseline
    assert_differences(row, totals(after, "dna refill=20", 7), totals(after, baseline, 7))
    swept = {path.name for path in tmp_path.glob("report/sweep*")}
    assert swept == {"sweep.csv", "sweep.tex", "sweep-refill.pdf", "sweep-urgency.pdf"}
    assert "matches none of these: dna refill=1," in dna_refuses("report", after, "--baseline", "x")


def test_a_report_removes_the_figures_of_a_sweep_that_has_gone(before, after, tmp_path):
    dna("report", after, "-o", tmp_path)
    (tmp_path / "report/sweep-refill.pdf").write_text("mine")
    assert (tmp_path / "report/sweep.csv").exists()
    dna("report", before, "-o", tmp_path)
    assert [path.name for path in tmp_path.glob("report/sweep*")] == ["sweep-refill.pdf"]


def test_a_label_for_some_of_a_variants_words_keeps_the_others():
    labels = {"pace urgency=3": "Ours", "pace": "Pace"}
    names = [Series("", f"pace urgency={n} cores=2", "pace", {}, {}, labels).name for n in (3, 1)]
    assert names == ["Ours cores=2", "Pace urgency=1 cores=2"]


def test_a_plot_against_a_swept_key_has_a_curve_for_each_other_setting(after):
    panel = measure_panel(Analysis.of(read_folders([after]), Choice()), "miss-ratio", "refill")
    assert list(panel.legend) == ["dna", "pace urgency=1", "pace urgency=3"]
    curve = alone(panel, "simulator", 3.5).axes[0].lines[0]
    expected = [100 * totals(after, f"dna refill={each}", 7)[0] for each in (1, 20)]
    assert list(curve.get_ydata()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("baseline", "own", "expected"),
    [
        (None, "after:dna refill=20", "before:dna"),
        (None, "after:pace urgency=1 refill=1", "before:vc2m"),
        ("after", "before:dna", "after:dna refill=1"),
        ("dna", "after:pace urgency=3 refill=20", "after:dna refill=20"),
        ("dna", "before:vc2m", "before:dna"),
        ("before:vc2m", "after:dna refill=1", "before:vc2m"),
    ],
)
def test_each_variant_meets_the_baseline_most_like_it(before, after, baseline, own, expected):
    _, pairs = choose(read_folders([before, after]), Choice(baseline=baseline))
    assert {a.key: b.key for a, b in pairs.items()}[own] == expected


def test_a_set_with_the_same_number_and_other_tasks_is_left_out(before, tmp_path):
    results = read_results(shutil.copytree(before, tmp_path / "edited"))
    for run in (Run(policy, 2.6, 1) for policy in ("vc2m", "dna")):
        outcome = results.outcome(run)
        tasks = [outcome.tasks[0]._replace(period_us=12345), *outcome.tasks[1:]]
        replace(outcome, tasks=tasks).write(results.path(run))
    said = dna("compare", before, results.folder)
    assert "1 of the 12 task sets in edited (1 at 2.6), since another folder has other" in said


def test_runs_of_different_lengths_are_refused(before, tmp_path):
    longer = simulate(tmp_path / "longer", 'policies = ["dna"]\nutilizations = [2.6]', 3)
    assert "duration_s is 1 in before, 3 in longer" in dna_refuses("compare", before, longer)


def test_a_parameter_that_an_old_folder_did_not_record_and_another_build_are_named(
    before, tmp_path
):
    old = shutil.copytree(before, tmp_path / "old")
    about = json.loads((old / "results.json").read_text())
    about["experiment"]["parameters"], about["build"] = {}, "simulator 0"
    (old / "results.json").write_text(json.dumps(about))
    said = dna("compare", old, before)
    assert "hold_ms: not recorded in old, 0 in before" in said and "their build" in said


def test_a_timeline_shows_variants_with_different_numbers_of_cores(tmp_path):
    folder = simulate(tmp_path / "out", 'policies = ["dna"]\nutilizations = [1.5]\ncores = [2, 3]')
    dna("timeline", folder, "--to", 100, "-o", tmp_path / "t.svg")
    assert {"dna cores=2", "dna cores=3"} <= set(
        re.findall("<!-- (.*) -->", (tmp_path / "t.svg").read_text())
    )


def test_folders_that_cannot_be_paired_are_refused(before, tmp_path):
    other = simulate(tmp_path / "other", 'policies = ["dna"]\nutilizations = [2.6]\nseed = 2')
    said = dna_refuses("compare", before, other, "-o", tmp_path / "out")
    assert "no task set in common" in said and "seed: 1 in before, 2 in other" in said
    assert not (tmp_path / "out").exists()
    assert "given twice" in dna_refuses("compare", before, before)
    assert "holds scenarios" in dna_refuses("compare", before, DATA / "scenarios-version-2")


def test_each_folders_target_is_named_and_its_name_is_no_formula(tmp_path):
    xen = shutil.copytree(DATA / "results-version-2-emulator", tmp_path / "=xen")
    sim = shutil.copytree(xen, tmp_path / "sim")
    manifest = sim / "results.json"
    manifest.write_text(manifest.read_text().replace('"target": "emulator"', '"target": "sim"'))
    first, second = dna("compare", sim, xen).splitlines()[0].split("; ")
    assert first.startswith("Target: simulator (") and first.endswith(" for sim")
    assert second.startswith("emulator (") and " for ./=xen." in second
