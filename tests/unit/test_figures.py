# SPDX-License-Identifier: GPL-2.0-only
"""dna figure: panels for a paper, and LaTeX tables."""

import re

import matplotlib
import pytest

from dna_report.analysis import Analysis
from dna_report.canvas import drawing
from dna_report.latex import escaped
from dna_report.panels import MEASURES, cdf_panel, measure_panel
from dna_report.paper import alone
from dna_report.policies import TABLES
from dna_report.series import Choice, read_folders
from dna_report.styles import styles_for
from helpers import ROOT, dna, dna_refuses

RESULTS = ROOT / "tests/data/results-version-2-emulator"
SCENARIOS = ROOT / "tests/data/scenarios-version-2"
AWKWARD = r"_a $x^$ \b & 5%"


@pytest.mark.parametrize(("width", "points"), [("ieee", 252), ("acm", 239.76)])
def test_a_panel_has_the_columns_width_and_embedded_fonts(tmp_path, width, points):
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight"}):
        dna("figure", "cdf", RESULTS, "--width", width, "-o", tmp_path / "f.pdf")
    data = (tmp_path / "f.pdf").read_bytes()
    assert float(re.search(rb"/MediaBox \[ 0 0 (\S+)", data)[1]) == pytest.approx(points)
    assert b"/FontFile2" in data and b"/Type3" not in data


@pytest.mark.parametrize("by", ["policy", "utilization", "cdf"])
def test_all_text_is_literal_legible_and_on_the_page(by):
    label = AWKWARD + " and a long tail" * 6
    analysis = Analysis.of(read_folders([RESULTS]), Choice(labels={"dna": label}))
    with drawing(for_print=True):
        panel = cdf_panel(analysis) if by == "cdf" else measure_panel(analysis, "sets-met", by)
        figure = alone(panel, analysis.target, 3.33)
        figure.draw_without_rendering()
        box = figure.get_tightbbox()
    texts = [text for text in figure.findobj(matplotlib.text.Text) if text.get_text()]
    assert {label, f"Target: {analysis.target}"} <= {" ".join(t.get_text().split()) for t in texts}
    assert min(text.get_fontsize() for text in texts) >= 8
    assert min(box.min) >= 0 and (box.max <= figure.get_size_inches()).all()


def test_no_two_curves_need_colour_to_be_told_apart():
    styles = styles_for(["dna"] * 20 + ["pace"] * 20 + ["mine", "vc2m"])
    marks = {(str(each["marker"]), each["mfc"] == "white") for each in styles}
    assert len(marks) == 42
    assert styles[-1] == styles_for(["vc2m"])[0]


def test_a_table_has_the_chosen_policies_in_order_with_their_labels(tmp_path):
    options = ("--policy", "dna", "--policy", "vc2m", "--label", "dna", AWKWARD)
    dna("figure", "summary", RESULTS, *options, "-o", tmp_path / "t.tex")
    text = (tmp_path / "t.tex").read_text()
    names = re.findall(r"^(.*?) & 1 & ", text, re.MULTILINE)
    assert names == [r"\_a \$x\textasciicircum{}\$ \textbackslash{}b \& 5\%", "vc2m"]
    assert "Target: emulator (" in text
    assert escaped("[1]--*\n") == "{[}1{]}-{}-{*} "


def test_scenarios_have_panels_too(tmp_path):
    dna("figure", "execution-time", SCENARIOS, "--label", "fixed", "Mine", "-o", tmp_path / "f.svg")
    assert "donor: Mine" in (tmp_path / "f.svg").read_text()


def test_the_help_and_the_manual_name_every_panel_and_table():
    for text in (dna("figure", "--help"), (ROOT / "docs/reports.md").read_text()):
        assert {*MEASURES, *TABLES} <= set(re.findall(r"[\w-]+", text))


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["misses"], "there is no panel 'misses'"),
        (["cdf", "--policy", "dan"], "matches none of these"),
        (["cdf", "--label", "dan", "X"], "is not the name of"),
        (["cdf", "--label", "dna", "vc2m"], "both be labelled"),
        (["cdf", "--label", "dna", "\N{CJK UNIFIED IDEOGRAPH-4E2D}"], "cannot be printed"),
        (["cdf", "--width", "nan"], "use ieee, acm"),
        (["cdf", "--utilization", "9"], "no finished task set at 9.0"),
        (["sets-met", "--by", "refill"], "do not vary by refill"),
        (["mean-reduction", "--policy", "dna"], "other than the baseline"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(tmp_path, words, reason):
    assert reason in dna_refuses("figure", *words, RESULTS, "-o", tmp_path / "f.pdf")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "file"), [("summary", "paper.tex"), ("cdf", "paper.pdf")])
def test_only_an_earlier_figure_is_replaced(tmp_path, name, file):
    for _ in range(2):
        dna("figure", name, RESULTS, "-o", tmp_path / file)
    (tmp_path / file).write_text("My paper")
    assert "exists and is not" in dna_refuses("figure", name, RESULTS, "-o", tmp_path / file)
    assert (tmp_path / file).read_text() == "My paper"
