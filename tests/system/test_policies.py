# SPDX-License-Identifier: GPL-2.0-only
"""DNA, DADNA and vC2M inside Xen."""

import itertools
import json
from dataclasses import replace

import pytest

import oracle
from dna_allocator import native
from dna_tables.table import LatencyCurve, read_table, write_table
from helpers import SHIPPED, dna, load, make_table, with_memory
from system.rig import GUEST, MS, late, of

MIX = ("controller", "cache-bench", "stream-filter", "xz")


def decisions(xen):
    return [list(g) for _, g in itertools.groupby(xen.query("decisions"), lambda r: r["decision"])]


def outcome(records):
    return [{key: record[key] for key in ("ways", "bandwidth", "mask")} for record in records]


def bind_mix(xen):
    xen.load(*MIX)
    for vcpu, (program, period) in enumerate(zip(MIX, (70, 60, 50, 90), strict=True), 1):
        xen.bind(vcpu, vcpu, program, f"{period}ms", f"-t {program}")


def test_allocations_move_at_a_phase_boundary_and_match_dna_allocate(xen, tmp_path):
    boundary = 20_000_000
    tables = {
        1: make_table(lambda w, b: [(boundary, 1e8 * w), (1e9, 1e9)], "changing"),
        2: make_table(lambda w, b: [(1e9, 1e9 + 1e6 * w)], "steady"),
    }
    for vcpu, table in tables.items():
        write_table(table, tmp_path / f"{vcpu}.dna")
        xen.load(table)
        xen.bind(vcpu, vcpu, "long", options=f"-t {table.name}")
    xen.do("dna-policy dna")
    xen.release("-n 1 --log-decisions")

    both = [cores for cores in decisions(xen) if cores[0]["domid"] and cores[1]["domid"]]
    before = [cores for cores in both if cores[0]["instructions"] <= boundary]
    after = both[len(before) :]
    assert {(cores[0]["ways"], cores[1]["ways"]) for cores in before} == {(17, 3)}
    assert {(cores[0]["ways"], cores[1]["ways"]) for cores in after} == {(3, 17)}
    assert after[0][0]["instructions"] - boundary < 1_100_000  # Within one tick.

    for cores in (before[-1], after[0]):
        states = [f"{tmp_path}/{n}.dna@{cores[n - 1]['instructions']}" for n in (1, 2)]
        printed = dna("allocate", "--policy", "dna", "--json", *states, "idle", "idle")
        assert json.loads(printed)["cores"] == outcome(cores)


@pytest.mark.parametrize(("policy", "exclusive"), [("dna", 0), ("dadna", 0), ("dna", 1)])
def test_every_logged_decision_replays_on_the_host(xen, policy, exclusive):
    bind_mix(xen)
    xen.bind(5, 1, "xz", "400ms", "-t xz")
    xen.do(f"dna-policy --exclusive {exclusive} {policy}")
    jobs = xen.release("-d 150ms --log-decisions")
    stats, logged = xen.query("stats"), decisions(xen)

    tables = [load(read_table(SHIPPED / f"{name}.dna")) for name in (*MIX, "xz")]
    for cores in logged:
        running = [
            record["domid"]
            and native.Job(
                tables[record["vcpu"] - 1],
                record["instructions"],
                record["deadline_ns"] - record["seen_ns"],
            )
            for record in cores
        ]
        shares = native.decide(policy, native.Limits(ways=20 - 2 * exclusive), running).shares
        assert [(record["ways"], record["bandwidth"]) for record in cores] == shares
        masks = [int(record["mask"], 16) for record in cores]
        own = [mask for mask, share in zip(masks, shares, strict=True) if share.ways]
        assert [m.bit_count() for m in masks] == [share.ways or 2 for share in shares]
        assert sum(own) == (2 ** (20 - 2 * exclusive) - 1 if own else 0)  # So none overlap.
        assert masks.count(0xC0000) == len(masks) - len(own)

    # A decision comes at every tick, and before each job starts.
    for old, new in itertools.pairwise(logged):
        idle = not any(record["domid"] for record in old)
        assert idle or new[0]["time_ns"] - old[0]["time_ns"] < 1.5 * MS
    for job in (job for job in jobs if job["cpu"] != 1):  # On CPU 1, housekeeping may begin one.
        seen = [c[job["cpu"] - 1] for c in logged if c[0]["time_ns"] < job["finish_ns"]]
        assert any(
            (r["vcpu"], r["job"], r["instructions"]) == (job["vcpu"], job["job"], 0) for r in seen
        )

    changes = sum(
        a["mask"] != b["mask"]
        for old, new in itertools.pairwise(
            [logged[-1], *logged]
        )  # The cores are idle at the start and at the end.
        for a, b in zip(old, new, strict=False)
    )
    # A core that changes places with another is written twice.
    assert 10 < changes <= stats["mask_writes"] < 1.2 * changes
    assert stats["decisions"] == len(logged)
    assert 0 < stats["cost_mean_ns"] <= stats["cost_p99_ns"] <= stats["cost_max_ns"]


def test_the_slack_comes_from_a_virtual_deadline(xen):
    table = make_table(lambda w, b: [(1e9, 25e9)], "forty-ms")
    xen.load(table)
    for vcpu, deadline in ((1, 100), (2, 110), (3, 130)):
        xen.bind(vcpu, 1, "short", options=f"-t forty-ms -d {deadline}ms")
    xen.do("dna-policy -k 0 dadna")
    release = xen.release("-n 1 --log-decisions")[0]["release_ns"]

    virtual = oracle.virtual_deadline(100 * MS, [(110 * MS, 40 * MS), (130 * MS, 40 * MS)])
    assert virtual == 50 * MS
    assert of(1, xen.query("decisions"))[-1]["deadline_ns"] - release == pytest.approx(
        virtual, 1e-3
    )


def test_dadna_meets_a_deadline_that_dna_misses(xen):
    # By their tables the others gain far more instructions, so DNA favours them for all of their
    # 60 ms. But only the first is short of time, and with these it needs about 30 ms.
    cliff = make_table(lambda w, b: [(1e7, 3e8 if w >= 11 and b >= 6 else 1e5)], "cliff")
    xen.load(cliff, make_table(lambda w, b: [(1e9, 1e9 * w * b)], "greedy"))
    # Starting later keeps it clear of the kernel locks that the others take as they start.
    xen.bind(1, 1, "bench", options="-t cliff -d 50ms -o 15ms")
    for vcpu in (2, 3, 4):
        xen.bind(vcpu, vcpu, "long", options="-t greedy")

    def misses(policy):
        xen.do(f"dna-policy {policy}")
        return [job["vcpu"] for job in late(xen.release("-n 1 --cold"))]

    assert misses("dna") == [1]
    assert misses("dadna") == []


def test_vc2m_is_computed_from_tables_and_periods_and_stays_put(xen):
    def expected(*periods):
        states = [f"{SHIPPED}/{name}.dna@0:{ms}" for name, ms in zip(MIX, periods, strict=True)]
        return json.loads(dna("allocate", "--policy", "vc2m", "--json", *states))["cores"]

    bind_mix(xen)
    xen.do("dna-policy vC2M")
    first = outcome(xen.query("show"))
    assert first == expected(70, 60, 50, 90)

    xen.bind(2, 2, "cache-bench", "5s", "-t cache-bench")
    xen.release("-d 1ms --log-decisions")
    second = expected(70, 5000, 50, 90)
    assert second != first
    assert all(outcome(cores) == second for cores in decisions(xen))


def test_even_splits_among_the_cores_that_have_tasks_and_needs_no_tables(xen):
    for vcpu, cpu in enumerate((1, 3, 4, 4), 1):
        xen.bind(vcpu, cpu, "short")
    xen.do("dna-policy even")
    shares = [(core["ways"], core["bandwidth"]) for core in xen.query("show")]
    assert shares == [(7, 7), (0, 0), (7, 7), (6, 6)]
    assert "too few ways" in xen.refused("dna-policy -w 6 even")


def test_dna_beats_vc2m_when_hungry_tasks_take_turns(xen):
    xen.load("controller")
    for vcpu in (1, 2, 3, 4):
        xen.bind(vcpu, vcpu, "controller", "160ms", f"-t controller -o {40 * (vcpu - 1)}ms")

    def latency(policy):
        xen.do(f"dna-policy {policy}")
        return sum(job["finish_ns"] - job["release_ns"] for job in xen.release("-n 1 --cold"))

    assert latency("dna") < 0.8 * latency("vc2m")


def test_pace_serves_the_core_in_more_trouble_and_takes_parameters_from_xl(xen):
    xen.load(make_table(lambda w, b: [(6e7, 5e7 * w)], "hungry"))

    def ways(first, second):
        xen.bind(1, 1, "long", first, "-t hungry")
        xen.bind(2, 2, "long", second, "-t hungry")
        xen.do("dna-policy pace")
        xen.release("-n 1 -l")
        both = [(c[0]["ways"], c[1]["ways"]) for c in decisions(xen) if c[0]["ways"] * c[1]["ways"]]
        assert xen.query("stats")["illegal"] == 0
        return both[10]

    assert ways("70ms", "300ms") == (17, 3)
    assert ways("300ms", "70ms") == (3, 17)

    xen.do("dna-policy pace urgency=0 margin=1")
    xen.do("dna-policy --tick 2ms")
    assert xen.query("policy")["parameters"] == "urgency=0 margin=1"
    for word in ("urgency=7", "haste=1", "urgency", "urgency=-1"):
        assert f"take {word}. Its parameters: urgency=0..6" in xen.refused(
            f"dna-policy pace {word}"
        )
    assert "Its parameters: none" in xen.refused("dna-policy even x=1")


@pytest.mark.parametrize("guaranteed", [True, False])
def test_under_a_guarantee_pace_watches_a_blocked_job_and_falls_back_in_time(xen, guaranteed):
    platform = read_table(SHIPPED / "xz.dna").platform
    for name, phase in (
        ("slow", lambda w: (1e7, 8e8 + 1e7 * w)),
        ("keen", lambda w: (7e7, 5e7 * w)),
    ):
        table = with_memory(make_table(lambda w, b, phase=phase: [phase(w)], name))
        # Without a latency curve the static test cannot pass.
        curve = table.latency if guaranteed else LatencyCurve()
        xen.load(replace(table, platform=platform, latency=curve))
    xen.bind(1, 1, "sleeper", "50ms", "-t slow")
    xen.bind(2, 2, "long", "2s", "-t keen")
    xen.do("dna-policy vc2m")
    reserved = xen.query("show")[0]["ways"]
    xen.do("dna-policy pace urgency=0")
    release_ns = xen.release("-n 1 -l")[0]["release_ns"]
    logged = [cores[0] for cores in decisions(xen)]

    def ways(first_ms, last_ms):
        return {r["ways"] for r in logged if first_ms < (r["time_ns"] - release_ns) / MS < last_ms}

    assert reserved < 17
    assert (ways(18, 26), ways(42, 50)) == (({17}, {reserved}) if guaranteed else ({0}, {0}))


def test_a_held_decision_ends_when_a_job_starts(xen):
    xen.load(make_table(lambda w, b: [(1e9, 5e7 * w)], "hungry"))
    xen.bind(1, 1, "long", options="-t hungry")
    xen.bind(2, 2, "short", options="-t hungry -o 20ms")
    xen.do("dna-policy dna hold_ms=100000")
    xen.release("-n 1 -l")
    seen = [ways for ways, _ in itertools.groupby(cores[0]["ways"] for cores in decisions(xen))]
    assert [ways for ways in seen if ways] == [20, 17, 20]


def test_an_idle_core_stops_its_tick(xen):
    xen.bind(1, 1, "long", options="-o 400ms")
    xen.do("dna-policy --tick 200us even")
    (job,) = xen.release("-n 1 -s 0")
    busy_ticks = job["execution_ns"] / 200_000
    # Idle runners still ask for work every 20 ms.
    assert busy_ticks <= xen.query("stats")["ticks"] < busy_ticks + 4 * 400 * 5 / 4


def test_an_illegal_decision_never_reaches_a_register(xen):
    xen.bind(1, 1, "short")
    xen.do("dna-policy rogue")
    xen.release()
    assert xen.query("stats")["illegal"] >= 10
    assert xen.registers()[1]["mask"] in (0x7, 0xC0000)
    assert [core["mask"] for core in xen.query("show")] == ["0x7", "0x38", "0x1c0", "0xe00"]
    assert xen.query("info")["faults"] == 0


def test_a_new_policy_gets_its_own_kind_of_deadline_at_once(xen):
    xen.load(make_table(lambda w, b: [(1e9, 1e8)], "ten-s"))
    xen.bind(1, 1, "bomb", "100s", "-t ten-s -d 20s")
    xen.bind(2, 1, "bomb", "100s", "-t ten-s -d 21s")
    xen.do("dna-policy -k 0 --tick 100ms --unit 3 dna")
    xen.refused("dna-release -n 1 -l -t 250ms", status=3)
    script = "xl dna-decisions | wc -l; xl dna-policy dadna"
    logged = int(xen.run("sh", "-ec", script)) - 1
    due = [r["deadline_ns"] - r["time_ns"] for r in of(1, xen.query("decisions", "-f", logged))]
    ticked = [r["time_ns"] % (100 * MS) < MS for r in of(1, xen.query("decisions", "-f", logged))]
    assert due[ticked.index(False)] < 12_000 * MS


def test_pace_follows_a_program_that_is_longer_than_its_table(xen):
    # The program has about 60 million instructions.
    xen.load(make_table(lambda w, b: [(2e7, 5e7 * w), (4e7, 1e9)], "short"))
    xen.load(make_table(lambda w, b: [(1e12, 1e9 + 1e6 * w)], "steady"))
    xen.bind(1, 1, "long", "80ms", "-t short")
    xen.bind(2, 2, "long", "80ms", "-t steady")
    xen.do("dna-policy pace urgency=0 replan=0 ahead=1 margin=0")
    length = of(1, xen.release("-n 2 -l"))[0]["instructions"]
    pairs = [cores[0] for cores in decisions(xen) if cores[0]["ways"] and cores[1]["ways"]]
    moved = [
        min(r["instructions"] for r in pairs if r["job"] == job and r["ways"] == 3)
        for job in (0, 1)
    ]
    assert 2e7 < moved[0] < 2.5e7 < length / 2 < moved[1] < length / 2 + 5e6


def test_a_core_that_idles_briefly_keeps_its_share_for_its_next_job(xen):
    xen.load(make_table(lambda w, b: [(1e9, 1e9)], "flat"))
    xen.do("dna-policy dna")

    def run(period_us):
        xen.do(f"dna-unbind {GUEST} all")
        xen.bind(1, 1, "short", f"{period_us}us", "-t flat")
        jobs = xen.release("-n 5 --log-decisions")[1:]  # The first job is slower.
        first, last = jobs[0]["start_ns"], jobs[-1]["start_ns"]
        own = [cores[0] for cores in decisions(xen) if first < cores[0]["time_ns"] < last]
        longest_us = max(job["finish_ns"] - job["release_ns"] for job in jobs) // 1000
        return longest_us, sum(not record["ways"] for record in own)

    longest_us, idle = run(50_000)
    assert idle == 3
    assert run(longest_us + 1200)[1] == 0
