# SPDX-License-Identifier: GPL-2.0-only
import json
import re

import pytest

from dna_allocator import native
from dna_experiments.experiment_file import read_experiment
from dna_tables.table import write_table
from helpers import ROOT, dna, dna_refuses, make_table


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(make_table(lambda w, b: [(1e6, 1e8 * w), (2e6, 1e8)]), tmp_path / "a@b.dna")
    write_table(make_table(lambda w, b: [(1e6, 1e6 * w + 1e5 * b)]), tmp_path / "meek.dna")


def cores(*words):
    return json.loads(dna("allocate", "--json", "--policy", *words))["cores"]


def test_json_has_a_legal_mask_for_every_core():
    assert cores("dna", "a@b.dna@0", "idle", "meek.dna@0") == [
        {"ways": 17, "bandwidth": 1, "mask": "0x1ffff"},
        {"ways": 0, "bandwidth": 0, "mask": "0xc0000"},
        {"ways": 3, "bandwidth": 19, "mask": "0xe0000"},
    ]


def test_the_policy_is_told_which_cores_are_busy(monkeypatch):
    allocator, seen = native.lib, []

    class Spy:
        def __getattr__(self, name):
            return getattr(allocator, name)

        def dna_decide(self, policy, state, shares):
            seen.append([core.busy for core in state.cores[0 : state.nr_cores]])
            return allocator.dna_decide(policy, state, shares)

    monkeypatch.setattr(native, "lib", Spy())
    cores("even", "a@b.dna@0", "idle", "meek.dna@0")
    assert seen == [[True, False, True]]


def test_every_policy_in_the_header_is_offered(tmp_path):
    header = (ROOT / "xen/common/sched/dna/alloc/policies.h").read_text()
    listed = re.findall(r"^DNA_POLICY\((\w+)\)", header, re.MULTILINE)
    listed.remove("static")  # Only an operator can give its shares.
    assert native.policies() == listed
    for policy in listed:
        assert dna("allocate", "--policy", policy, "meek.dna@0").startswith(f"{policy} shares 20")

    keys = f"tables = ['meek.dna']\npolicies = {listed}\nutilizations = [1]\nduration_s = 0.1"
    (tmp_path / "e.toml").write_text(keys)
    assert list(read_experiment(tmp_path / "e.toml").variants) == listed


def test_the_rates_are_at_the_minimums_at_the_share_and_with_the_whole_machine():
    lines = dna("allocate", "--policy", "even", "meek.dna@0", "meek.dna@0").splitlines()
    [heading, row] = [re.split(r"  +", line) for line in lines if re.match("core |0 ", line)]
    shown = dict(zip(heading, row, strict=True))
    assert [shown[key] for key in ("min rate", "rate", "max rate")] == ["3.1", "11.0", "22.0"]


def test_ways_move_just_after_a_phases_last_instruction():
    assert cores("dna", "a@b.dna@1e6", "meek.dna@0")[0]["ways"] == 17
    assert cores("dna", "a@b.dna@1000001", "meek.dna@0")[0]["ways"] == 3


def test_a_rescue_is_explained():
    text = dna("allocate", "--policy", "DADNA", "a@b.dna@0", "meek.dna@0:100")
    assert "core 1: +7 ways, +0 bandwidth (it would miss its deadline)" in text


def test_a_lost_job_is_explained():
    text = dna("allocate", "--policy", "dadna", "a@b.dna@0", "meek.dna@0:5ms")
    assert "core 1 misses its deadline with all it could get" in text


def test_vc2m_takes_slacks_as_periods():
    assert cores("vc2m", "a@b.dna@0:1000", "meek.dna@0:50")[1]["ways"] == 17


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["meek.dna"], "expected TABLE.dna@INSTRUCTION"),
        (["meek.dna@-1"], "expected TABLE.dna@INSTRUCTION"),
        (["gone.dna@0"], "gone.dna: No such file"),
        (["meek.dna@0"] * 7, "too few ways"),
        (["--ways", 24, "meek.dna@0"], "does not cover 24 x 20"),
    ],
)
def test_bad_arguments(words, reason):
    assert reason in dna_refuses("allocate", "--policy", "dna", *words)
