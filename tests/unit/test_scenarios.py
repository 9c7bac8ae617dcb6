# SPDX-License-Identifier: GPL-2.0-only
"""Files of scenarios, and the report on their results."""

import json
import shutil
from dataclasses import replace

import pytest

from dna_experiments.plan import read_plan
from dna_experiments.results import read_results
from dna_experiments.scenario_file import read_scenarios
from helpers import ROOT, dna, dna_refuses, rows_of

EXAMPLES = ROOT / "scripts/examples"
ISOLATION = (EXAMPLES / "vcat-isolation.toml").read_text()
RUNS = {"vcat-isolation": 3, "vcat-static": 10, "vcat-dynamic": 12}
RUNS |= {"bwlock": 7, "reclaim": 2, "maracas": 8, "mcfs": 4, "guards": 11}


@pytest.mark.parametrize(("name", "runs"), RUNS.items())
def test_the_examples_are_valid_however_they_were_saved(name, runs, tmp_path):
    path = EXAMPLES / f"{name}.toml"
    (tmp_path / "e.toml").write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert read_scenarios(tmp_path / "e.toml") == read_scenarios(path)
    assert len(read_plan(path).runs) == runs


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("duration_s", "duraton_s", "did you mean duration_s?"),
        ('tasks = ["victim"]', 'tasks = ["victm"]', "no task 'victm' (did you mean victim?)"),
        ("pollute = 4", "polute = 4", "no guest 'polute'"),
        ("pollute = 4", "pollute = 1", "greater than or equal to 2"),
        ("watch = true", "", "none of its tasks has watch = true"),
        ("watch = true", "watch = true\ntime_ms = 5", "either period_ms or time_ms"),
        ("watch = true", "watch = true\nstop_s = 99", "within duration_s"),
        ('"bomb3"', '"bomb2"', "name is given twice: bomb2"),
        ("[scenarios.", "[scenario.", "did you mean scenarios?"),
        ("pollute = 4", 'pollute = "partitions=4"', "pollute: it takes a { table }"),
        ("watch = true", "watch = true\nshare = 2", "share does nothing with period_ms"),
        ("core = 3", "core = 15", "task 3: core: input should be less"),
        ("core = 3", "core = 3\nseed = 2", "seed must come before"),
        ("duration_s", 'policy = "dna"\nduration_s', "policy (it belongs elsewhere)"),
        ('"bomb3"', '"=1+1"', "cannot be a name"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(old, new, message, tmp_path):
    (tmp_path / "e.toml").write_text(ISOLATION.replace(old, new))
    assert message in dna_refuses("run", tmp_path / "e.toml", "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("bwlock", "guards.bwlock =", "# ", "victim's lock does nothing without guards.bwlock"),
        ("bwlock", "guards.bwlock", 'guards."--help"', "should match pattern"),
        ("bwlock", "vcpus.victim", "vcpus.victm", "no task 'victm' (did you mean victim?)"),
        ("bwlock", "vcpus.victim", "# ", "does nothing unless a task has a lock"),
        ("bwlock", "{ min_mbps = 50 }", "true", "guards.bwlock: it takes a { table }"),
        ("bwlock", '"coarse"', '"auto"', "an auto lock needs a table"),
        ("bwlock", "lock_percent", "lock_precent", "did you mean lock_percent?"),
        ("bwlock", "min_mbps", '"--help"', "should match pattern"),
        ("reclaim", "[[8, 12], ", "[", "[ways, bandwidth] for 3 cores"),
        ("reclaim", '"static"', '"even"', "policy static, and no other, needs shares"),
        ("reclaim", '"static"', '"static"\nparameters.hold_ms = 1', "static has no parameters"),
        ("guards", 'y = "pace"', 'y = "pace"\nparameters.hurry = 1', "does not take hurry=1"),
        ("maracas", "budget_ms = 1", "budget_ms = 21", "its budget is more than its period"),
        ("mcfs", "guards.mcfs =", "# ", "weight and qos do nothing without guards.mcfs"),
    ],
)
def test_a_mistake_about_guards_is_named_too(name, old, new, message, tmp_path):
    (tmp_path / "e.toml").write_text((EXAMPLES / f"{name}.toml").read_text().replace(old, new))
    assert message in dna_refuses("run", tmp_path / "e.toml", "-o", tmp_path / "out")


def test_only_xen_runs_scenarios(tmp_path):
    path = EXAMPLES / "vcat-isolation.toml"
    assert "--target emulator" in dna_refuses("run", path, "--target", "sim", "-o", tmp_path)
    assert "only dna run" in dna_refuses("check", path)


def test_version_1_opens_and_its_report_has_the_jobs_numbers(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/scenarios-version-1", tmp_path / "stored")
    about = folder / "scenarios.json"
    about.write_text(about.read_text().replace("vCAT: ", "<script>"))
    assert "Target: emulator" in dna("report", folder)
    assert "<script>" not in (folder / "report.html").read_text()

    jobs, rows = rows_of(folder / "jobs.csv"), rows_of(folder / "report/scenarios.csv")
    assert [row["scenario"] for row in rows] == ["alone", "polluted", "protected"]
    for row in rows:
        own = [j for j in jobs if (j["scenario"], j["task"]) == (row["scenario"], "victim")]
        worst_ms = max(int(job["execution_ns"]) for job in own) / 1e6
        assert int(row["jobs"]) == len(own)
        assert float(row["worst_ms"]) == pytest.approx(worst_ms, abs=0.001)
        assert float(row["slowdown"]) == pytest.approx(worst_ms / float(rows[0]["worst_ms"]), 0.01)

    next((folder / "runs").glob("*protected*")).unlink()
    assert "Only 2 of 3 runs" in dna("report", folder)


def test_version_1_gives_the_throughput_and_reclaiming_that_it_stored(tmp_path):
    stored = ROOT / "tests/data/scenarios-version-1-guards"
    printed = dna("report", stored, "-o", tmp_path)
    for name in ("scenarios", "throughput"):
        then, now = (rows_of(folder / f"report/{name}.csv") for folder in (stored, tmp_path))
        assert len(then) == len(now) > 1
        for old, new in zip(then, now, strict=True):
            for key, text in old.items():
                assert new[key] == text or float(new[key]) == pytest.approx(float(text), abs=0.006)
    assert "core 0 donated 2,177,221 lines and borrowed 227" in printed


def test_repeats_give_confidence_intervals(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/scenarios-version-2", tmp_path / "stored")
    results = read_results(folder)
    for run in results.finished:
        first = results.outcome(run)
        for repeat in range(1, 6):
            # Every scenario's times and throughputs grow alike, by 10% in each repeat.
            factor = 1 + repeat / 10
            jobs = first.jobs | {"execution_ns": (first.jobs["execution_ns"] * factor).astype(int)}
            rates = {name: round(rate * factor) for name, rate in first.throughput.items()}
            path = run._replace(taskset=repeat).path(folder)
            replace(first, jobs=jobs, throughput=rates).write(path)
    results.about["experiment"]["repeats"] = 6
    (folder / "scenarios.json").write_text(json.dumps(results.about))

    dna("report", folder)
    for name, figure, ratio in (
        ("scenarios", "mean_ms", "slowdown"),
        ("throughput", "mips", "ratio"),
    ):
        for row in rows_of(folder / f"report/{name}.csv"):
            low, value, high = (float(row[figure + end]) for end in ("_low", "", "_high"))
            # Student's t for six values from 1 to 1.5 gives 1.25, plus or minus 0.196.
            assert (high - low) / value == pytest.approx(2 * 0.196 / 1.25, rel=0.25)
            # Ratios are paired by repeat, so they do not vary.
            assert float(row[f"{ratio}_low"]) == pytest.approx(float(row[f"{ratio}_high"]), 1e-4)


@pytest.mark.parametrize("name", ["scenarios-version-1", "scenarios-version-2"])
def test_one_run_can_be_listed_and_traced(tmp_path, name):
    stored = ROOT / "tests/data" / name
    scenario = (jobs := rows_of(stored / "jobs.csv"))[-1]["scenario"]
    own = [job for job in jobs if job["scenario"] == scenario]
    lines = dna("job-stats", stored, "--scenario", scenario).splitlines()
    times = [line.split(",")[8].strip() for line in lines if not line.startswith("#")]
    assert times == [job["execution_ns"] for job in own]

    dna("timeline", stored, "--scenario", scenario, "-o", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert {e["name"].split()[0] for e in events if e["ph"] == "X"} >= {j["task"] for j in own}
    assert "The scenarios are" in dna_refuses("job-stats", stored, "--scenario", "other")


def test_runs_share_a_seed_only_within_one_repeat_under_one_key(tmp_path):
    def seeds(keys):
        (tmp_path / "e.toml").write_text(f"repeats = 2\n{keys}\n{ISOLATION}")
        plan = read_plan(tmp_path / "e.toml")
        return {(spec.run.taskset, spec.seed) for spec in plan.specs(plan.runs)}

    default, other = seeds(""), seeds("seed = 2")
    assert default == seeds("seed = 1") and len(default) == len(other) == 2
    assert len({seed for _, seed in default | other}) == 4
