# SPDX-License-Identifier: GPL-2.0-only
"""`dna phases` on each kind of input."""

import itertools
import shutil

import pytest

from dna_phasegen import read_measurements, read_table
from helpers import ROOT, dna, dna_refuses, invoke

# Nanoseconds, instructions, requests and misses: uneven, and with a short last window.
WINDOWS = [(5_000_000, 9_000_000, 800, 70)] * 8 + [(6_000_000, 1_200_000, 900, 60)] * 7
WINDOWS += [(500_000, 100_000, 5, 0)]
PHASES = ["1,72000000,1800000000", "72000001,80500000,200000000"]
CSV = "ns,instructions,references,misses\n" + "".join(
    ",".join(map(str, window)) + "\n" for window in WINDOWS
)
SWEEP = "ways,bandwidth,run," + CSV.splitlines(True)[0]
SWEEP += "".join(f"1,1,{run},{row}" for run in (1, 2) for row in CSV.splitlines(True)[1:])
TOTALS = list(itertools.accumulate(window[1] for window in WINDOWS))
LOG = "".join(
    f"(XEN) idx: {n} time: {ns} insn: {count} insn_sum: {total} L3_Req: {req} L3_Miss: {miss}\n"
    for n, ((ns, count, req, miss), total) in enumerate(zip(WINDOWS, TOTALS, strict=True), 1)
)
EVENTS = ("instructions", "cache-references", "cache-misses")


def perf(row="{t},{n},,{e},4999000,100.00,,", events=EVENTS):
    ends = itertools.accumulate(window[0] for window in WINDOWS)
    return "".join(
        row.format(t=f"{end / 1e9:16.9f}", n=n, e=event) + "\n"
        for end, window in zip(ends, WINDOWS, strict=True)
        for n, event in zip(window[1:], events, strict=False)
    )


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode(errors="surrogateescape"))
    return folder


def phases_of(tmp_path, text):
    source = write(tmp_path, {"in/w1-b1.txt": text}) / "in"
    result = invoke("phases", source, "-o", tmp_path / "t.dna")
    assert result.exit_code == 0, result.stderr
    rows = dna("show", tmp_path / "t.dna", "--csv").splitlines()[1:]
    return [row.removeprefix("1,1,") for row in rows], result.stderr


@pytest.fixture
def profile(tmp_path):
    return shutil.copytree(ROOT / "tests/data/profile-version-1", tmp_path / "profile")


SAME = {
    "csv": CSV,
    "semicolons": "\ufeffRun of 3 May;;;\r\n\r\n" + CSV.upper().replace(",", ";") + ";;;\r\n",
    "milliseconds": CSV.replace("ns,i", "Time (ms),i")
    .replace("\n500000,", "\n0.5,")
    .replace("000000,9", ".000,9")
    .replace("000000,1", ",1"),
    "savetxt": "# " + CSV.replace("9000000", "9.000000000000000000e+06"),
    "sweep": SWEEP,
    "named runs": SWEEP.replace("\n1,1,1,", "\n1,1,a,").replace("\n1,1,2,", "\n1,1,b,"),
    "log": LOG,
    "stamped log": LOG.replace("(XEN)", "(XEN) [ 12.5]").replace("\n", "\r\n"),
    "log of two runs": LOG + LOG,
    "perf": perf(),
    "perf -o --append": 2 * ("# started on Fri Dec 25\n\n" + perf()),
    "perf, saved again": perf('"{t}", "{n}", , "{e}", 4999000, 100.00').upper(),
    "perf -x ;": perf().replace(",", ";"),
    "perf in German": perf("{t},{n},,{e}:u,4999000,100,00,0,95,insn per cycle"),
    "perf -r": perf("{t},{n},,{e},0.00%,4999000,100.00,,"),
    "perf -A": perf("{t},CPU3,{n},,{e},4999000,100.00,,"),
    "perf --per-core": perf("{t},S0-D0-C3,2,{n},,{e},4999000,100.00,,"),
    "perf --per-thread": perf("{t},gzip-412,{n},,{e},4999000,100.00,,"),
    "perf with metrics": perf(
        "{t},{n},,{e},4999000,100.00,,\n{t},,,,,0.12,stalled cycles per insn\n"
        "{t},4,98,msec,task-clock,4980000,100,00,0,996,CPUs utilized"
    ),
    "raw events": perf(
        events=("r00c0", "cpu/event=0x2e,umask=0x4f/u", "cpu/event=0x2e,umask=0x41/")
    ),
    "perf -G": perf("{t},{n},,{e},/my.slice,4999000,100.00,,"),
    "after a progress bar": perf("50% done{t},{n},,{e} [cpu],4999000,100.00,,"),
    "trials": SWEEP.replace("ways,bandwidth,run", "Cache ways,BW,Trial"),
    "user and kernel": perf("{t},0,,{e}:k,4999000,100.00,,\n{t},{n},,{e}:u,4999000,100.00,,"),
    "hybrid CPU": perf(
        "{t},<not counted>,,cpu_atom/{e}/,0,0.00,,\n{t},{n},,cpu_core/{e}:u/,4999000,100.00,,"
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_every_form_gives_the_same_windows_and_phases(tmp_path, name):
    rows, said = phases_of(tmp_path, SAME[name])
    assert rows == PHASES and "note" not in said
    for run in read_measurements(tmp_path / "in").runs(1, 1):
        assert list(map(tuple, run.tolist())) == WINDOWS


LINES = LOG.splitlines(True)
ASLEEP = "".join(f"     0.005000000,<not counted>,,{event},0,100.00,,\n" for event in EVENTS)
REPAIRED = {
    "other console lines were skipped": "boot\n\udcff\n" + LOG.replace("70\n", "70\n(XEN) hi\n"),
    "lost windows were rebuilt": "".join(LINES[:2] + LINES[3:]),
    "repeated lines were dropped": "".join(LINES[:4] + LINES[3:]),
    "cut short was dropped": LOG + "(XEN) idx: 17 time: 50",
    "insn_sum disagrees": LOG.replace("insn_sum: 18000000", "insn_sum: 5"),
    "no column of references or misses": "ns,instructions\n"
    + "".join(f"{ns},{n}\n" for ns, n, *_ in WINDOWS),
    "not perf's counts": perf() + "the program's own words\n",
    "were ignored": CSV.replace("references", "colour"),
    "asleep or preempted": perf().replace("4999000", "1000000"),
    "both kinds of core": perf(
        "{t},{n},,cpu_atom/{e}/,2500000,50.00,,\n{t},{n},,cpu_core/{e}/,2500000,50.00,,"
    ),
    "multiplexing left out": perf().replace(
        "0.015000000,9000000,,instructions,4999000,100.00",
        "0.015000000,<not counted>,,instructions,0,0.00",
    ),
    "counts are estimates": perf().replace("100.00", "66.20"),
    "did not count the cache's misses": perf(events=EVENTS[:2])
    + "     0.082500000,<not supported>,,cache-misses,0,100.00,,\n",
    "<not counted> were dropped": ASLEEP
    + "".join(f"{float(line[:16]) + 0.005:16.9f}{line[16:]}" for line in perf().splitlines(True)),
}


@pytest.mark.parametrize("note", REPAIRED)
def test_a_repair_is_reported_and_leaves_the_phases_as_they_were(tmp_path, note):
    rows, said = phases_of(tmp_path, REPAIRED[note])
    assert rows == PHASES
    assert note in said and note in dna("show", tmp_path / "t.dna")


UNREADABLE = {
    "line 4: instructions is 'x'": CSV.replace(CSV.split()[1], "5,5,5,5", 2).replace(
        "9000000", "x", 1
    ),
    "line 2: there are 6 fields": CSV.replace("9000000", "9,000,000"),
    "line 2: instructions is '9.000', where": CSV.replace("9000000", "9.000"),
    "line 2: ns is '-5000000'": CSV.replace("\n5", "\n-5"),
    "Name it by its unit": CSV.replace("ns,i", "time,i"),
    "both give the instructions": CSV.replace("references", "insn"),
    "times look like running totals": "ms,instructions\n"
    + "".join(f"{5 * n},7\n" for n in range(1, 9)),
    "instructions look like running": "ms,insn\n" + "".join(f"5,{n}\n" for n in TOTALS),
    "line 18: the header comes again": CSV + CSV,
    "Is its time in the right unit": "ns,instructions\n5,9000000\n",
    "use dna import": "ways,bandwidth,first,last,rate\n1,1,1,5,5\n",
    "a header and no windows": CSV.split()[0],
    "no time or no instructions": "ns,instructions\n5,0\n",
    "the file is empty": "",
    "line 1: expected UTF-8 text": CSV.encode("utf-16").decode(errors="surrogateescape"),
    "line 2: 40 ways": SWEEP.replace("\n1,1,1", "\n40,1,1", 1),
    "its name says 1 x 1": SWEEP.replace("\n1,1,2", "\n2,1,2"),
    "line 4: 1 x 1 comes again": "ways,bandwidth,ns,insn\n1,1,5,5\n2,1,5,5\n1,1,5,5\n",
    "line 3: this window is damaged": LOG.replace("insn_sum: 27000000", "insn_sum: (XEN) hi"),
    "line 3: idx 2 follows 3": "".join([LINES[0], LINES[2], LINES[1]]),
    "line 1: instructions is <not supported>": perf("{t},<not supported>,,{e},0,100.00,,"),
    "no count of instructions": perf(events=("cycles",)),
    "line 2: this row is damaged": perf().replace(",800,", ",8o0,", 1),
    "line 1: this interval has no row": perf().replace("instructions", "instructoins", 1),
    "line 2: instructions comes twice": perf(events=("instructions",) * 2),
}


@pytest.mark.parametrize("reason", UNREADABLE)
def test_unreadable_input_is_named_and_the_old_table_stays(tmp_path, reason):
    phases_of(tmp_path, CSV)
    before = (tmp_path / "t.dna").read_bytes()
    write(tmp_path, {"in/w1-b1.txt": UNREADABLE[reason]})
    message = dna_refuses("phases", tmp_path / "in", "-o", tmp_path / "t.dna")
    assert "w1-b1.txt" in message and reason in message
    assert (tmp_path / "t.dna").read_bytes() == before


@pytest.mark.parametrize(
    "name", ["w3-b2-run1.csv", "gzip_W03B02.txt", "ways=3/bandwidth=2/1", "fft/7_144/a_raw.txt"]
)
def test_a_path_names_its_configuration(tmp_path, name):
    write(tmp_path, {name: CSV, "README": "Measured on Friday", ".hidden": CSV})
    assert list(read_measurements(tmp_path).sources) == [(3, 2)]


def test_a_sweep_in_one_file_is_read_whatever_the_order_of_its_rows(tmp_path):
    rows = [
        f"{n},{w},2,{ns},{count}\n" for n, (ns, count, *_) in enumerate(WINDOWS) for w in (1, 4)
    ]
    write(tmp_path, {"all.csv": "window,ways,bandwidth,ns,insn\n" + "".join(reversed(rows))})
    dna("phases", tmp_path / "all.csv", "-o", tmp_path / "t.dna")
    assert f"4,2,{PHASES[0]}\n" in dna("show", tmp_path / "t.dna", "--csv")
    cells = [row.split(",")[:3] for row in dna("show", tmp_path / "t.dna", "--cells").split()]
    assert [cell[:2] for cell in cells if cell[2] == "1"] == [["1", "2"], ["4", "2"]]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"gzip-w1-b1.csv": CSV, "xz-w2-b1.csv": CSV}, "two programs"),
        ({"w1-b1.csv": CSV, "other.csv": CSV}, "other.csv does not say at which configuration"),
        ({"w1/w2-b1.csv": CSV}, "more than one configuration"),
        ({"5_72/a.txt": LOG}, "MASK is 2^ways - 1"),
        ({"7_72/phases.txt": "1,1,5,5"}, "use dna import"),
        ({"README": "Nothing yet"}, "holds no profile"),
    ],
)
def test_an_ambiguous_folder_is_refused(tmp_path, files, reason):
    assert reason in dna_refuses("phases", write(tmp_path, files), "-o", tmp_path / "t.dna")


def test_the_output_cannot_replace_a_measurement(tmp_path):
    run = write(tmp_path, {"w1-b1.csv": CSV}) / "w1-b1.csv"
    assert all("the input" in dna_refuses("phases", path, "-o", run) for path in (run, tmp_path))
    assert run.read_text() == CSV


@pytest.mark.parametrize("method", ["segment", "paper"])
def test_a_stored_version_1_profile_gives_the_same_bytes_whatever_the_workers(
    profile, tmp_path, method
):
    for workers in (1, 2):
        table = tmp_path / f"{workers}.dna"
        dna("phases", profile, "--method", method, "--workers", workers, "-o", table)
    assert (tmp_path / "1.dna").read_bytes() == (tmp_path / "2.dna").read_bytes()

    table = read_table(tmp_path / "1.dna")
    assert table.platform.cpu.startswith("Emulated Xeon")
    assert [config for config, cell in table.cells.items() if cell.measured] == [(10, 20), (20, 20)]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("}", "", "damaged"),
        ('"version": 1', '"version": 2', "version 2"),
        ('"way_kib"', '"x"', "check its platform"),
        ('"runs"', '"x"', "check its plan"),
    ],
)
def test_a_damaged_manifest_is_named(profile, tmp_path, old, new, reason):
    (profile / "profile.json").write_text((profile / "profile.json").read_text().replace(old, new))
    message = dna_refuses("phases", profile, "-o", tmp_path / "t.dna")
    assert "profile.json" in message and reason in message


def test_an_unfinished_sweep_needs_the_option_and_a_small_grid_draws_a_note(profile, tmp_path):
    (profile / "runs/w20-b20-r000.csv").unlink()
    command = ("phases", profile, "-o", tmp_path / "t.dna")
    assert "runs to go: 1" in dna_refuses(*command)
    assert "--grid 20x20" in invoke(*command, "--partial").stderr
    assert "leave out" in dna_refuses(*command, "--partial", "--grid", "5x20")
    dna(*command, "--partial", "--grid", "20x20")
    assert read_table(tmp_path / "t.dna").grid == (20, 20)
