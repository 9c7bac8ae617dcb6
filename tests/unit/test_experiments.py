# SPDX-License-Identifier: GPL-2.0-only
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dna_scripts.results import read_results, write_csv_files
from dna_scripts.tasksets import draw_taskset
from helpers import ROOT, SHIPPED, dna, dna_refuses

REFERENCE = {"a": 40_000_000, "b": 100_000_000}
GOOD = """\
tables = ["xz.dna"]
policies = ["dna"]
cores = 4
utilizations = [1]
tasksets = 1
duration_s = 1
seed = 1
"""


@given(st.floats(0.1, 4), st.integers(1, 8), st.integers(0, 1000))
def test_task_sets_follow_the_papers_rule(utilization, cores, seed):
    tasks = draw_taskset(REFERENCE, utilization, cores, seed, 0)
    assert sum(task.utilization for task in tasks) == pytest.approx(utilization)

    load = [0.0] * cores
    for task in tasks:
        assert 0.1 <= task.utilization <= 0.4
        assert task.period_us * task.utilization == pytest.approx(
            REFERENCE[task.program] / 1e3, 1e-4
        )
        assert load[task.core] == min(load)
        load[task.core] += task.utilization


def test_a_task_set_depends_on_its_seed_and_number_and_not_on_the_order_of_tables():
    drawn = draw_taskset(REFERENCE, 2.6, 4, 1, 0)
    assert drawn == draw_taskset(dict(reversed(REFERENCE.items())), 2.6, 4, 1, 0)
    assert drawn != draw_taskset(REFERENCE, 2.6, 4, 2, 0)
    assert drawn != draw_taskset(REFERENCE, 2.6, 4, 1, 1)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("utilizations", "utilisations", "did you mean utilizations?"),
        ('"dna"]', '"edf"]', "no policy 'edf'"),
        ('"dna"]', '"dna", "DNA"]', "twice"),
        ("cores = 4", "cores = 7", "too few ways"),
        ("duration_s = 1", "duration_s = -1", "duration_s"),
        ("xz.dna", "gone.dna", "gone.dna: No such file"),
        ('"xz.dna"', '"xz.dna", "xz.dna"', "named xz too"),
        ("seed = 1", "seed = ", "line 7"),
    ],
)
def test_a_bad_experiment_is_refused_before_anything_boots(tmp_path, old, new, reason):
    shutil.copy(SHIPPED / "xz.dna", tmp_path)
    (tmp_path / "e.toml").write_text(GOOD.replace(old, new))
    assert reason in dna_refuses("run", tmp_path / "e.toml", "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_stored_version_1_results_open_whole(tmp_path):
    stored = ROOT / "tests/data/results-version-1"
    write_csv_files(tmp_path, read_results(stored))
    assert (tmp_path / "jobs.csv").read_text() == (stored / "jobs.csv").read_text()
    assert "Target: emulator" in dna("report", stored)


def test_results_of_another_experiment_are_not_added_to(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/results-version-1", tmp_path / "out")
    message = dna_refuses("run", ROOT / "scripts/examples/demo.toml", "-o", folder)
    assert "differ in experiment" in message
