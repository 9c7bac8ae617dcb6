# SPDX-License-Identifier: GPL-2.0-only
"""`dna run` on the simulator: the file, the results, and carrying on after trouble."""

import json
import resource
import shutil
import signal
import subprocess
from dataclasses import replace

import pytest

from dna_core.files import locked
from dna_experiments import simulation
from dna_experiments.plan import read_plan
from dna_experiments.results import read_results
from dna_phasegen import Platform, read_table, write_table
from helpers import (
    DNA,
    ROOT,
    SHIPPED,
    cluster,
    dna,
    dna_refuses,
    invoke,
    rows_of,
    wait_until,
    written_at,
)

GOOD = """\
tables = ["xz.dna", "controller.dna"]
policies = ["dna"]
cores = 4
utilizations = [1]
tasksets = 1
duration_s = 1
seed = 1
"""
TASK = '[[tasks]]\ntable = "xz"\n'
LONG = GOOD.replace("tasksets = 1", "tasksets = 12").replace("duration_s = 1", "duration_s = 40")


def experiment(folder, text):
    for name in ("xz", "controller"):
        shutil.copy(SHIPPED / f"{name}.dna", folder)
    (folder / "e.toml").write_text(text)
    return folder / "e.toml"


def jobs_of(folder, text, name="out"):
    dna("run", experiment(folder, text), "-o", folder / name)
    return rows_of(folder / name / "jobs.csv")


def written(task):
    return GOOD.replace("utilizations = [1]\n", "") + TASK + task


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (GOOD.replace("utilizations", "utilisations"), "did you mean utilizations?"),
        (GOOD.replace('"dna"]', '"dadan"]'), "no policy 'dadan' (did you mean dadna?)"),
        (GOOD.replace('"dna"]', '"dna", "DNA"]'), "twice"),
        (GOOD.replace('"dna"]', '"none"]'), "the simulator cannot run policy none"),
        (GOOD.replace("cores = 4", "cores = 7"), "too few ways"),
        (GOOD.replace("duration_s = 1", "duration_s = -1"), "duration_s"),
        (GOOD.replace("duration_s = 1", "duration_s = 1e6"), "limited to 5,000,000 jobs"),
        (GOOD.replace("xz.dna", "gone.dna"), "gone.dna: No such file"),
        (GOOD.replace("controller", "xz"), "named xz too"),
        (GOOD.replace("seed = 1", "seed = "), "line 7"),
        (GOOD + "unit_mbps = 700", "partitions of 70 MB/s"),
        (GOOD + "ways = 21", "does not cover 21 x 20"),
        (GOOD + 'placement = "best"', "'balanced' or 'vc2m'"),
        (GOOD.replace('"dna"]', '"static"]'), "static is for xl alone"),
        (GOOD + "[parameters]\nhold_ms = 1", "hold_ms must be under [parameters.POLICY]"),
        (GOOD + "[parameters.dna]\nhold_ms = true", "parameters.dna.hold_ms: input should"),
        (GOOD + "[parameters.dan]\nhold_ms = 1", "did you mean dna?"),
        (GOOD + "guards.reclaim = {}", "the simulator does not model guards"),
        (GOOD + "guards.reclaim = true", "guards.reclaim: it takes a { table }"),
        (GOOD + "guards.bwlock = {}", "only a scenario can give a task"),
        (GOOD + TASK, "either utilizations"),
        (written("period_ms = 0.2"), "over 16 times its period"),
        (written("period_ms = 5\nstop_s = 3"), "stop_s is after"),
        (GOOD + "way_kib = 4096", "ways of 256 KiB"),
        (written(""), "task 0: give either period_ms or utilization"),
        (written("period = 5"), "task 0: unknown key period (did you mean period_ms?)"),
        (written("period_ms = 5\nrefill = 0"), "refill must come before"),
        (written("period_ms = 5\ndeadline_ms = 6"), "deadline is after the period of 5 ms"),
        (written("period_ms = 5\ncore = 4"), "the cores are 0 to 3"),
        (written("period_ms = 5\nstart_s = 1"), "start_s must be before"),
        (written("period_ms = 5").replace('"xz"', '"xzz"'), "did you mean xz?"),
    ],
)
def test_a_bad_experiment_is_refused_and_leaves_nothing(tmp_path, text, reason):
    assert reason in dna_refuses("run", experiment(tmp_path, text), "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("targets", "reason"),
    [
        (["xeon"], "use sim, emulator or ssh://"),
        (["ssh://-oProxyCommand=x"], "use sim, emulator or ssh://"),
        (["sim", "ssh://a"], "only ssh://"),
        (["ssh://a", "ssh://a/"], "twice"),
    ],
)
def test_a_bad_target_is_refused(tmp_path, targets, reason):
    options = [f"--target={target}" for target in targets]
    assert reason in dna_refuses("run", experiment(tmp_path, GOOD), *options, "-o", tmp_path / "o")


def test_the_check_does_not_ignore_guards(tmp_path):
    text = GOOD.replace('"dna"]', '"even"]').replace("[1]", "[0.2]")
    assert invoke("check", experiment(tmp_path, text)).exit_code == 0
    guarded = invoke("check", experiment(tmp_path, text + "guards.reclaim = {}"))
    assert guarded.exit_code == 3 and "tables say nothing about guards" in guarded.stdout


def test_released_results_resume_if_only_their_formats_are_older(tmp_path):
    out = shutil.copytree(ROOT / "tests/data/results-version-2", tmp_path / "out")
    shutil.copy(out / "runs/tables/small.dna", tmp_path)
    (tmp_path / "e.toml").write_text("""
        tables = ["small.dna"]
        policies = ["vc2m", "dna"]
        cores = 2
        utilizations = [0.8]
        duration_s = 0.3
        min_ways = 3
    """)
    (out / "runs/u0.8-s0-dna.npz").unlink()
    kept, command = written_at(out / "runs"), ("run", tmp_path / "e.toml", "-o", out)
    assert "differ in build." in dna_refuses(*command)

    build = simulation.identity(read_plan(tmp_path / "e.toml"))["build"]
    (out / "results.json").write_text(json.dumps(read_results(out).about | {"build": build}))
    dna(*command)
    assert kept.items() < written_at(out / "runs").items()
    assert {job["policy"] for job in rows_of(out / "jobs.csv")} == {"vc2m", "dna"}


def test_tables_from_unlike_platforms_need_force(tmp_path):
    other = replace(read_table(SHIPPED / "xz.dna"), name="far", platform=Platform("Xeon", 2048, 70))
    write_table(other, tmp_path / "far.dna")
    text = GOOD.replace('"xz.dna"', '"far.dna"')
    assert "unlike platforms" in dna_refuses(
        "run", experiment(tmp_path, text), "-o", tmp_path / "o"
    )
    assert jobs_of(tmp_path, text + "force = true")


def test_every_policy_gets_the_same_jobs_and_the_same_variation(tmp_path):
    table = read_table(SHIPPED / "xz.dna")
    cell = replace(table.cells[20, 20], worst_ns=round(1.2 * table.cells[20, 20].mean_ns))
    write_table(replace(table, cells=dict.fromkeys(table.cells, cell)), tmp_path / "varied.dna")
    text = GOOD.replace('"xz.dna", "controller.dna"', '"varied.dna"').replace("_s = 1", "_s = 20")
    jobs = jobs_of(tmp_path, text.replace('"dna"]', '"even", "dadna"]') + 'placement = "vc2m"')

    even, dadna = ([job for job in jobs if job["policy"] == name] for name in ("even", "dadna"))
    for key in ("task", "core", "job", "release_ns", "deadline_ns"):
        assert [j[key] for j in even] == [j[key] for j in dadna]
    # Deciding takes 20 us in each millisecond from four cores.
    slower = [
        int(a["execution_ns"]) / int(b["execution_ns"]) for a, b in zip(dadna, even, strict=True)
    ]
    assert slower == pytest.approx([1.005] * len(even), abs=5e-4)
    times = [int(job["execution_ns"]) / cell.mean_ns for job in even]
    assert 0.8 <= min(times) < 0.9 < 1.1 < max(times) <= 1.2
    assert sum(times) / len(times) == pytest.approx(1, abs=0.02)
    assert {job["target"] for job in jobs} == {"sim"}


def test_written_tasks_join_and_leave(tmp_path):
    dna("run", ROOT / "scripts/examples/mode-change.toml", "-o", tmp_path)
    jobs = [job for job in rows_of(tmp_path / "jobs.csv") if job["policy"] == "dna"]
    joining, leaving = ([j for j in jobs if j["task"] == n] for n in "12")
    assert [int(job["release_ns"]) / 1e6 for job in joining] == [400, 520, 640, 760, 880]
    assert (joining[0]["deadline_ns"], joining[0]["core"]) == ("490000000", "1")
    assert int(leaving[-1]["release_ns"]) < 7e8 <= int(leaving[-1]["deadline_ns"])


def test_the_refill_cost_slows_dna_more_than_a_static_policy(tmp_path):
    text = GOOD.replace('"dna"]', '"vc2m", "dna"]').replace("[1]", "[2.4]")
    text = text.replace("xz.dna", str(SHIPPED / "sort.dna"))
    totals = {"vc2m": [], "dna": []}
    for refill in (0, 1, 2):
        jobs = jobs_of(tmp_path, f"{text}refill = {refill}", f"out{refill}")
        for policy, own in totals.items():
            own.append(sum(int(job["execution_ns"]) for job in jobs if job["policy"] == policy))
    # Under fixed shares, only a preempted job has ways to fill again.
    fixed, moving = (own[2] / own[0] - 1 for own in totals.values())
    assert 0 < fixed < moving / 2
    assert totals["dna"][0] < totals["dna"][1] < totals["dna"][2]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    dna("run", experiment(folder, LONG), "-o", folder / "out")
    return (folder / "out/jobs.csv").read_bytes()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_batch_resumes_with_nothing_lost_or_repeated(tmp_path, undisturbed, how):
    command = ["run", experiment(tmp_path, LONG), "--workers=1", "-o", out := tmp_path / "out"]
    with subprocess.Popen([DNA, *command]) as first:
        wait_until(lambda: list(out.glob("runs/*.npz")), first)
        first.send_signal(how)
    kept = {path: path.stat().st_mtime_ns for path in out.glob("runs/*.npz")}
    assert f"Only {len(kept)} of 12 runs count" in dna("report", out)

    (out / "runs/.u1.0-s11-dna.npz.77.part").write_text("half")
    assert f"{len(kept)} of 12 runs are already" in invoke(*command).stderr
    assert (out / "jobs.csv").read_bytes() == undisturbed
    assert all(path.stat().st_mtime_ns == time for path, time in kept.items())
    assert not list(out.rglob("*.part"))


def test_a_batch_that_runs_out_of_room_says_so_and_resumes(tmp_path, undisturbed):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(undisturbed) // 2,) * 2)

    command = ["run", experiment(tmp_path, LONG), "-o", out := tmp_path / "out"]
    full = subprocess.run([DNA, *command], preexec_fn=little_room, capture_output=True, check=False)
    assert full.returncode == 1 and b"cannot write" in full.stderr
    assert not (out / "jobs.csv").exists()
    dna(*command)
    assert (out / "jobs.csv").read_bytes() == undisturbed


def test_a_dask_cluster_gives_the_same_results_though_a_worker_is_killed(tmp_path, undisturbed):
    out = tmp_path / "out"
    with cluster(tmp_path) as (address, workers):
        command = [DNA, "run", experiment(tmp_path, LONG), "--dask", address, "-o", out]
        with subprocess.Popen(command) as batch:
            wait_until(lambda: list(out.glob("runs/*.npz")), batch)
            workers[0].kill()
            assert len(list(out.glob("runs/*.npz"))) < 12
        assert batch.returncode == 0

        profile = ROOT / "tests/data/profile-version-1"
        dna("phases", profile, "--dask", address, "-o", tmp_path / "far.dna")
    assert (out / "jobs.csv").read_bytes() == undisturbed
    dna("phases", profile, "-o", tmp_path / "near.dna")
    assert (tmp_path / "far.dna").read_bytes() == (tmp_path / "near.dna").read_bytes()


def test_a_folder_takes_one_batch_at_a_time_and_only_of_its_own_experiment(tmp_path):
    jobs_of(tmp_path, GOOD)
    command = ("run", tmp_path / "e.toml", "-o", tmp_path / "out")
    with locked(tmp_path / "out"):
        assert "already working" in dna_refuses(*command)
    assert "differ in target" in dna_refuses(*command, "--target", "emulator")
    write_table(replace(read_table(SHIPPED / "sort.dna"), name="xz"), tmp_path / "xz.dna")
    assert "differ in tables (xz)" in dna_refuses(*command)
    experiment(tmp_path, GOOD.replace("seed = 1", "seed = 2"))
    assert "differ in experiment (seed)" in dna_refuses(*command)

    about = read_results(tmp_path / "out").about
    assert about["experiment"]["seed"] == 1 and about["versions"]["xen-dna"]
    assert "Emulated Xeon" in about["platform"]["cpu"]


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("results-version-2", "simulator"),
        ("results-version-2-emulator", "emulator"),
        ("results-version-3-emulator", "emulator"),
        ("scenarios-version-1", "emulator"),
        ("scenarios-version-1-guards", "emulator"),
        ("scenarios-version-2", "emulator"),
    ],
)
def test_stored_results_open_whole(tmp_path, name, target):
    stored = ROOT / "tests/data" / name
    read_results(stored).write_csv_files(tmp_path)
    assert (tmp_path / "jobs.csv").read_text() == (stored / "jobs.csv").read_text()
    assert f"Target: {target}" in dna("report", stored, "-o", tmp_path)
