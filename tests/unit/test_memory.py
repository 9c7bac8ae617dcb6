# SPDX-License-Identifier: GPL-2.0-only
"""Each phase's use of memory, and the latency curve, from measurements to tables."""

import json
import shutil
from dataclasses import replace
from subprocess import CompletedProcess
from types import SimpleNamespace

import numpy as np
import pytest

from dna_core.findings import Findings
from dna_phasegen import LatencyCurve, Measurements, align, make_table, read_table, write_table
from dna_phasegen.grid import complete
from dna_profiler import latency
from dna_profiler.hogs import Load
from dna_profiler.xl_samples import measured, real_write_backs
from dna_tables.table import MemoryUse, spans
from dna_targets.target import Targets
from helpers import ROOT, SHIPPED, dna, dna_refuses, invoke, rows_of
from helpers import make_table as made_up

DATA = ROOT / "tests/data"


def run(misses, slowed=1):
    """20 million instructions that miss seldom, and then 4 million that miss often."""
    computing, reading = [1e6, 1e6, 50, 10], [1e6, 2e5 / slowed, 9000, misses / slowed]
    return np.array([computing] * 20 + [reading] * 20 * slowed)


def table_of(runs, said=None):
    return make_table(Measurements.from_arrays("mine", runs), report=(said or [None]).append)


def totals(cell):
    lengths = [last - first + 1 for first, last, _ in spans(cell.phases)]
    return tuple(np.array(lengths) @ np.array(cell.memory)[:, :2] / 1e6)


def test_each_phase_has_its_own_misses_and_the_time_that_bandwidth_would_save():
    cells = table_of({(1, 1): [run(4000, slowed=4)], (1, 4): [run(3000), run(5000)]}).cells
    assert cells[1, 4].memory == ((10, 10, 0), (20_000, 20_000, 0))
    assert cells[1, 1].memory == ((10, 10, 0), (20_000, 20_000, 750_000))
    assert cells[1, 2].memory == ((10, 10, 0), (20_000, 20_000, 500_000))


def test_misses_are_interpolated_between_ways_and_copied_beyond_them():
    measurements = Measurements.from_arrays("mine", {(1, 1): [run(4000)], (4, 1): [run(2000)]})
    cells = make_table(measurements, grid=(5, 2), report=[].append).cells
    assert [cells[ways, 2].memory[1].misses for ways in (1, 2, 5)] == [20_000, 15_000, 10_000]


def test_a_window_with_no_count_is_an_average_one_and_a_run_with_none_leaves_no_memory_use():
    gappy = np.array([[1e6, 1e6, 50, 10]] * 9 + [[1e6, 1e6, np.nan, np.nan]])
    assert table_of({(1, 1): [gappy]}).cells[1, 1].memory == ((10, 10, 0),)

    said = [""]
    table = table_of({(1, 1): [run(4000)], (2, 1): [run(4000)[:, :2]]}, said)
    assert not any(cell.memory for cell in table.cells.values())
    assert "no misses counted" in said[1] and "2 x 1" in said[1]


def test_merging_and_aligning_keep_every_configurations_misses_and_lines():
    many = made_up(lambda w, b: [(n * 10**6, 1e9 + n * 7 % 5 * 1e8) for n in range(1, 201)]).cells
    uses = tuple(MemoryUse(n * 100, n * 150, 0) for n in range(200))
    many = {config: replace(cell, memory=uses) for config, cell in many.items()}
    merged = complete(many, (20, 20), Findings())[3, 3]
    assert len(merged.phases) < 200
    assert totals(merged) == pytest.approx(totals(many[3, 3]), rel=1e-4)

    before = read_table(SHIPPED / "sort.dna")
    after = align(before, 10)
    assert after.latency == before.latency
    for config, cell in after.cells.items():
        assert totals(cell) == pytest.approx(totals(before.cells[config]), rel=1e-3)
    assert max(use.throttled for use in after.cells[1, 1].memory) > 800_000


def test_a_version_1_profile_gives_lines_that_are_its_misses_and_no_curve():
    table = make_table(DATA / "profile-version-1", report=[].append)
    rows = rows_of(DATA / "profile-version-1/runs/w10-b20-r000.csv")
    misses = sum(int(row["misses"]) for row in rows)
    assert totals(table.cells[10, 20]) == pytest.approx((misses, misses), rel=1e-3)
    assert table.latency == LatencyCurve()


def test_a_version_2_profile_gives_its_lines_at_the_bus_and_its_curve(tmp_path):
    dna("phases", DATA / "profile-version-2", "-o", tmp_path / "t.dna")
    table = read_table(tmp_path / "t.dna")
    rows = rows_of(DATA / "profile-version-2/runs/w01-b20-r000.csv")
    counted = [sum(int(row[key]) for row in rows) for key in ("misses", "bus_lines", "traffic")]
    assert counted[0] < counted[1] < counted[2]
    assert totals(table.cells[1, 20]) == pytest.approx(counted[:2], rel=1e-3)
    stored = json.loads((DATA / "profile-version-2/profile.json").read_text())["latency"]
    assert json.loads(json.dumps(table.latency._asdict())) == stored and stored["points"]


@pytest.mark.parametrize(
    ("curve", "reason"),
    [
        ("fast", "check its latency curve"),
        ({"cores": 4, "miss_ns": 60, "points": [[100]]}, "check its latency curve"),
        ({"cores": 4, "miss_ns": 60, "points": [[n, 1] for n in range(1, 10)]}, "check its"),
        ({"cores": 4, "miss_ns": 60, "points": [[200, 1], [100, 2]]}, "must rise"),
        ({"cores": -4, "miss_ns": 60, "points": [[200, 1]]}, "too large for a table"),
    ],
)
def test_a_damaged_curve_is_refused(tmp_path, curve, reason):
    folder = shutil.copytree(DATA / "profile-version-1", tmp_path / "profile")
    about = json.loads((folder / "profile.json").read_text()) | {"latency": curve}
    (folder / "profile.json").write_text(json.dumps(about))
    assert reason in dna_refuses("phases", folder, "-o", tmp_path / "t.dna")


def host_with(cpus, classes):
    """In place of a connection: a dom0 with one socket, which answers only these commands."""
    replies = {
        "dna-info": json.dumps({"classes": classes}),
        "info": "".join(f"{cpu}: {cpu} 0 0\n" for cpu in range(cpus)),
        "cpupool-list": f"Name CPU list\nPool-0 {','.join(map(str, range(cpus)))}\n",
    }

    def run(argv, _):
        return CompletedProcess(argv, 0, replies[argv[1]])

    return lambda _: SimpleNamespace(run=run, close=lambda: None)


@pytest.mark.parametrize(
    ("cpus", "classes", "ways", "cores"),
    [(9, 16, 20, 4), (4, 16, 20, 3), (9, 4, 20, 3), (9, 16, 5, 2)],
)
def test_the_load_comes_from_as_many_cores_as_a_host_can_spare(
    monkeypatch, cpus, classes, ways, cores
):
    monkeypatch.setattr(latency, "Ssh", host_with(cpus, classes))
    assert latency.usable_cores(Targets(("ssh://made-up",)), ways) == cores


def test_a_host_that_cannot_load_its_bus_gives_no_curve_and_says_so(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(latency, "Ssh", host_with(cpus=2, classes=16))
    curve = latency.measure_latency(None, Targets(("ssh://made-up",)), {"platform": {"ways": 20}})
    assert curve == LatencyCurve() and "no latency curve" in capsys.readouterr().err

    folder = shutil.copytree(DATA / "profile-version-1", tmp_path / "profile")
    about = json.loads((folder / "profile.json").read_text())
    about |= {"version": 2, "latency": curve._asdict()}
    (folder / "profile.json").write_text(json.dumps(about))
    assert "no latency curve" in invoke("phases", folder, "-o", tmp_path / "t.dna").stderr
    assert "Latency: not known" in dna("show", tmp_path / "t.dna")


@pytest.mark.parametrize(("monitored", "lines"), [(125, [50, 70]), (0, [40, 60]), (999, [80, 100])])
def test_the_monitor_scales_only_the_write_backs(monitored, lines):
    keys = "execution_ns", "time_ns", "instructions", "references", "misses", "traffic"
    rows = (9, 9, 5, 0, 40, 80), (18, 18, 10, 0, 100, 180)
    real = real_write_backs({"misses": 100, "traffic": 200, "monitored": monitored})
    windows = measured([dict(zip(keys, row, strict=True)) for row in rows], 0, real).windows
    assert windows[:, 3:].T.tolist() == [[40, 60], [80, 100], lines]


def test_the_curve_is_what_company_adds_to_a_miss_and_ignores_a_stall():
    def samples(cores, gap):
        """An instruction takes 2 ns. A miss takes 80, and in company 400 / gap more."""
        each_ns = 80 + 2 * gap + (cores > 1) * 400 // gap
        for cpu in range(cores):
            for n in range(100):
                ns = n * 1000 * each_ns + 10**5 * (cpu == 2 and n > 80)
                yield {
                    "cpu": cpu,
                    "time_ns": ns,
                    "instructions": n * 1000 * gap,
                    "misses": n * 1000,
                }

    loads = [(cores, gap) for cores in (1, 3) for gap in latency.PASSES]
    curve = latency.curve_of({Load(f"paced-reads-{g}", n): [*samples(n, g)] for n, g in loads}, 3)
    # The last gap moves less than the one before, so it adds no point.
    gaps = list(latency.PASSES)[:-1]
    points = tuple((round(3 * 64_000 / (80 + 2 * g + 400 // g)), 400 // g) for g in gaps)
    assert curve == LatencyCurve(3, 80, points)


def test_show_prints_memory_use_and_the_curve(tmp_path):
    table = table_of({(1, 1): [run(4000, slowed=4)], (1, 2): [run(4000)]})
    write_table(replace(table, latency=LatencyCurve(4, 60, ((9, 1), (1500, 99)))), tmp_path / "t")
    summary = dna("show", tmp_path / "t")
    assert "Memory:  80,200 misses and 80,200 lines with 1 way\n" in summary
    assert "Latency: 60 ns a miss, and 99 ns more when 4 cores read 1500 MB/s\n" in summary
    assert dna("show", tmp_path / "t", "--memory").splitlines()[:3] == [
        "ways,bandwidth,first,last,misses,lines,throttled",
        "1,1,1,20000000,10,10,0",
        "1,1,20000001,24000000,20000,20000,750000",
    ]
    assert "Memory:  not known" in dna("show", DATA / "version-1.dna")
    assert "holds no misses" in dna_refuses("show", DATA / "version-1.dna", "--memory")
