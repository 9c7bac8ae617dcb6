# SPDX-License-Identifier: GPL-2.0-only
"""Blocked time, counting and varying work, from the measurements to the verdict."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from dna_allocator import native
from dna_allocator.simulate import Periodic, simulate
from dna_core.errors import DnaError
from dna_experiments.plan import read_plan
from dna_phasegen import Blocked, Counted, Measurements, align, make_table, read_table, write_table
from dna_profiler.profile import Run, write_run
from dna_profiler.same_work import WorkDone, require_same
from dna_profiler.windows import trace
from helpers import ROOT, dna, dna_refuses, invoke, load, steady, with_memory
from helpers import make_table as made_up

MS = 10**6


def sleeper(name, work_ms, mean_ms, worst_ms=None):
    table = made_up(lambda w, b: [(work_ms * MS, 1e9)], name)
    return replace(table, blocked=Blocked(mean_ms * MS, (worst_ms or mean_ms) * MS))


@pytest.fixture
def profile(tmp_path):
    return shutil.copytree(ROOT / "tests/data/profile-version-1", tmp_path / "profile")


def profiled(windows):
    return trace("", steady((windows, MS))).windows


def test_a_released_profile_was_counted_for_the_guest_only(profile):
    assert make_table(profile).counted == Counted.GUEST


def test_a_profile_gives_its_blocked_time_and_counting_to_the_table(profile, tmp_path):
    about = json.loads((profile / "profile.json").read_text())
    about["counting"] = {"counted": "guest+xen+write-backs+streaming", "prefetch": False}
    (profile / "profile.json").write_text(json.dumps(about))
    for ways, ms in ((10, 100), (20, 200)):
        write_run(profile, Run(ways, 20, 0), profiled(10), np.eye(10)[3] * ms * MS)
    dna("phases", profile, "-o", tmp_path / "t.dna")
    table = align(read_table(tmp_path / "t.dna"), 2)
    assert (table.counted, table.blocked) == (Counted.ALL, (150 * MS, 200 * MS))
    assert table.cells[20, 20].worst_ns == 10 * MS
    shown = dna("show", tmp_path / "t.dna")
    assert "150.0 ms a job on average and 200.0 ms at worst" in shown and "write-backs" in shown

    (profile / "profile.json").write_text(json.dumps(about | {"blocked_ns": 300 * MS}))
    assert make_table(profile).blocked == (150 * MS, 300 * MS)


@pytest.mark.parametrize("as_json", [False, True])
def test_xens_samples_show_where_time_passed_with_no_execution(tmp_path, as_json):
    names = "cpu domid vcpu job time_ns execution_ns instructions references misses status"
    times = [(5001, 1), (5002, 2), (5203, 3), (5204, 4)]
    rows = [[1, 1, 1, 0, now * MS, ms * MS, ms * MS, ms, ms, 0] for now, ms in times]
    text = "\n".join([names, *(" ".join(map(str, row)) for row in rows)])
    if as_json:
        text = json.dumps([dict(zip(names.split(), row, strict=True)) for row in rows])
    (tmp_path / "log").write_text(text)
    table = make_table(tmp_path / "log")
    assert (table.cells[1, 1].mean_ns, table.blocked.worst_ns) == (4 * MS, 200 * MS)
    assert table.counted == Counted.UNKNOWN


def test_xls_table_of_samples_is_read_to_the_nanosecond(tmp_path):
    text = """\
        cpu domid vcpu job         time  execution instructions references cache_misses traffic status
          1     1    1   0   1.000007ms 0.900001ms       900000       1000          100     200      0
          1     1    1   0 203.000010ms 2.900004ms      2900000       3000          300     600      0
    """  # noqa: E501
    (path := tmp_path / "log").write_text(text)
    table = make_table(path)
    assert (table.cells[1, 1].mean_ns, table.blocked.worst_ns) == (2_900_004, 200 * MS)

    path.write_text(text.replace("0.900001ms", "900.0us"))
    with pytest.raises(DnaError, match="every sample needs a number"):
        make_table(path)


def test_perfs_sleeping_intervals_are_blocked_time(tmp_path):
    counts = ["9000000,,instructions,10000000"] * 3 + ["<not counted>,,instructions,0"] * 2
    rows = (f"{n / 100:.9f},{count},100.00,,\n" for n, count in enumerate(counts * 2, 1))
    (tmp_path / "log").write_text("".join(rows))
    assert make_table(tmp_path / "log").blocked == (20 * MS, 20 * MS)


def test_work_that_differs_between_configurations_makes_no_table(profile, tmp_path):
    for ways, windows in ((10, 13), (20, 10)):
        write_run(profile, Run(ways, 20, 0), profiled(windows), np.zeros(windows))
    said = dna_refuses("phases", profile, "-o", tmp_path / "t.dna")
    assert "10,000,000 instructions at 20 x 20, and 13,000,000 at 10 x 20" in said

    runs = {(ways, 1): [steady((60 if ways == 2 else 10, MS))] for ways in (2, 5, 10, 20)}
    with pytest.raises(DnaError, match="does not do the same work"):
        make_table(Measurements.from_arrays("varies", runs))


def test_the_timer_ticks_of_a_slow_run_are_not_varying_work():
    fast = WorkDone("fast", 10 * MS, 10 * MS)
    require_same("job", [fast, WorkDone("throttled", 12.5 * MS, 1000 * MS)])
    with pytest.raises(DnaError, match="same work"):
        require_same("job", [fast, WorkDone("longer", 12.5 * MS, 12.5 * MS)])


@pytest.mark.parametrize("policy", ["even", "dna"])
@pytest.mark.parametrize(
    ("variation", "holds_core", "finish_ms"),
    [(0, False, [30, 15]), (1, False, [40, 15]), (0, True, [30, 45])],
)
def test_a_blocked_job_leaves_its_core_to_the_next(policy, variation, holds_core, finish_ms):
    tasks = [
        Periodic(
            load(table), 0, 0, ms * MS, ms * MS, np.full(2, variation), 0, holds_core=holds_core
        )
        for table, ms in ((sleeper("a", 10, 20, 30), 100), (sleeper("b", 15, 0), 150))
    ]
    jobs, _ = simulate(policy, native.Limits(), 1, tasks)
    assert jobs["finish_ns"][::2] / MS == pytest.approx(finish_ms, abs=1e-3)
    assert jobs["finish_ns"][1] / MS == pytest.approx(100 + finish_ms[0], abs=1e-3)
    assert jobs["execution_ns"] / MS == pytest.approx([10, 10, 15, 15], abs=1e-3)


def experiment(folder, policy, *tasks):
    write_table(with_memory(sleeper("nap", 14, 200)), folder / "nap.dna")
    write_table(with_memory(sleeper("busy", 100, 0)), folder / "busy.dna")
    text = f'tables = ["nap.dna", "busy.dna"]\npolicies = ["{policy}"]\nduration_s = 1\n'
    text += "".join(f'[[tasks]]\ntable = "{name}"\ncore = 0\n{timing}\n' for name, timing in tasks)
    (folder / "e.toml").write_text(text)
    return folder / "e.toml"


@pytest.mark.parametrize("policy", ["vc2m", "dna"])
@pytest.mark.parametrize(
    ("periods", "verdict"),
    [
        ({"nap": 100}, "unlikely"),
        ({"nap": 220}, "schedulable"),
        ({"nap": 400, "busy": 400}, "likely"),
        # This fits only if busy runs during the nap, and equal deadlines do not promise that.
        ({"nap": 300, "busy": 300}, "unknown"),
    ],
)
def test_check_passes_only_what_is_safe_wherever_a_job_blocks(tmp_path, policy, periods, verdict):
    path = experiment(tmp_path, policy, *((n, f"period_ms = {ms}") for n, ms in periods.items()))
    result = invoke("check", path)
    if policy == "dna" and verdict == "schedulable":
        verdict = "likely"
    assert result.stdout.splitlines()[1].split()[3] == verdict
    assert result.exit_code == 3 * (verdict != "schedulable")


def test_a_period_from_a_utilisation_has_room_for_blocked_time(tmp_path):
    (task,) = read_plan(experiment(tmp_path, "dna", ("nap", "utilization = 0.5"))).taskset(0, 0)
    assert task.period_us == 428_000
