# SPDX-License-Identifier: GPL-2.0-only
"""Summaries, pictures and the Python interface."""

import re
from dataclasses import replace

import pytest

import dna_phasegen
from dna_phasegen import Measurements, make_table, plot, read_table, write_table
from dna_tables.table import run_time_ns
from helpers import ROOT, SHIPPED, dna, dna_refuses, steady


def by_title(figure, text):
    return [axes for axes in figure.axes if text in axes.get_title()]


def test_the_picture_shows_the_tables_own_numbers():
    table = read_table(SHIPPED / "controller.dna")
    figure = plot(table)
    assert "emulator" in figure.get_suptitle()

    # These are the measured configurations that are nearest to 10% and 90% of the machine.
    for axes, config in zip(by_title(figure, "phases in"), [(8, 1), (20, 20)], strict=True):
        (drawn,) = (patch.get_data() for patch in axes.patches if patch.get_label() == "phases")
        lasts, rates = zip(*table.cells[config].phases, strict=True)
        assert (*drawn.edges[1:] * 1e6, *drawn.values * 1e6) == pytest.approx((*lasts, *rates))
    for axes in by_title(figure, "The shared cache"):
        assert axes.get_legend_handles_labels()[1] == ["requests", "misses"]
    assert [len(axes.collections) > 1 for axes in by_title(figure, "clusters")] == [True, True]
    surface = by_title(figure, "Mean run time")[0].images[0].get_array()
    assert surface[0, 4] == pytest.approx(table.cells[5, 1].mean_ns / 1e6)


@pytest.mark.parametrize(
    ("kind", "start"), [("png", b"\x89PNG"), ("PDF", b"%PDF"), ("svg", b"<?x")]
)
def test_a_table_with_no_windows_is_drawn_too(tmp_path, kind, start):
    dna("show", ROOT / "tests/data/version-1.dna", "--plot", tmp_path / f"t.{kind}")
    assert (tmp_path / f"t.{kind}").read_bytes().startswith(start)


def test_an_unknown_kind_of_picture_is_refused(tmp_path):
    assert ".png" in dna_refuses("show", SHIPPED / "xz.dna", "--plot", tmp_path / "t.doc")


def test_a_users_origin_stays_text(tmp_path):
    table = make_table(Measurements.from_arrays("mine", {(1, 1): [steady((3000, 7))[:, :2]]}))
    table = replace(table, notes=table.notes | {"origin": "lab $\\x$ \x1b[2J"})
    write_table(table, tmp_path / "t.dna")
    assert "Origin:  lab $\\x$ ?[2J (arrays)" in dna("show", tmp_path / "t.dna")
    assert "$\\x$" in plot(table, tmp_path / "t.png").get_suptitle()
    assert (tmp_path / "t.dna").stat().st_size < 20_000


def test_the_summary_says_where_and_on_what():
    summary = dna("show", SHIPPED / "sort.dna")
    assert "emulator: Emulated Xeon" in summary and re.search(r" \d+ measured", summary)
    assert len(summary.splitlines()) < 22


def test_the_python_page_runs_and_covers_every_name(tmp_path, monkeypatch):
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in dna_phasegen.__all__ if f"`{name}" not in page] == []
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(import dna_phasegen.*?)```", page, re.DOTALL)[1], names)
    assert len(read_table("example.dna").cells[5, 3].phases) == 2


def test_align_gives_all_configurations_the_same_boundaries_and_keeps_their_times(tmp_path):
    out = tmp_path / "aligned.dna"
    dna("align", SHIPPED / "sort.dna", "--every", 10, "-o", out)
    before, after = read_table(SHIPPED / "sort.dna"), read_table(out)

    def boundaries(table):
        return {phase.last for cell in table.cells.values() for phase in cell.phases[:-1]}

    assert 5 < len(boundaries(after)) <= before.cells[20, 20].mean_ns / 1e7
    assert len(boundaries(before)) > 1000
    assert "at cuts 10" in dna("show", out)
    for config, cell in after.cells.items():
        assert cell.phases[-1].last == before.cells[config].phases[-1].last
        assert run_time_ns(cell.phases) == pytest.approx(cell.mean_ns, rel=1e-5)
    for every in ("0", "nan", "inf", "1e-9"):
        assert "at least" in dna_refuses("align", out, "--every", every, "-o", tmp_path / "x")
    assert "is the input" in dna_refuses("align", out, "-o", out)
