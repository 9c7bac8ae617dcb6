# SPDX-License-Identifier: GPL-2.0-only
"""What a learner needs of Xen: tasks with no table, new tables while jobs run, and samples."""

import itertools
import json
import re
from dataclasses import replace

import pytest

from dna_core.findings import Findings
from dna_profiler import xl_samples
from dna_profiler.windows import INSTRUCTIONS
from dna_tables.table import Platform, to_bytes
from helpers import make_table
from system.rig import MS, UNRULY, of

HUNGRY = make_table(lambda w, b: [(1e10, 5e7 * w)], "hungry")
MILD = make_table(lambda w, b: [(1e10, 1e9 + 2e7 * w)], "mild")
FLAT = make_table(lambda w, b: [(1e10, 1e9)], "flat")
FOUR_MS = "read-16-1108"


@pytest.fixture
def xen(xen):
    with xen.small_guest("g", kernel=UNRULY, vcpus=3):
        xen.do("dna-policy -k 0")
        yield xen


def upload(xen, **tables):
    for name, table in tables.items():
        xen.upload(f"/tmp/{name}", to_bytes(table))


def spin(xen, policy, *tables):
    """Start one endless job on each of the first CPUs."""
    for vcpu, table in enumerate(tables):
        xen.do(f"dna-bind -P spin -p 100s -c {vcpu + 1} {f'-t {table}' if table else ''} g {vcpu}")
    xen.do(f"dna-policy {policy}")
    xen.refused("dna-release -n 1 -l -D 21ms -t 22ms", status=3)


def ways_after(xen, command):
    shown = xen.run("sh", "-ec", f"{command}; usleep 2000; xl dna-show -j")
    return [core["ways"] for core in json.loads(shown) if core["ways"]]


def decisions(xen):
    return [list(g) for _, g in itertools.groupby(xen.query("decisions"), lambda r: r["decision"])]


def test_a_running_job_follows_the_table_that_replaces_its_own(xen):
    xen.load(replace(HUNGRY, name="own"), MILD)
    upload(xen, flat=FLAT, hungry=HUNGRY)
    spin(xen, "pace", "own", "mild")
    for policy in ("pace urgency=0", "dna", "vc2m"):
        change = f"xl dna-load -r -n own /tmp/hungry; xl dna-policy {policy}"
        assert ways_after(xen, change) == [17, 3], policy
        # pace moves a few ways in each of its plans.
        change = "xl dna-load --replace -n own /tmp/flat" + "; usleep 15000" * ("pace" in policy)
        assert ways_after(xen, change) == [3, 17], policy
    own, _ = xen.query("tables")
    assert (own["name"], own["tasks"], own["replaced"]) == ("own", 1, 6)
    assert xen.query("stats")["illegal"] == 0


def test_under_pace_a_task_with_no_table_has_an_even_share_and_the_rest_are_paced(xen):
    xen.load(HUNGRY, FLAT)
    spin(xen, "pace", None, "hungry", "flat")
    assert ways_after(xen, "true") == [7, 10, 3]
    assert xen.query("show")[0]["bandwidth"] == 7
    assert ways_after(xen, "xl dna-set-table g 0 flat") == [3, 14, 3]
    assert ways_after(xen, "xl dna-set-table g 2 none") == [3, 11, 6]
    listed = [(task["table"], task["state"], task["program"]) for task in xen.query("list")]
    assert listed == [
        ("flat", "profiled", "spin"),
        ("hungry", "profiled", "spin"),
        (None, None, "spin"),
    ]
    assert [table["tasks"] for table in xen.query("tables")] == [1, 1]
    assert xen.query("stats")["illegal"] == 0


def test_pace_takes_nothing_from_a_tight_core_and_anchors_a_loop_with_no_time_to_refill(xen):
    loop = make_table(lambda w, b: [(5e5, 1e9 if w >= 3 else 1e8)], "loop")
    xen.load(HUNGRY, FLAT, replace(FLAT, name="learnt", is_learnt=True))
    xen.load(replace(loop, is_warm=True))
    for vcpu, options in enumerate(["-t hungry", "-t learnt -d 10500ms", "-t loop -d 1ms -o 50s"]):
        xen.do(f"dna-bind -P spin -p 100s -c {vcpu + 1} {options} g {vcpu}")
    xen.do("dna-policy pace")
    xen.refused("dna-release -n 1 -D 21ms -t 35ms", status=3)
    assert ways_after(xen, "true") == [7, 7, 6]
    assert ways_after(xen, "xl dna-set-table g 1 flat") == [11, 3, 6]
    assert xen.query("show")[2]["mask"] == "0x3f"
    running = ways_after(xen, "xl dna-set-table g 2 flat")
    assert len(running) == 2 and sum(running) == 20


def test_replacing_a_table_with_its_like_moves_no_mask(xen):
    xen.load(HUNGRY, FLAT)
    upload(xen, hungry=HUNGRY)
    for vcpu, options in enumerate(["-t hungry", "-t flat -o 2ms", "-t flat -o 8ms"]):
        xen.do(f"dna-bind -P spin -p 100s -c {vcpu + 1} {options} g {vcpu}")
    xen.do("dna-policy pace")
    xen.refused("dna-release -n 1 -D 21ms -t 35ms", status=3)
    masks = [int(core["mask"], 0) for core in xen.query("show")[:3]]
    assert masks != sorted(masks), "they must have left the order in which a new layout starts"
    writes = xen.query("stats")["mask_writes"]
    xen.run("sh", "-ec", "for n in 1 2 3; do xl dna-load -r /tmp/hungry; done")
    assert xen.query("stats")["mask_writes"] == writes


def test_a_refused_change_of_table_changes_nothing(xen):
    xen.load(FLAT)
    other = replace(FLAT, platform=Platform("Another Xeon", 2048, 70))
    upload(xen, flat=FLAT, other=other, small=make_table(lambda w, b: [(1, 1)], "flat", (11, 20)))
    xen.upload("/tmp/cut", to_bytes(FLAT)[:5000])
    xen.do("dna-bind -t flat -p 1s -c 1 g 0")
    xen.do("guard-vcpu-set -l auto g 0")
    assert "auto lock" in xen.refused("dna-set-table g 0 none")
    assert "pick a policy" in xen.refused("dna-samples --every 2ms")
    xen.do("dna-policy dna")
    before = xen.do("dna-tables") + xen.do("dna-list")
    for line, status, reason in [
        ("dna-load -r /tmp/cut", 1, "truncated"),
        ("dna-load -r /tmp/other", 1, "another platform"),
        ("dna-load -r /tmp/small", 1, "does not cover"),
        ("dna-load -r -s learnt /tmp/flat", 1, "was profiled"),
        ("dna-load -r -s profiled /tmp/flat", 2, "learning, learnt or drifted"),
        ("dna-set-table g 0 none", 1, "policy dna needs a table"),
        ("dna-set-table g 0 gone", 1, "no table named gone"),
        ("dna-set-table g 1 flat", 1, "not bound"),
        ("dna-set-table g 3 flat", 1, "no vCPU 3"),
        ("dna-samples --every 50us", 1, "at least 100 us"),
        ("dna-samples --every 2ms -j", 2, "no other option"),
    ]:
        assert reason in xen.refused(line, status), line
    assert xen.do("dna-tables") + xen.do("dna-list") == before


def test_a_replacement_is_preempted_while_it_plans(xen):
    def preemptions():
        return int(re.search(r"(\d+) preemptions", xen.dump())[1])

    xen.load(replace(HUNGRY, name="own"))
    upload(xen, own=replace(HUNGRY, name="own"))
    tasks = [f"vcpu={n},cpu={n % 4 + 1},table=own,period=1000s" for n in range(64)]
    with xen.paused_guest("many", vcpus=64, memory=16, dna=tasks):

        def count():
            before = preemptions()
            xen.run("sh", "-ec", "for n in $(seq 12); do xl dna-load -r /tmp/own; done")
            return preemptions() - before

        while_reading = count()
        xen.do("dna-policy vc2m")
        assert count() > while_reading
        (own,) = xen.query("tables")
        assert (own["tasks"], own["replaced"]) == (64, 24)


def test_xl_shows_a_tables_state_and_counts_its_drifts(xen):
    upload(xen, t=replace(FLAT, is_learnt=True))
    assert "does not say where" in xen.refused("dna-load --replace /tmp/t", status=0)
    xen.do("dna-bind -t flat -p 1s -c 1 g 0")
    assert xen.query("list")[0]["state"] == "learnt"
    for state, drifts in [("drifted", 1), ("drifted", 1), ("learning", 1), ("drifted", 2)]:
        assert "does not say where" in xen.refused(f"dna-load -r --state {state} /tmp/t", status=0)
        (table,), (task,) = xen.query("tables"), xen.query("list")
        assert (table["state"], table["drifts"], task["state"]) == (state, drifts, state)


def test_a_learnt_table_never_condemns_a_job(xen):
    short = make_table(lambda w, b: [(1e5, 1e9)], "short")
    xen.load(short, replace(short, name="learnt", is_learnt=True))
    xen.do(f"dna-bind -P {FOUR_MS} -t short -p 1s -c 1 g 0")
    xen.do(f"dna-bind -P {FOUR_MS} -t learnt -p 1s -c 2 g 1")
    xen.do("dna-policy pace")
    xen.release("-n 1 -D 21ms")
    assert [task["overruns"] for task in xen.query("list")] == [1, 0]


def test_only_a_warm_tables_core_keeps_its_share_across_a_gap_of_10_ms(xen):
    xen.load(HUNGRY, replace(HUNGRY, name="warm", is_warm=True))
    xen.do(f"dna-bind -P {FOUR_MS} -t hungry -p 14ms -c 1 g 0")
    xen.do(f"dna-bind -P {FOUR_MS} -t warm -p 14ms -c 2 g 1")
    xen.do("dna-policy pace")
    first, _, last = of(0, xen.release("-n 3 -l -D 21ms"))
    between = [
        (bool(cold["ways"]), bool(warm["ways"]))
        for cold, warm, *_ in decisions(xen)
        if first["start_ns"] + MS < cold["time_ns"] < last["release_ns"]
    ]
    assert set(between) == {(True, True), (False, True)}


def test_samples_show_throttling_preemptions_masks_and_each_jobs_end(xen):
    xen.do("dna-bind -P write-4096-1 -p 1s -c 1 g 0")
    xen.do("dna-bind -P read-16-100 -p 1s -d 5ms -o 3ms -c 1 g 1")
    xen.do("dna-policy static 1=5,5")
    (job,) = of(0, xen.release("-n 1 -s 1ms -D 21ms --cold"))
    samples = xen.query("samples")
    assert [sample["record"] for sample in samples] == list(range(xen.query("info")["samples"]))
    assert {sample["mask"] for sample in samples} == {"0x1f"}
    *before, last = of(0, samples)
    assert last["last"] and not any(sample["last"] for sample in before)
    assert (before[0]["preemptions"], last["preemptions"]) == (0, 1)
    assert last["throttled_ns"] == pytest.approx(job["throttled_ns"], rel=0.02)
    assert 0 < before[2]["throttled_ns"] < last["throttled_ns"] < last["execution_ns"]


def test_sampling_starts_and_stops_within_a_run_and_samples_name_their_run(xen):
    xen.do("dna-bind -P spin -p 100s -c 1 g 0")
    xen.do("dna-policy even")
    xen.refused("dna-release -s 0 -D 21ms -t 22ms", status=3)
    info = xen.query("info")
    assert (info["samples"], info["sample_us"]) == (0, 0)

    xen.run("sh", "-ec", "xl dna-samples --every 2ms; usleep 10000; xl dna-samples --every 0")
    samples = xen.query("samples")
    assert samples[-1]["time_ns"] - samples[-2]["time_ns"] == pytest.approx(2 * MS, rel=0.05)
    assert {sample["run"] for sample in samples} == {info["run"]}
    xen.run("usleep", 5000)
    assert xen.query("info")["samples"] == len(samples)
    assert xen.query("samples", "--first", 2) == samples[2:]

    xen.run("sh", "-ec", "xl dna-stop --drop; xl dna-release")
    after = xen.query("info")
    assert (after["run"], after["sample_us"]) == (info["run"] + 1, 5000)


def test_the_profiler_reads_the_samples(xen, tmp_path):
    xen.do(f"dna-bind -P {FOUR_MS} -p 1s -c 1 g 0")
    xen.do("dna-policy even")
    (job,) = xen.release("-n 1 -s 1ms -D 21ms")
    runs = []
    for options in ("--json", "", "--verbose"):
        (path := tmp_path / "samples").write_text(xen.do(f"dna-samples {options}"))
        assert xl_samples.START.match(path.read_text())
        with path.open() as file:
            runs += xl_samples.read_runs(file, path, Findings())
    from_json, plain, verbose = (run.windows for run in runs)
    assert from_json[:, INSTRUCTIONS].sum() == job["instructions"]
    assert from_json.tolist() == plain.tolist() == verbose.tolist()
