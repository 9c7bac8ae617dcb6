# SPDX-License-Identifier: GPL-2.0-only
"""dna_lab: running the simulator from Python, the data frames, and their manual and example."""

import gc
import re
import runpy
import shutil
import subprocess
import sys
import tempfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import dna_lab as lab
from dna_experiments.plan import read_plan
from dna_experiments.runner import run_plan
from dna_lab import rows
from dna_targets.target import Targets
from helpers import ROOT, SHIPPED, dna

DATA = ROOT / "tests/data"
STORED = sorted(path.parent for path in DATA.glob("*/jobs.csv"))
SMALL = {
    "tables": [SHIPPED / "xz.dna"],
    "policies": ["even"],
    "utilizations": [2],
    "duration_s": 0.2,
}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    return lab.simulate(
        tables=(SHIPPED / "controller.dna", SHIPPED / "xz.dna"),
        policies=["even", "pace"],
        parameters={"pace": {"urgency": range(1, 3), "margin": np.int64(7)}},
        refill=[0.5, 1],
        utilizations=np.array([1.0, 3.4]),
        duration_s=0.5,
        decisions=True,
        output=tmp_path_factory.mktemp("swept"),
    )


def assert_same_as_csv(frame, path):
    written = pd.read_csv(path, converters={"mask": lambda text: int(text, 16)})
    written = written.drop(columns="target", errors="ignore").dropna(axis="columns", how="all")
    assert len(written) > 0
    for key in written:
        ours = frame[key].astype(float if written[key].dtype.kind in "if" else str)
        np.testing.assert_array_equal(ours, written[key], key)


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_stored_folders_of_every_format_open_whole(folder):
    results = lab.load(folder)
    jobs, tasks, runs = results.jobs(), results.tasks(), results.runs()
    assert_same_as_csv(jobs, folder / "jobs.csv")
    assert len(runs) == len(list(folder.glob("runs/*.npz")))
    assert runs["jobs"].sum() == tasks["jobs"].sum() == len(jobs)
    target = "simulator" if folder.name == "results-version-2" else "emulator"
    assert results.target.startswith(target)
    for frame in (jobs, tasks, runs, results.decisions()):
        assert frame.columns.is_unique
        assert list(frame["target"]) == [results.target] * len(frame)


def test_a_scenarios_tasks_have_their_names_and_throughput():
    folder = DATA / "scenarios-version-1-guards"
    tasks = lab.load(folder).tasks().dropna(subset="instructions_per_s")
    assert set(tasks["scenario"]) == {"fixed", "reclaiming"}
    assert set(pd.read_csv(folder / "report/throughput.csv")["task"]) <= set(tasks["task"])
    assert tasks["instructions_per_s"].max() > 10**6


def test_the_frames_agree_with_the_csv_files_and_with_each_other(swept):
    jobs, tasks, runs = swept.jobs(), swept.tasks(), swept.runs()
    assert_same_as_csv(jobs, swept.folder / "jobs.csv")
    assert_same_as_csv(swept.decisions(), swept.folder / "decisions.csv")
    assert 0 < jobs["late"].sum() == (jobs["finish_ns"] > jobs["deadline_ns"]).sum()
    for frame, keys in ((runs, []), (tasks, ["task"])):
        groups = jobs.groupby(["utilization", "policy", *keys], observed=True)
        assert list(frame["late_jobs"]) == list(groups["late"].sum())
        assert list(frame["miss_ratio"]) == list(groups["late"].mean())
        assert list(frame["worst_response_ns"]) == list(groups["response_ns"].max())
    assert list(runs["met"]) == list(runs["late_jobs"] == 0)
    second = jobs[jobs["job"] == 1].merge(tasks, on=["utilization", "policy", "task"])
    assert list(second["release_ns"]) == list(second["period_ns"])
    names = {"target", "policy", "base_policy", "taskset", "urgency", "refill"}
    assert {*jobs, *tasks} - names <= rows.COLUMNS


def test_runs_have_their_swept_values_and_every_parameter(swept):
    runs = swept.runs(utilization=1).set_index("policy")
    assert len(runs) == 6
    chosen = runs.loc["pace urgency=1 refill=0.5"]
    assert list(chosen[["base_policy", "urgency", "refill"]]) == ["pace", 1, 0.5]
    assert list(chosen[["margin", "ahead"]]) == [7, 300]
    assert np.isnan(runs.loc["even refill=0.5", "urgency"])


def test_keywords_choose_runs(swept):
    jobs, some = swept.jobs(), swept.jobs(urgency=2, refill=[0.5, 1], utilization=3.4)
    wanted = jobs[(jobs["urgency"] == 2) & (jobs["utilization"] == 3.4)]
    assert list(some["finish_ns"]) == list(wanted["finish_ns"])
    assert len(swept.decisions(utilization=3.4)) == 0
    with pytest.raises(lab.DnaError, match="which have 1, 2"):
        swept.jobs(urgency=5)
    with pytest.raises(lab.DnaError, match="cannot be chosen by polcy"):
        swept.jobs(polcy="even")


def test_a_parameter_never_hides_a_column():
    def mine(state, target=1, jobs=2):
        return [(5, 5)] * 4

    runs = lab.simulate(**SMALL | {"policies": [mine]}).runs()
    assert list(runs.loc[0, ["parameter_target", "parameter_jobs"]]) == [1, 2]
    assert runs["target"][0].startswith("simulator")


def test_an_unfinished_folder_says_so(swept, tmp_path):
    folder = shutil.copytree(swept.folder, tmp_path / "copy")
    first, *rest = folder.glob("runs/*.npz")
    first.unlink()
    assert (lab.load(folder).unfinished, len(lab.load(folder).runs())) == (1, 11)
    for path in rest:
        path.unlink()
    with pytest.raises(lab.DnaError, match="has finished"):
        lab.load(folder).jobs()


def test_a_file_gives_what_dna_run_gives(tmp_path):
    path = ROOT / "scripts/examples/mode-change.toml"
    run_plan(read_plan(path), path.parent, tmp_path, Targets(("sim",)))
    assert_frame_equal(lab.simulate(path).jobs(), lab.load(tmp_path).jobs())


def test_keywords_replace_a_files_keys(tmp_path):
    path = tmp_path / "file.toml"
    path.write_text(
        'policies = ["pace", "dna"]\nparameters.pace.margin = 1\nparameters.dna.hold_ms = 2'
    )
    runs = lab.simulate(path, **SMALL | {"policies": ["dna"]}).runs()
    assert runs[["policy", "hold_ms"]].to_numpy().tolist() == [["dna", 2]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"taskset": 2}, "did you mean tasksets"),
        ({"policies": ["dnaa"]}, "did you mean dna"),
        ({"policies": ["none"]}, "the simulator cannot run policy none"),
        ({"policies": "dna"}, "policies"),
        ({"utilizations": range(10**12)}, "limit"),
        ({"workers": 0}, "workers"),
        ({"file": ROOT / "scripts/examples/reclaim.toml"}, "scenarios"),
    ],
)
def test_bad_settings_are_refused_and_leave_nothing(settings, message, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(lab.DnaError, match=message):
        lab.simulate(**SMALL | settings)
    assert list(tmp_path.iterdir()) == []


def test_only_a_temporary_folder_goes_with_its_results(tmp_path):
    folders = [lab.simulate(**SMALL, output=output).folder for output in (None, tmp_path)]
    gc.collect()
    assert [folder.exists() for folder in folders] == [False, True]


def test_the_dna_command_does_not_load_pandas():
    code = "import sys, dna_cli.main, dna_experiments.runner; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.fixture
def examples(tmp_path, monkeypatch):
    dna("example", tmp_path)
    monkeypatch.chdir(tmp_path)


def test_the_manuals_listings_run_and_it_covers_every_name(examples, swept):
    page = (ROOT / "docs/python.md").read_text().partition("## Phase tables")[0]
    assert [name for name in lab.__all__ if f"`{name}" not in page] == []
    names = {}
    for listing in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(listing, names)
    assert len(names["results"].runs()) == 3

    # test_manual.py holds the C listing to the same answers.
    cores = [lab.Core(job, False, 0, lab.ONE // n, 0, 0) for job, n in ((1, 3), (1, 2), (None, 1))]
    state = lab.State(lab.Limits(), 0, 10**6, cores, (), (), {})
    assert names["neediest"](state) == [(3, 1), (17, 19), (0, 0)]
    assert names["neediest"](state, threshold=60) == [(3, 1), (3, 1), (0, 0)]


def test_the_example_runs_and_draws_each_variant(examples, monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    names = runpy.run_path("prototype_policy.py")
    plt.close(names["figure"])
    labels = [line.get_label() for line in names["axes"].lines]
    assert labels == ["even", "dadna", "weighted power=0", "weighted power=2"]
    assert "simulator" in names["axes"].get_title()
    assert not names["late"][labels[2]].equals(names["late"][labels[3]])
