# SPDX-License-Identifier: GPL-2.0-only
"""The parts of a table that say whether its jobs vary, start warm or were learnt."""

import itertools
import math
import struct
from dataclasses import replace

import pytest

from dna_allocator.native import LoadedTable
from dna_core.errors import DnaError
from dna_tables.table import from_bytes, read_table, to_bytes, write_table
from helpers import dna, make_table, patched, with_memory

BARE = make_table(lambda w, b: [(100_000, 10**8 * w), (400_000, 10**9)], "tiny", (3, 2))
LENGTHS = (0.25,) * 12 + (0.5,) * 3 + (1,)
VARYING = replace(with_memory(BARE), lengths=LENGTHS, is_warm=True)
FLAGS, AFTER_PHASES = 144, 216 + 6 * 24 + 12 * 16
AFTER_MEMORY = AFTER_PHASES + 12 * 12


@pytest.mark.parametrize("chosen", [*itertools.product((False, True), repeat=4)])
def test_each_part_has_its_documented_bit_and_place_and_reads_back(chosen):
    memory, varies, warm, learnt = chosen
    table = with_memory(BARE) if memory else BARE
    table = replace(table, lengths=LENGTHS * varies, is_warm=warm, is_learnt=learnt)
    data = to_bytes(table)
    assert data[FLAGS] == memory + 2 * varies + 4 * warm + 8 * learnt
    stored = struct.pack("<16H", *[1024] * 12, *[2048] * 3, 4096) * varies
    assert data[AFTER_MEMORY if memory else AFTER_PHASES :].startswith(stored + b"{")
    assert from_bytes(data) == table


def test_a_length_is_rounded_up_and_never_to_nothing():
    lengths = from_bytes(to_bytes(replace(BARE, lengths=(1e-9, *[0.3] * 14, 1)))).lengths
    assert lengths[:2] == (1 / 4096, 1229 / 4096)


@pytest.mark.parametrize(
    ("lengths", "reason"),
    [
        (LENGTHS[1:], "no lengths or 16"),
        ((*LENGTHS, 1), "no lengths or 16"),
        *(((bad, *LENGTHS[1:]), "above 0") for bad in (0, -1, 1.01, math.nan, math.inf)),
        ((0.3, *LENGTHS[1:]), "must not fall"),
        ((0.5,) * 16, "last of"),
    ],
)
def test_bad_lengths_are_not_written(tmp_path, lengths, reason):
    with pytest.raises(DnaError, match=reason):
        write_table(replace(BARE, lengths=lengths), tmp_path / "t.dna")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ((AFTER_MEMORY, "<H", 0), "above zero"),
        ((AFTER_MEMORY + 2, "<H", 1023), "must not fall"),
        ((AFTER_MEMORY + 28, "<H", 65535), "must not fall"),
        ((AFTER_MEMORY + 30, "<H", 4095), "4096"),
        ((AFTER_MEMORY + 30, "<H", 4097), "4096"),
        ((FLAGS, "<I", 5), "do not add up"),
        ((FLAGS, "<I", 7 + 16), "flag"),
        ((FLAGS, "<I", 7 + 2**31), "flag"),
    ],
)
def test_xen_refuses_bad_lengths_and_flags(change, reason):
    with pytest.raises(DnaError, match=reason):
        LoadedTable(patched(to_bytes(VARYING), *change))


def test_align_keeps_them(tmp_path):
    write_table(replace(VARYING, is_learnt=True), tmp_path / "t.dna")
    dna("align", tmp_path / "t.dna", "--every", 0.1, "-o", tmp_path / "aligned.dna")
    table = read_table(tmp_path / "aligned.dna")
    assert (table.lengths, table.is_warm, table.is_learnt) == (LENGTHS, True, True)


def test_the_summary_gives_the_spread_the_threads_and_the_settings(tmp_path):
    recipe = {"command": ["x"], "env": {"A": "b \x1b"}, "inputs": ["/i"], "files": ["/i", "/j"]}
    notes = {"program": recipe, "threads": 3, "runs": 2, "jobs": 64}
    write_table(replace(VARYING, notes=notes), tmp_path / "t.dna")
    lines = dna("show", tmp_path / "t.dna").splitlines()
    for start in (
        "Length:  400,000 instructions in the longest job",
        "Spread:  jobs have from 25% to 100% of that length, with median 25% and mean 34%",
        "Warm: ",
        "Threads: 3",
        "Env:     'A=b ?'",
        "Inputs:  /i",
        "Uses:    /j",
        "Profile: 2 runs of 64 jobs each",
    ):
        assert any(line.startswith(start) for line in lines), start
    assert lines[-1].split() == ["ways", "3", "0.63", "0.63"]


def test_a_learnt_table_with_no_notes_can_be_shown_in_every_way(tmp_path):
    cells = {c: replace(cell, measured=False) for c, cell in with_memory(BARE).cells.items()}
    write_table(replace(BARE, cells=cells, is_learnt=True), path := tmp_path / "t.dna")
    summary = dna("show", path)
    assert "Learnt: " in summary and not {"Warm:", "Spread:", "imported"} & {*summary.split()}
    for option, rows in {"--csv": 12, "--memory": 12, "--wcet": 6, "--cells": 6}.items():
        assert len(dna("show", path, option).splitlines()) == 1 + rows
    dna("show", path, "--plot", tmp_path / "t.svg")
    assert (tmp_path / "t.svg").read_bytes().startswith(b"<?xml")
