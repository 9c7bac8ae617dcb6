# SPDX-License-Identifier: GPL-2.0-only
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dna_allocator.native import Job, LoadedTable
from dna_core.errors import DnaError
from dna_tables.table import (
    Blocked,
    Counted,
    LatencyCurve,
    MemoryUse,
    Platform,
    from_bytes,
    read_table,
    run_time_ns,
    to_bytes,
    write_table,
)
from dna_workloads.catalogue import CATALOGUE
from helpers import ROOT, SHIPPED, make_table, patched

TABLE = replace(
    make_table(
        lambda w, b: [(100 * w, 1000 * b), (500, 7)], "tiny", (3, 2), Platform("A Xeon", 256, 70)
    ),
    notes={"target": "emulator"},
    counted=Counted.GUEST | Counted.XEN,
    blocked=Blocked(5, 9),
)
USES = MemoryUse(3, 5, 250_000), MemoryUse(2**32 - 1, 2**32 - 1, 10**6)
WITH_MEMORY = replace(
    TABLE,
    cells={config: replace(cell, memory=USES) for config, cell in TABLE.cells.items()},
    latency=LatencyCurve(4, 60, ((300, 0), (900, 0), (1500, 104))),
)
DATA = to_bytes(WITH_MEMORY)
CELLS, PHASES, MEMORY = 216, 216 + 6 * 24, 216 + 6 * 24 + 12 * 16


def test_a_stored_version_1_table_opens_whole_as_one_that_counted_only_the_guest():
    stored = read_table(ROOT / "tests/data/version-1.dna")
    assert stored == replace(TABLE, counted=Counted.GUEST, blocked=Blocked())


def test_a_stored_version_2_table_opens_whole_and_is_what_we_write():
    stored = ROOT / "tests/data/version-2.dna"
    assert read_table(stored) == WITH_MEMORY
    assert stored.read_bytes() == DATA


def test_memory_use_is_for_every_phase_or_for_none():
    assert from_bytes(to_bytes(TABLE)) == TABLE and not TABLE.knows_memory
    for memory in ((), USES[:1]):
        cells = WITH_MEMORY.cells | {(2, 2): replace(TABLE.cells[2, 2], memory=memory)}
        with pytest.raises(DnaError, match="every phase, or of none"):
            to_bytes(replace(TABLE, cells=cells))


@pytest.mark.parametrize("points", [((0, 0),), ((0, 5),), tuple((n, n) for n in range(1, 10))])
def test_a_curve_that_would_not_read_back_is_not_written(points):
    with pytest.raises(DnaError, match="at most 8 points, each with a load"):
        to_bytes(replace(TABLE, latency=LatencyCurve(4, 60, points)))


def test_every_truncation_is_refused():
    for size in range(1, len(DATA)):
        with pytest.raises(DnaError, match="truncated"):
            LoadedTable(DATA[:size])


def test_every_flipped_bit_is_refused():
    for bit in range(8 * len(DATA)):
        damaged = bytearray(DATA)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(DnaError):
            LoadedTable(bytes(damaged))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ((8, "<I", 0), "version"),
        ((8, "<I", 3), "version"),
        ((20, "<H", 0), "grid"),
        ((22, "<H", 33), "grid"),
        ((24, "<I", 65537), "65536 phases"),
        ((28, "<I", 2**32 - 1), "do not add up"),
        ((40, "32s", b"a b"), "name"),
        ((40, "32s", b"a" * 32), "name"),
        ((72, "48s", b"\x1b[2J"), "printable"),
        ((72, "48s", b"a" * 48), "printable"),
        ((120, "<Q", 2), "counted"),
        ((120, "<Q", 17), "counted"),
        ((120, "<Q", 2**32 + 1), "counted"),
        ((128, "<Q", 10), "blocked"),
        ((136, "<Q", 10**14 + 1), "blocked"),
        ((144, "<I", 0), "do not add up"),
        ((144, "<I", 3), "do not add up"),
        ((144, "<I", 17), "flag"),
        ((148, "<H", 1), "two cores"),
        ((150, "<H", 0), "a miss's time"),
        ((150, "<H", 60_001), "60 us"),
        ((152, "<II", 0, 0), "must rise"),
        ((156, "<I", 1), "must rise"),
        ((160, "<I", 300), "must rise"),
        ((168, "<I", 10**7 + 1), "10\\^7 MB/s"),
        ((172, "<I", 60_001), "60 us"),
        ((208, "<II", 2000, 200), "must rise"),
        ((MEMORY + 4, "<I", 2), "more misses than lines"),
        ((MEMORY + 8, "<I", 10**6 + 1), "throttled"),
        ((CELLS, "<Q", 0), "mean"),
        ((CELLS + 8, "<Q", 1), "worst"),
        ((CELLS + 16, "<I", 0), "no phases"),
        ((CELLS + 16, "<I", 2**32 - 1), "more phases"),
        ((CELLS + 5 * 24 + 16, "<I", 1), "no configuration"),
        ((PHASES, "<Q", 500), "out of order"),
        ((PHASES + 8, "<Q", 0), "rate"),
        ((PHASES + 8, "<Q", 10**12 + 1), "rate"),
        ((PHASES + 16, "<Q", 10**15 + 1), "10\\^15"),
        ((PHASES + 16, "<Q", 10**15), "10\\^5 seconds"),
    ],
)
def test_a_sound_checksum_does_not_excuse_bad_content(change, reason):
    with pytest.raises(DnaError, match=reason):
        LoadedTable(patched(DATA, *change))


@settings(max_examples=400)
@given(st.integers(CELLS, PHASES + 12 * 16 - 1), st.integers(0, 255))
def test_whatever_the_validator_accepts_means_the_same_to_c_and_python(offset, value):
    data = patched(DATA, offset, "B", value)
    try:
        job = Job(LoadedTable(data))
    except DnaError:
        return
    for config, cell in from_bytes(data).cells.items():
        assert job.rate(*config) == cell.phases[0].rate
        assert job.time_left(*config) == pytest.approx(run_time_ns(cell.phases), abs=3, rel=1e-12)


def test_a_table_that_xen_would_refuse_does_not_replace_a_good_one(tmp_path):
    path = tmp_path / "kept.dna"
    write_table(WITH_MEMORY, path)
    with pytest.raises(DnaError, match="rate"):
        write_table(make_table(lambda w, b: [(1, 10**13)]), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == DATA


@pytest.mark.parametrize("name", CATALOGUE)
def test_each_program_ships_a_whole_table_with_memory_use_and_worst_times(name):
    table = read_table(SHIPPED / f"{name}.dna")
    assert (table.name, table.grid, table.notes["target"]) == (name, (20, 20), "emulator")
    for cell in table.cells.values():
        assert run_time_ns(cell.phases) == pytest.approx(cell.mean_ns, rel=1e-4)
    assert table.knows_memory and table.latency.cores == 4 and table.notes["runs"] >= 3
    assert sum(cell.measured for cell in table.cells.values()) <= 12
    assert all(cell.worst_ns > cell.mean_ns for cell in table.cells.values())
    assert table.cells[1, 1].mean_ns > 2 * table.cells[20, 20].mean_ns
