# SPDX-License-Identifier: GPL-2.0-only
"""The emulator gives the same bytes each time, and other ones for another seed."""

import json
import shutil
import time

import pytest

from dna_core.errors import DnaError
from dna_emulator import saved
from dna_emulator.machine import Machine
from dna_emulator.models import Hardware
from dna_experiments.results import read_results
from helpers import SHIPPED, dna, rows_of, written_at
from system.rig import boot

EXPERIMENT = f"""
    tables = ["{SHIPPED}/controller.dna", "{SHIPPED}/xz.dna"]
    policies = ["even", "dna"]
    duration_s = 0.01
    tasksets = 2
    seed = {{}}
    tasks = [
        {{{{ table = "controller", period_ms = 100 }}}},
        {{{{ table = "controller", period_ms = 100 }}}},
    ]
"""


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.suffix in (".csv", ".json"))
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def test_an_experiment_depends_on_its_seed_and_not_on_workers_order_or_resuming(build, tmp_path):
    def run(name, seed, workers):
        experiment, out = tmp_path / "e.toml", tmp_path / name
        experiment.write_text(EXPERIMENT.format(seed))
        dna("run", experiment, "--target=emulator", "--workers", workers, "-o", out)
        return (out / "jobs.csv").read_bytes()

    whole = run("whole", 1, 2)

    # The run that came last now comes first, and on one worker.
    shutil.copytree(tmp_path / "whole", tmp_path / "resumed")
    (tmp_path / "resumed/jobs.csv").unlink()
    max((tmp_path / "resumed/runs").glob("*-even.npz")).unlink()
    max((tmp_path / "resumed/runs").glob("*-dna.npz")).unlink()
    kept = written_at(tmp_path / "resumed/runs")
    assert run("resumed", 1, 1) == whole
    assert kept.items() < written_at(tmp_path / "resumed/runs").items()

    run("other", 2, 2)
    jobs = [job for name in ("whole", "other") for job in rows_of(tmp_path / name / "jobs.csv")]
    misses = [job["misses"] for job in jobs if (job["policy"], job["task"]) == ("even", "0")]
    assert len(set(misses)) == len(misses) == 4

    # The folder grows by one run, in which a busy core has one more tick in each millisecond.
    changes = ['--set=policies=["dna"]', "--set=tasksets=1", "--set=tick_ms=[1, 0.5]"]
    kept = written_at(tmp_path / "other/runs")
    dna("run", tmp_path / "e.toml", *changes, "--target=emulator", "-o", tmp_path / "other")
    assert len(written_at(tmp_path / "other/runs").items() - kept.items()) == 1
    grown = read_results(tmp_path / "other")
    usual, quick = map(grown.outcome, grown.finished)
    busy_ms = quick.jobs["execution_ns"].sum() / 1e6
    assert quick.stats["ticks"] - usual.stats["ticks"] == pytest.approx(busy_ms, rel=0.3)


def test_a_profile_repeats_and_its_runs_sample_the_placement_of_pages(build, tmp_path):
    def profile(name, workers, *more):
        words = ("cache-bench 1024 20", "--bandwidth", 20, "--runs", 2, "--workers", workers)
        dna("profile", *words, *more, "-o", tmp_path / name)

    profile("whole", 2, "--ways", "5,20")
    profile("parts", 1, "--ways", "20")
    profile("parts", 1, "--ways", "5,20")
    assert files_in(tmp_path / "parts") == files_in(tmp_path / "whole")

    # Five ways hold the data only if its pages fall evenly, so their placement matters.
    runs = sorted((tmp_path / "whole/runs").glob("*.csv"))
    misses = sorted(sum(int(row["misses"]) for row in rows_of(path)) for path in runs)
    assert len(misses) == 4 and misses[3] > misses[2] > 2 * misses[1]


def test_another_boot_gives_the_same_machine(build, tmp_path):
    def clock_of(machine):
        with machine:
            return json.loads(machine.run(["xl", "dna-info", "--json"]).stdout)["now_ns"]

    with boot(build, Hardware()) as booted, (tmp_path / "again").open("wb") as file:
        saved.DOM0.commands(booted)
        booted.save(file)
    with (tmp_path / "again").open("rb") as file:
        assert clock_of(Machine(build, Hardware(), saved=file)) == clock_of(saved.start(build))
    (tmp_path / "again").unlink()


def test_a_seed_moves_the_start_of_a_run_among_the_timers(booted):
    def start_ms(seed):
        with booted.isolated_run(seed):
            return booted.query("info")["now_ns"] / 1e6

    starts = [start_ms(seed) for seed in "abcda"]
    assert starts[0] == starts[-1] and max(starts) - min(starts) > 5


def test_time_stands_still_between_commands_and_a_copy_leaves_no_trace(build):
    def now():
        return machine.run(["xl", "dna-info", "--json"]).stdout

    with saved.start(build) as machine:
        with machine.copy():
            first, second = now(), now()
        assert "now_ns" in first and first != second
        time.sleep(0.3)
        assert now() == first
        time.sleep(0.3)
        assert now() == second


def test_a_crash_in_a_copy_spares_the_original(build):
    with saved.start(build) as machine:
        with machine.copy(), pytest.raises(DnaError, match="Kernel panic"):
            machine.run(["sh", "-c", "echo c >/proc/sysrq-trigger"])
        assert "panic" not in machine.console()
        assert machine.run(["echo", "alive"]).stdout == "alive\n"
