# SPDX-License-Identifier: GPL-2.0-only
"""No command destroys a user's file, and each can replace its own earlier output."""

import shutil

import matplotlib
import pytest
from matplotlib.figure import Figure

import demo
from dna_core.errors import DnaError
from dna_core.files import locked, open_atomically
from dna_experiments.results import read_results
from dna_phasegen import plot, read_table, write_table
from dna_report.timeline import SHOWN_NS, draw_timeline
from helpers import ROOT, SHIPPED, dna, dna_refuses

DATA = ROOT / "tests/data"
TABLE, PROFILE = DATA / "version-1.dna", DATA / "profile-version-1"
RESULTS, SCENARIOS = DATA / "results-version-2-emulator", DATA / "scenarios-version-1"
FORMATS = ("png", "pdf", "svg")
MINE = b"ns,instructions\n5,7\n"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(path, data=MINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


@pytest.fixture
def experiment(tmp_path):
    text = f'tables = ["{SHIPPED}/xz.dna"]\npolicies = ["dna"]\nutilizations = [1]\nduration_s = 1'
    return put(tmp_path / "e.toml", text.encode())


def assert_refused(path, folder, *command):
    before = contents(folder)
    assert str(path) in dna_refuses(*command)
    assert contents(folder) == before


@pytest.mark.parametrize(
    "name",
    [
        *("jobs.csv", "decisions.csv", "results.json", "report.html", "timeline.png"),
        *("report", "report/cdf.csv", "report/latency.pdf"),
    ],
)
def test_run_refuses_before_it_starts(tmp_path, experiment, name):
    path = put(tmp_path / name)
    assert_refused(path, tmp_path, "run", experiment, "--timeline", "-o", tmp_path)


@pytest.mark.parametrize("name", ["jobs.csv", "report.html", "report/throughput.csv"])
def test_scenarios_refuse_before_they_boot_anything(tmp_path, name):
    path, file = put(tmp_path / name), ROOT / "scripts/examples/reclaim.toml"
    assert_refused(path, tmp_path, "run", file, "-o", tmp_path)


@pytest.mark.parametrize(
    ("source", "name"),
    [(RESULTS, "report.html"), (RESULTS, "report/cdf.pdf"), (SCENARIOS, "report/scenarios.csv")],
)
def test_report_writes_nothing_if_one_file_is_in_the_way(tmp_path, source, name):
    assert_refused(put(tmp_path / name), tmp_path, "report", source, "-o", tmp_path)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (("phases", PROFILE, "-o"), "b.csv"),
        (("phases", PROFILE, "-o"), "b.dna"),
        (("import", PROFILE, "-o"), "b.csv"),
        (("align", TABLE, "-o"), "b.csv"),
        (("show", TABLE, "--plot"), "b.png"),
        (("timeline", RESULTS, "-o"), "b.json"),
        (("timeline", RESULTS, "-o"), "b.svg"),
    ],
)
def test_a_single_output_spares_a_file_and_one_behind_a_link(tmp_path, command, name):
    assert_refused(path := put(tmp_path / name), tmp_path, *command, path)
    (link := tmp_path / f"link-{name}").symlink_to(name)
    assert_refused(link, tmp_path, *command, link)


def test_the_python_interface_spares_files_too(tmp_path):
    path = put(tmp_path / "b.png")
    for write in (write_table, plot):
        with pytest.raises(DnaError, match="exists and is not a"):
            write(read_table(TABLE), path)
    assert path.read_bytes() == MINE


def test_a_batch_repeats_exactly_and_leaves_other_files(tmp_path, experiment):
    for name in (".thesis.tex.part", ".jobs.csv.1.part", "report/notes.txt", "report/.a.1.part"):
        put(tmp_path / name)
    before, command = contents(tmp_path), ("run", experiment, "--timeline", "-o", tmp_path)
    dna(*command)
    put(tmp_path / "runs/.notes.txt.1.part")
    first = contents(tmp_path)
    dna(*command)
    assert before.items() < first.items() and contents(tmp_path) == first


def test_what_a_killed_batch_was_writing_is_removed(tmp_path):
    with open_atomically(tmp_path / "jobs.csv"):
        [name] = (path.name for path in tmp_path.iterdir())
    for left in (name, f"runs/{name}", f"report/{name}", "runs/.w03-b05-r000.csv.77.part"):
        put(tmp_path / left)
    with locked(tmp_path):
        assert list(contents(tmp_path)) == [tmp_path / "jobs.csv"]


@pytest.mark.parametrize("source", [RESULTS, SCENARIOS])
def test_a_report_replaces_an_earlier_one(tmp_path, source):
    dna("report", source, "-o", tmp_path)
    first = contents(tmp_path)
    for path, data in first.items():
        path.write_bytes(data + b"\n")
    dna("report", source, "-o", tmp_path)
    assert contents(tmp_path) == first


def test_a_link_is_followed_and_permissions_are_kept(tmp_path):
    (link := tmp_path / "link.dna").symlink_to(real := tmp_path / "elsewhere/real.dna")
    write_table(read_table(TABLE), link)
    real.chmod(0o600)
    write_table(read_table(SHIPPED / "xz.dna"), link)
    assert link.is_symlink() and read_table(real).name == "xz"
    assert real.stat().st_mode & 0o777 == 0o600

    real.chmod(0o444)
    assert "read-only" in dna_refuses("align", TABLE, "-o", link)
    (loop := tmp_path / "loop.dna").symlink_to("loop.dna")
    with pytest.raises(DnaError, match="loop"):
        write_table(read_table(TABLE), loop)


def test_an_empty_file_may_be_filled(tmp_path):
    write_table(read_table(TABLE), path := put(tmp_path / "made-by-mktemp", b""))
    assert read_table(path) == read_table(TABLE)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_picture_replaces_only_one_from_the_same_command(tmp_path, suffix):
    path, results = tmp_path / f"p.{suffix}", read_results(RESULTS)
    show, timeline = ("show", TABLE, "--plot", path), ("timeline", RESULTS, "-o", path)
    for inches in ((14, 4), (13, 4.5)):
        Figure(figsize=inches).text(0, 0, "My own").figure.savefig(path)
        assert_refused(path, tmp_path, *timeline)
    assert_refused(path, tmp_path, *show)

    outcomes = {run: results.outcome(run) for run in results.finished}
    drawn = draw_timeline(results, outcomes, (0, SHOWN_NS))
    drawn.set_size_inches(13, 1.3 + 3.6 * len(outcomes))  # Its size in version 0.1.0.
    for figure, own, other in ((plot(TABLE), show, timeline), (drawn, timeline, show)):
        figure.savefig(path, dpi=110)  # As version 0.1.0 saved it.
        unmarked = path.read_bytes()
        dna(*own)
        dna(*own)
        assert path.read_bytes() != unmarked
        assert_refused(path, tmp_path, *other)


def test_a_figure_from_the_first_release_is_replaced(tmp_path):
    path = put(tmp_path / "report/deadlines.pdf")
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure = matplotlib.figure.Figure()
        figure.suptitle(f"Target: {read_results(RESULTS).target}")
        figure.savefig(path)
    dna("report", RESULTS, "-o", tmp_path)
    assert b"/Creator (dna report)" in path.read_bytes()


def test_examples_are_restored_but_an_edited_one_is_kept(tmp_path):
    dna("example", tmp_path)
    first = contents(tmp_path)
    (tmp_path / "xz.dna").unlink()
    dna("example", tmp_path)
    assert contents(tmp_path) == first
    assert_refused(put(tmp_path / "paper.toml"), tmp_path, "example", tmp_path)


@pytest.fixture
def finished_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    folder = shutil.copytree(DATA / "results-version-2", tmp_path / "demo")
    shutil.copytree(PROFILE, folder / "sort-profile")
    return folder


def test_a_finished_demo_removes_only_its_own_measurements(finished_demo, experiment):
    mine = [put(finished_demo / name) for name in ("notes.txt", "sort-profile/a", "report/b.pdf")]
    demo.prepare(finished_demo)
    left = {path for path in contents(finished_demo) if path.suffix not in (".dna", ".toml")}
    assert left == set(mine)

    # A batch can start there, and is kept for as long as it is unfinished.
    dna("run", experiment, "-o", finished_demo)
    (finished_demo / "jobs.csv").unlink()
    unfinished = contents(finished_demo)
    demo.prepare(finished_demo)
    assert contents(finished_demo) == unfinished


@pytest.mark.parametrize("name", ["jobs.csv", "experiment.toml", "xz.dna", "runs/notes.txt"])
def test_the_demo_removes_nothing_if_a_users_file_is_in_the_way(finished_demo, name):
    put(finished_demo / name)
    before = contents(finished_demo)
    with pytest.raises(DnaError, match=name):
        demo.prepare(finished_demo)
    assert before.items() <= contents(finished_demo).items()


def test_the_demo_sets_the_simulators_misses_beside_those_that_were_stored(experiment, tmp_path):
    experiment.write_text(
        f'tables = ["{SHIPPED}/xz.dna"]\npolicies = ["even", "pace"]\nduration_s = 0.15\n'
        '[[tasks]]\ntable = "xz"\nperiod_ms = 50\n'
    )
    dna("run", experiment, "-o", tmp_path / "late")
    row = demo.side_by_side(read_results(tmp_path / "late")).splitlines()[-1]
    assert row.split()[1:] == ["3", "3", "(3)", "3", "(3)"]
