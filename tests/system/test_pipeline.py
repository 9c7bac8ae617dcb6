# SPDX-License-Identifier: GPL-2.0-only
"""From a user's own command to jobs.csv, with the installed dna command."""

import csv
import json
import signal
import subprocess

import pytest

from dna_experiments.outcome import PARTS
from dna_experiments.results import read_results
from dna_tables.table import read_table
from helpers import DNA, SHIPPED, cluster, dna, dna_refuses, wait_until, written_at


@pytest.fixture(scope="module")
def table(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("a user's folder")
    (folder / "in put").write_text("".join(f"{n * 7919 % 10007}\n" for n in range(20000)))
    command = [DNA, "profile", "gzip -9 -c 'in put'", "--name", "mine", "-o", "profile"]
    command += ["--ways", "1,2,3,8,14,20", "--bandwidth", "1,2,5,10,15,20", "--adaptive"]
    command += ["--interval", "1", "--workers", "1"]
    env = {"PATH": "/usr/bin:/bin", "DNA_BUILD": build.root, "DNA_FLAVOUR": "debug"}

    def runs():
        return {path: path.stat().st_mtime_ns for path in folder.glob("profile/runs/*.csv")}

    with subprocess.Popen(command, cwd=folder, env=env) as first:
        wait_until(lambda: len(runs()) >= 2, first)
        first.send_signal(signal.SIGINT)
    kept = runs()
    assert first.returncode != 0 and 2 <= len(kept) < 6
    assert "unfinished" in dna_refuses("phases", folder / "profile", "-o", folder / "mine.dna")

    # It resumes on a Dask cluster, whose two workers each own an emulator until one is killed.
    with cluster(folder, env) as (address, workers):
        resume = [*command, "--dask", address, "--workers=2"]
        with subprocess.Popen(
            resume, cwd=folder, env=env, stderr=subprocess.PIPE, text=True
        ) as dask:
            wait_until(lambda: len(runs()) > len(kept), dask)
            workers[0].kill()
            said = dask.stderr.read()
    assert dask.returncode == 0 and f"{len(kept)} of about 9 runs are already" in said, said
    assert "on 2 emulated machines" in said
    assert 6 <= len(runs()) <= 9 and kept.items() <= runs().items()
    command.remove("--adaptive")
    command += ["--ways", "1,20", "--bandwidth", "20"]
    finished = runs()
    subprocess.run(command, cwd=folder, env=env, check=True)
    assert runs() == finished

    dna("phases", folder / "profile", "-o", folder / "mine.dna")
    return folder / "mine.dna"


def test_an_interrupted_profile_resumes_and_gives_a_sound_table(table):
    cells = read_table(table).cells
    assert cells[1, 1].mean_ns > 1.5 * cells[20, 20].mean_ns
    assert cells[1, 1].phases[-1].last == pytest.approx(cells[20, 20].phases[-1].last, rel=0.02)

    assert read_table(table).latency.miss_ns == pytest.approx(60, abs=3)
    assert max(use.throttled for use in cells[1, 1].memory) > 300_000

    # An instruction takes 1 ns, and nearly all the rest is stalls.
    busy_percent = 100 * cells[20, 20].phases[-1].last / cells[20, 20].mean_ns
    assert 1 < read_table(table).notes["stall_percent"] < 100 - busy_percent + 3


def test_an_experiment_logs_every_job_under_every_policy(table):
    experiment, out = table.with_name("e.toml"), table.with_name("out")
    experiment.write_text(f"""
        tables = ["mine.dna", "{SHIPPED}/controller.dna"]
        policies = ["vc2m", "dna"]
        cores = 2
        utilizations = [1.0]
        tasksets = 1
        duration_s = 0.3
        seed = 2
    """)
    printed = dna("run", experiment, "--target=emulator", "--timeline", "--workers", 1, "-o", out)
    assert "Target: emulator" in printed

    with (out / "jobs.csv").open() as file:
        jobs = list(csv.DictReader(file))
    same = ("task", "core", "job", "release_ns", "deadline_ns")
    by_policy = [[[j[k] for k in same] for j in jobs if j["policy"] == p] for p in ("vc2m", "dna")]
    assert by_policy[0] == by_policy[1]
    assert {job["program"] for job in jobs} == {"mine", "controller"}
    for job in (job for job in jobs if job["job"] == "0"):
        own = [j for j in jobs if (j["policy"], j["task"]) == (job["policy"], job["task"])]
        assert (job["release_ns"], len(own)) == ("0", -(-300_000_000 // int(job["deadline_ns"])))
    assert (out / "timeline.png").stat().st_size > 20_000

    job = json.loads(dna("explain", out, "--policy=dna", "--task=0", "--job=0", "--json"))
    assert sum(job[part] for part in PARTS) == job["finish_ns"] - job["release_ns"]
    assert job["xen_ns"] > 0 and 2 < job["mean_ways"] <= 20
    expected_ns = job["table"]["at_its_shares"]["execution_ns"]
    assert job["execution_ns"] == pytest.approx(expected_ns, rel=0.25)

    runs = written_at(out / "runs")
    assert dna("run", experiment, "--target=emulator", "--timeline", "-o", out) == printed
    assert written_at(out / "runs") == runs


def test_an_experiment_runs_under_a_guard_unless_xen_refuses_it(build, tmp_path):
    def command(policies, guard):
        (tmp_path / "e.toml").write_text(f"""
            tables = ["{SHIPPED}/controller.dna"]
            policies = {policies}
            cores = 2
            duration_s = 0.01
            tasks = [{{ table = "controller", period_ms = 100 }}]
            guards.{guard} = {{}}
        """)
        return "run", tmp_path / "e.toml", "--target=emulator", "--workers=1", "-o", tmp_path / "o"

    said = dna_refuses(*command(["even", "dna"], "reclaim"))
    assert "policy dna: " in said and "reclaim cannot be on under policy dna" in said
    assert "no guard named off: there are bwlock, " in dna_refuses(*command(["even"], "off"))
    assert not list(tmp_path.glob("o/runs/*.npz"))

    dna(*command(["even"], "reclaim"))
    results = read_results(tmp_path / "o")
    assert results.outcome(results.finished[0]).guards[0]["donated"] > 0
