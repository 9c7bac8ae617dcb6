# SPDX-License-Identifier: GPL-2.0-only
"""`dna phases` on each kind of input."""

import gzip
import itertools
import re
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


def plain(mark=",", row="{t} {n:>18}      {e:<25} #    0.95  insn per cycle"):
    def grouped(found):
        return row.format(t=found[1], n=f"{int(found[2]):,}".replace(",", mark), e=found[3])

    rows = re.sub(r"(.{16}),(\d+),,([\w-]+),.*", grouped, perf())
    return "#           time             counts unit events\n" + rows


def as_json(place="", percent="100.00"):
    return perf(
        '{{"interval" : {t}, ' + place + '"counter-value" : "{n}.000000", "unit" : "", '
        '"event" : "{e}", "event-runtime" : 4999000, "pcnt-running" : ' + percent + "}}"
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
    "plain": plain(),
    "plain in C": plain(""),
    "plain in German": plain("."),
    "plain in French": plain("\u202f"),
    "plain with spaces": plain(" "),
    "plain in Switzerland": plain("\u2019"),
    "plain -A": plain(row="{t} CPU12   {n:>18}      {e}"),
    "plain --per-core": plain(" ", "{t} S0-D0-C3           2 {n:>18}      {e}"),
    "plain --per-thread": plain(row="{t}     Web Content-412    {n:>18}      {e}"),
    "plain -G -r": plain(row="{t} {n:>18}      {e}   my.slice   ( +-  3.10% )"),
    "plain with metrics": plain(
        row="{t} {n:>18}  {e}\n{t}      #  0.12  stalled\n{t}   4.98 msec task-clock # 0.9 CPUs"
    ),
    "perf -j": as_json(),
    "perf -j -A": as_json('"cpu" : "3", '),
    "perf -j in German": as_json(percent="100,00").replace('.000000"', ',000000"'),
    "perf -x with no unit": perf("{t},{n},{e}"),
    "perf -x with no running time": perf("{t},{n},,{e}"),
    "old perf -x -A -r": perf("{t};CPU0;{n};;{e};0.31%"),
    "perf -x with a space": perf("{t} {n}  {e} 4999000 100.00  "),
    "perf -x ::": perf().replace(",", "::"),
    "perf -x @": perf().replace(",", "@"),
    "perf in a spreadsheet": re.sub(r" *(\d\.\d+?)0+,(?=\d)", r"\1,", perf()),
    "perf with floats": perf("{t},{n:.6e},,{e},4999000.0,100.0,,"),
    "perf --per-cache": perf("{t},S0-D0-L3-ID0,8,{n},,{e},4999000,100.00,,"),
    "aliases": perf(events=("inst_retired.any:u", "LLC-read-refs", "LLC-misses")),
    "Arm": perf(events=("armv8_pmuv3_0/inst_retired/", "ll_cache_rd", "ll_cache_miss_rd")),
    "terms": perf(
        events=("cpu/config=0xC0,period=9/", "cpu/umask=79,event=46/", "cpu/r412e,name=mine/")
    ),
    "events that only resemble ours": perf(
        "{t},{n},,{e},4999000,100.00,,\n{t},7,,cpu/event=0xc0,cmask=1/,4999000,100.00,,\n"
        "{t},7,,uncore_cha_0/event=0xc0/,4999000,100.00,,"
    ),
    "an event given twice": perf("{t},{n},,{e},4999000,100.00,,\n" * 2),
    "host and guest": perf("{t},0,,{e}:H,4999000,100.00,,\n{t},{n},,{e}:G,4999000,100.00,,"),
    "hybrid CPU": perf(
        "{t},<not counted>,,cpu_atom/{e}/,0,0.00,,\n{t},{n},,cpu_core/{e}:u/,4999000,100.00,,"
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_every_form_gives_the_same_windows_and_phases(tmp_path, name):
    rows, said = phases_of(tmp_path, SAME[name])
    assert rows == PHASES
    notes = [line for line in said.splitlines() if line.startswith("note")]
    assert all("read from paths" in note or "read as one run" in note for note in notes)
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
    "lines that are not perf's": "$ perf stat -I 5 -e cycles,instructions,faults ./a\n" + plain(),
    "read as one run": CSV,
    "a last line that was cut": perf(events=[f"{e}:u" for e in EVENTS])
    + "     0.082500000,5,,instructions",
    "may be cut off": "ns,instructions\n" + "\n".join(f"{ns},{n}" for ns, n, *_ in WINDOWS),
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
    "window 21 is no later": "ms,instructions\n" + 2 * "".join(f"{5 * n},7\n" for n in range(20)),
    "the instructions look like running totals": "ms,insn\n"
    + "".join(f"5,{n + 60_000_000}\n" for n in TOTALS),
    "look like running totals": "ms,insn\n"
    + "".join(f"{5 * n},{n}000000\n" for n in range(20, 26)),
    "like running totals": "ms,insn\n" + "".join(f"5,9{n}00000000\n" for n in range(3)),
    "starts at idx 71": re.sub(r"idx: (\d+)", lambda n: f"idx: {int(n[1]) + 70}", LOG).replace(
        "insn_sum: ", "insn_sum: 1"
    ),
    "a row for each whole job": "job_elapsed(seconds),instructions_retired\n0.2,900000\n",
    "total for a whole run": "81,,instructions,4999000,100.00,,\n",
    "with no intervals": " Performance counter stats for 'a':\n\n   8,100   instructions\n",
    "measure with -I": '{"counter-value" : "81.000000", "event" : "instructions"}\n',
    "without --metric-only": "#  time  insn per cycle\n     0.005000000     1.25\n",
    "perf's heading and no counts": "# started on Fri Dec 25\n\n",
    "an error from perf": "Error:\nConsider the perf_event_paranoid setting\n",
    "from perf record": "PERFILE2h\0\0",
    "is compressed": gzip.compress(CSV.encode()).decode(errors="surrogateescape"),
    "is a workbook": "PK\3\4\0",
    "numbers but no names": CSV.partition("\n")[2],
    "has no column named instructions": CSV.replace("instructions", "cycles"),
    "needs a time and instructions": CSV.replace(",", " "),
    "within the first 50 lines": "A title\n" * 60 + CSV,
    "It starts with 'Dear all'": "\nDear all\n",
    "line 3: this row is damaged": plain().replace(" 800 ", " 8o0 ", 1),
    "2: this row is damaged": as_json().replace('"800.', '"8o0.', 1),
    "instructions comes twice": perf(events=("instructions",) * 2),
    "<not counted> in every interval": perf("{t},<not counted>,,{e},0,0.00,,"),
    "Measure again with -x or -j": plain(
        row="{t} {n} cpu_core/{e}/ (40.00%)\n{t} {n} cpu_atom/{e}/ (40.00%)"
    ),
    "instructions look like running": "ms,insn\n" + "".join(f"5,{n}\n" for n in TOTALS),
    "line 18: the header comes again": CSV + CSV,
    "Is its time in the right unit": "ns,instructions\n5,9000000\n",
    "use dna import": "ways,bandwidth,first,last,rate\n1,1,1,5,5\n",
    "a header and no windows": CSV.split()[0],
    "no time or no instructions": "ns,instructions\n5,0\n",
    "the file is empty": "",
    "is not UTF-8 text": CSV.encode("utf-16").decode(errors="surrogateescape"),
    "line 2: 40 ways": SWEEP.replace("\n1,1,1", "\n40,1,1", 1),
    "its name says 1 x 1": SWEEP.replace("\n1,1,2", "\n2,1,2"),
    "line 4: 1 x 1 comes again": "ways,bandwidth,ns,insn\n1,1,5,5\n2,1,5,5\n1,1,5,5\n",
    "line 3: this window is damaged": LOG.replace("insn_sum: 27000000", "insn_sum: (XEN) hi"),
    "line 3: idx 2 follows 3": "".join([LINES[0], LINES[2], LINES[1]]),
    "line 1: instructions is <not supported>": perf("{t},<not supported>,,{e},0,100.00,,"),
    "no count of instructions": perf(events=("cycles",)),
    "line 2: this row is damaged": perf().replace(",800,", ",8o0,", 1),
    "line 1: this interval has no row": perf().replace("instructions", "instructoins", 1),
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
    "name",
    [
        "w3-b2-run1.csv",
        "gzip_W03B02.txt",
        "ways=3/bandwidth=2/1",
        "ways/3/bw/2/1",
        "fft/7_144/a_raw.txt",
        "fft_7_144_perf_5.txt",
        "fft_3ways_1_bw2.csv",
        "x264_3_ways_2_bw.csv",
        "fft5_ways_3_bw_2_run_9.csv",
        "3-way/run_7_bw_2.csv",
        "2024_12/w3m-b2sum-a1b9c3/w3b2r1.csv",
        "llama_7b_65w_cache_ways=3_bw=2.csv",
    ],
)
def test_a_path_names_its_configuration(tmp_path, name):
    write(tmp_path, {name: CSV, "README": "Measured on Friday", ".hidden": CSV})
    found = read_measurements(tmp_path)
    assert list(found.sources) == [(3, 2)]
    said = found.findings.cases["configurations were read from paths"]
    assert said == [f"{tmp_path / name}: ways 3, bandwidth 2"]


@pytest.mark.parametrize("source", ["ways=3", "ways=3/bandwidth=2", "ways=3/bandwidth=2/1.csv"])
def test_the_folders_above_the_source_complete_its_configuration(tmp_path, source):
    write(tmp_path, {"ways=3/bandwidth=2/1.csv": CSV})
    assert list(read_measurements(tmp_path / source).sources) == [(3, 2)]


def test_a_path_and_a_column_may_each_give_half_of_the_configuration(tmp_path):
    write(tmp_path, {"a/b2.csv": "ways,ms,insn\n3,5,900\n", "c/w3.csv": "bw,ms,insn\n2,5,900\n"})
    assert [list(read_measurements(tmp_path / name).sources) for name in "ac"] == [[(3, 2)]] * 2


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
        ({"fft_8_ways_1.csv": CSV}, "not clear which configuration"),
        ({"fft_8ways1.csv": CSV}, "not clear which configuration '8ways1'"),
        ({"ways=0xf/1.csv": CSV}, "not clear which configuration"),
        ({"w3-mba50.csv": CSV}, "not clear which configuration 'mba50'"),
        ({"cg_B_1_w3.csv": CSV}, "not clear which configuration"),
        ({"7_72/w4.csv": CSV}, "more than one configuration"),
        ({"w2v.csv": CSV}, "does not say at which configuration"),
        ({"w3.csv": CSV, "w3-b5.csv": CSV}, "w3.csv does not. Give one for every file"),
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
        ('"version": 1', '"version": 3', "version 3"),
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


def test_a_profiled_program_may_speed_up_throughout(profile):
    rows = [[10**6, 10**5 * n, 0, 0] for n in range(1, 30)]
    text = CSV.split()[0] + "".join("\n" + ",".join(map(str, row)) for row in rows)
    (profile / "runs/w20-b20-r000.csv").write_text(text)
    assert read_measurements(profile).runs(20, 20)[0].tolist() == rows


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        ("time (µs),instructions\n1000,2000000\n".encode("cp1252"), "Name it by its unit"),
        (b"note,ms,instructions\n" + b",5,900\n" * 9 + b"Total,45,8100\n", "labelled Total"),
        (b"ms,instructions\n" + b"5,900\n" * 9 + b"45,8100\n", "last row is the sum"),
        (b"ms,instructions\n45,8100\n" + b"5,900\n" * 9, "first row is the sum"),
    ],
)
def test_a_spreadsheets_totals_and_an_unreadable_unit_are_refused(tmp_path, data, reason):
    (path := tmp_path / "a.csv").write_bytes(data)
    assert reason in dna_refuses("phases", path, "-o", tmp_path / "a.dna")


def test_microseconds_may_have_their_own_sign(tmp_path):
    (path := tmp_path / "a.csv").write_text("time (µs),instructions\n" + "1000,2000000\n" * 40)
    dna("phases", path, "-o", tmp_path / "a.dna")
    assert read_table(tmp_path / "a.dna").cells[1, 1].mean_ns == 40_000_000
