# SPDX-License-Identifier: GPL-2.0-only
"""Masks and budgets, judged by what they do to programs."""

import itertools
import re

import pytest

from system.bus import check_budget
from system.rig import GUEST, MS, of


def test_time_rises_as_ways_shrink(xen):
    xen.bind(1, 1, "controller")
    times = []
    for ways in (20, 6, 1):
        xen.do(f"dna-policy static 1={ways},20")
        times.append(xen.release("-n 1 --cold")[0]["execution_ns"])
    assert times == sorted(times)
    assert times[-1] > 1.5 * times[0]


def test_a_bomb_next_door_cannot_evict_a_partition(xen):
    def victim(policy):
        xen.do(f"dna-policy {policy}")
        return of(1, xen.release("-n 1 --cold"))[0]

    # The victim starts once the bombs are in full flow. It fits its ways whichever pages it gets.
    xen.bind(1, 1, "bench-medium", options="-o 80ms")
    alone = victim("static 1=14,11")
    for vcpu in (2, 3, 4):
        xen.bind(vcpu, vcpu, "bomb")
    polluted = victim("none")
    protected = victim("static 1=14,11 2=2,3 3=2,3 4=2,3")

    # The bombs' write-backs take half of the bus, which limits how fast they can evict.
    assert polluted["misses"] > 1.25 * alone["misses"]
    assert polluted["execution_ns"] > 1.1 * alone["execution_ns"]
    assert protected["misses"] < 1.1 * alone["misses"]
    # Its own misses still share the bus with the bombs'.
    assert protected["execution_ns"] < 1.07 * alone["execution_ns"]


def test_bombs_with_all_the_bandwidth_they_can_use_cannot_evict_it_either(xen):
    xen.bind(1, 1, "bench-medium", options="-o 40ms")
    for vcpu in (2, 3, 4):
        xen.bind(vcpu, vcpu, "bomb")
    xen.do("dna-policy --unit 1000 static 1=14,5 2=2,5 3=2,5 4=2,5")
    victim = of(1, xen.release("-n 1 --cold"))[0]
    assert xen.query("stats")["throttles"] == 0
    assert victim["misses"] < 1.5 * 1280 * 1024 / 64


def test_hogs_slow_a_neighbour_through_the_bus_and_throttling_them_helps_it(xen):
    def victim(policy):
        xen.do(f"dna-policy {policy}")
        return of(0, xen.release("-n 1 --cold"))[0]

    unlimited = "--unit 400 static 1=10,5 2=2,5 3=2,5 4=2,5"
    # In the hogs' own guest it could spin on a kernel lock that a throttled one holds.
    with xen.small_guest("victim"):
        xen.do("dna-bind -P read-10000-1 -p 10s -o 40ms -c 1 victim 0")
        alone = victim(unlimited)
        for vcpu in (2, 3, 4):
            xen.bind(vcpu, vcpu, "bench-large")
        crowded = victim(unlimited)
        relieved = victim("--unit 70 static 1=10,17 2=2,1 3=2,1 4=2,1")

    assert crowded["misses"] == pytest.approx(alone["misses"], rel=0.05)
    assert crowded["execution_ns"] > 1.3 * alone["execution_ns"]
    assert relieved["execution_ns"] < 1.15 * alone["execution_ns"]


@pytest.mark.parametrize(
    ("partitions", "tick_us"), [(1, 1000), (3, 1000), (8, 1000), (2, 250), (2, 5000)]
)
def test_charged_traffic_stays_within_3_percent_of_the_budget(xen, partitions, tick_us):
    xen.bind(1, 1, "cache-bomb" if partitions < 8 else "bomb")
    xen.do(f"dna-policy --tick {tick_us} static 1=5,{partitions}")
    xen.release()
    samples = xen.query("samples")
    first, last = samples[len(samples) // 2], samples[len(samples) * 4 // 5]
    bytes_a_second = (
        (last["traffic"] - first["traffic"]) * 64e9 / (last["time_ns"] - first["time_ns"])
    )
    assert bytes_a_second == pytest.approx(partitions * 70e6, rel=0.03)

    core = xen.query("show")[0]
    # Now and then the tick finds the budget spent before the interrupt does.
    assert core["interrupts"] > 0.9 * core["throttles"] > 10


def test_every_kind_of_traffic_stays_within_5_percent_of_the_budget_at_the_bus(xen):
    check_budget(xen, xen.machine)


def test_a_shorter_tick_applies_at_once(xen):
    xen.bind(1, 1, "bomb")
    xen.do("dna-policy --tick 100ms static 1=5,1")
    xen.refused("dna-release -n 1 --log-decisions -t 260ms", status=3)
    xen.do("dna-policy --tick 500us")
    xen.refused("dna-wait -t 120ms", status=3)

    times = [r["time_ns"] for r in of(1, xen.query("decisions")) if r["instructions"]]
    times = list(itertools.dropwhile(lambda time: time % (100 * MS) < MS, times))
    assert max(b - a for a, b in itertools.pairwise(times)) < 0.7 * MS


def test_a_throttled_core_does_not_scrub_a_destroyed_guests_memory(xen):
    for vcpu in (1, 2, 3, 4):
        xen.bind(vcpu, vcpu, "bomb")
    xen.do("dna-policy --unit 20 static 1=5,1 2=5,1 3=5,1 4=5,1")
    with xen.paused_guest("dirty", pool="Pool-0"):
        xen.refused("dna-release -t 100ms", status=3)
        # Dom0 spins, so that its own core has no idle time to scrub in.
        spinner = xen.run("sh", "-c", "while :; do :; done >/dev/null 2>&1 & echo $!")
    script = f"usleep 50000; xl debug-keys H; kill {spinner.strip()}; xl dmesg | tail -1"
    pages = re.findall(r"(\d+) unscrubbed pages", xen.run("sh", "-c", script))
    assert pages and int(pages[0]) > 0.9 * 192 * 256


def test_switching_tasks_earns_no_extra_budget(xen):
    xen.bind(1, 1, "cache-bomb")
    xen.bind(2, 1, "cache-bomb", options="-b 300us -d 1s")
    xen.bind(3, 1, "cache-bomb", "700us", "-b 200us")
    xen.do("dna-policy -k 20us -K 100ms static 1=5,4")
    jobs = xen.release()
    elapsed_ms = (jobs[-1]["finish_ns"] - jobs[0]["release_ns"]) / MS
    assert sum(job["traffic"] for job in jobs) < 1.01 * elapsed_ms * 4 * 70e3 / 64


def test_a_waiting_job_does_not_spend_the_running_jobs_budget(xen):
    xen.do("dna-policy -k 100us -K 1ms static 1=10,1")
    xen.bind(1, 1, "long", options="-d 1s")
    xen.release()
    alone = xen.release()[0]
    xen.bind(2, 1, "stream-filter")
    assert of(1, xen.release())[0]["execution_ns"] < 1.1 * alone["execution_ns"]


def test_throttling_does_not_change_a_jobs_instruction_count(xen):
    xen.bind(1, 1, "cache-bench")
    counts = []
    for share in ("20,20", "20,20", "3,2"):
        xen.do(f"dna-policy static 1={share}")
        counts.append(xen.release()[0]["instructions"])
    assert counts[2] == pytest.approx(counts[1], rel=0.01)


def test_instructions_are_the_same_with_and_without_preemption(xen):
    xen.do("dna-policy static 1=10,10")
    xen.bind(1, 1, "long")
    xen.release()
    alone = xen.release()[0]
    xen.bind(2, 1, "short", "16ms")
    jobs = xen.release("-d 200ms")
    preempted = of(1, jobs)[0]

    assert preempted["finish_ns"] - preempted["start_ns"] > 2 * alone["execution_ns"]
    assert preempted["instructions"] == pytest.approx(alone["instructions"], rel=0.01)
    assert alone["instructions"] > 150_000 * 32 * 5


@pytest.mark.parametrize(("option", "interval"), [("", 5 * MS), ("-s 1ms", MS)])
def test_samples_come_at_the_interval_and_end_with_the_job(xen, option, interval):
    xen.bind(1, 1, "long")
    xen.do("dna-policy none")
    job = xen.release(f"-n 1 {option}")[0]
    *regular, last = xen.query("samples")
    gaps = [b["time_ns"] - a["time_ns"] for a, b in itertools.pairwise(regular)]
    assert gaps == pytest.approx([interval] * len(gaps), abs=MS / 5)
    assert len(regular) == pytest.approx(job["execution_ns"] / interval, abs=2)
    assert all(last[key] == job[key] for key in ("instructions", "references", "misses"))


def test_turning_dna_off_lifts_the_limits_from_a_job_that_is_running(xen):
    def has_ended():
        return "it has ended" in xen.guest_console(GUEST)

    # It takes about 25 ms when it is free, and over a second within these limits.
    xen.bind(1, 1, "bench-aloud")
    xen.do("dna-policy static 1=1,1")
    xen.refused("dna-release -n 1 --cold -t 200ms", status=3)
    assert xen.registers()[1]["mask"] == 1
    assert xen.query("show")[0]["interrupts"] > 100 and not has_ended()

    xen.run("sh", "-ec", "xl dna-policy off; usleep 50000")
    assert has_ended()
    assert xen.registers()[1]["mask"] == 0xFFFFF
