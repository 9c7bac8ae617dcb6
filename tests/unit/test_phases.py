# SPDX-License-Identifier: GPL-2.0-only
import shutil

import numpy as np
import pytest

from dna_allocator.native import MAX_PHASES
from dna_phasegen.cluster import best_by_rank, candidate_ks
from dna_phasegen.grid import complete
from dna_phasegen.phases import find_phases
from dna_phasegen.table import read_table, run_time_ns
from helpers import ROOT, dna, dna_refuses, make_table

# Windows, and the instructions, references and misses in each.
PLANTED = [(20, (900_000, 1000, 50)), (30, (200_000, 30_000, 9000)), (15, (550_000, 15_000, 100))]


def planted_run(seed):
    noise = np.random.default_rng(seed)
    rows = [[10**6, *noise.normal(1, 0.005, 3) * mean] for n, mean in PLANTED for _ in range(n)]
    return np.array(rows, dtype=np.int64)


@pytest.fixture
def profile(tmp_path):
    return shutil.copytree(ROOT / "tests/data/profile-version-1", tmp_path / "profile")


def test_k_runs_from_2_to_30_and_to_at_most_a_fifth_of_the_windows():
    assert [list(candidate_ks(n)) for n in (9, 10, 24)] == [[], [2], [2, 3, 4]]
    assert candidate_ks(10**6) == range(2, 31)


def test_ranks_are_combined_and_a_tie_goes_to_the_largest_k():
    assert best_by_rank([0.1, 0.2, 0.9, 0.8], [1, 8, 9, 2]) == 1
    assert best_by_rank([0.1, 0.5], [1, 2]) == 1


@pytest.mark.parametrize("runs", [1, 4])
def test_planted_phases_are_found(runs):
    cell = find_phases([planted_run(seed) for seed in range(runs)])
    assert [phase.last for phase in cell.phases] == pytest.approx([18e6, 24e6, 32.25e6], rel=0.01)
    assert [phase.rate for phase in cell.phases] == pytest.approx([9e8, 2e8, 5.5e8], rel=0.02)


def test_phase_times_add_up_to_the_mean_run_time_even_with_stalled_windows():
    slow = np.insert(planted_run(1), [0, 30, 30, 65], [10**6, 0, 0, 0], axis=0)
    cell = find_phases([planted_run(0), slow])
    assert (cell.mean_ns, cell.worst_ns) == (67 * 10**6, 69 * 10**6)
    assert run_time_ns(cell.phases) == pytest.approx(cell.mean_ns, rel=1e-6)


@pytest.mark.parametrize("windows", [1, 9, 40])
def test_a_short_or_constant_run_is_one_phase(windows):
    cell = find_phases([np.tile([10**6, 5000, 0, 0], (windows, 1))])
    assert cell.phases == ((5000 * windows, 5 * 10**6),)


def test_too_many_phases_are_merged_to_fit_keeping_the_sharpest_change():
    def phases_at(ways, bandwidth):
        return [(n * 1000, (1e6 if n <= 77 else 9e6) + n % 7) for n in range(1, 201)]

    said, before = [], make_table(phases_at).cells
    after = complete(before, said.append)
    assert MAX_PHASES - 400 < sum(len(cell.phases) for cell in after.values()) <= MAX_PHASES
    assert 77_000 in [phase.last for phase in after[1, 1].phases]
    assert run_time_ns(after[1, 1].phases) == pytest.approx(before[1, 1].mean_ns, rel=1e-5)
    assert "merged" in said[0]


def test_a_stored_version_1_profile_becomes_a_table_whatever_the_workers(profile, tmp_path):
    for workers in (1, 2):
        dna("phases", profile, "--workers", workers, "-o", tmp_path / f"{workers}.dna")
    assert (tmp_path / "1.dna").read_bytes() == (tmp_path / "2.dna").read_bytes()

    table = read_table(tmp_path / "1.dna")
    assert table.platform.cpu.startswith("Emulated Xeon")
    assert [config for config, cell in table.cells.items() if cell.measured] == [(10, 20), (20, 20)]
    assert table.cells[19, 20].phases == table.cells[10, 20].phases


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("runs/w20-b20-r000.csv", "ns,instructions,references,misses\n1,2,x,4\n", "line 2"),
        ("runs/w20-b20-r000.csv", "", "header"),
        (
            "runs/w20-b20-r000.csv",
            "ns,instructions,references,misses\n5,0,0,0\n",
            "no instructions",
        ),
        ("profile.json", "{", "damaged"),
        ("profile.json", '{"format": "dna-profile", "version": 2}', "version 2"),
    ],
)
def test_a_damaged_profile_is_named(profile, tmp_path, name, content, reason):
    (profile / name).write_text(content)
    message = dna_refuses("phases", profile, "--workers", 1, "-o", tmp_path / "t.dna")
    assert name in message and reason in message
    assert not (tmp_path / "t.dna").exists()


def test_an_unfinished_sweep_needs_the_option(profile, tmp_path):
    (profile / "runs/w10-b20-r000.csv").unlink()
    assert "1 runs to go" in dna_refuses("phases", profile, "-o", tmp_path / "t.dna")
    dna("phases", profile, "--partial", "--workers", 1, "-o", tmp_path / "t.dna")
    assert read_table(tmp_path / "t.dna").cells[20, 20].measured
