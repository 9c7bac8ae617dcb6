# SPDX-License-Identifier: GPL-2.0-only
"""BWLOCK, reclaiming, MARACAS and mCFS, each turned on and off, on guests with no kernel."""

import json

import pytest

from dna_emulator import saved
from helpers import make_table
from system.rig import MS, UNRULY, Rig, of

# Each of the guest's vCPUs has 7 MiB, and the cache 5.
STREAM = "read-7000-{}".format
COMPUTE = "read-16-{}".format
ENDLESS = STREAM(4)
VCPUS = 5


class Guarded(Rig):
    def task(self, vcpu, cpu, program, options="-p 10s"):
        return f"xl dna-bind -P {program} {options} -c {cpu} g {vcpu}"

    def script(self, *lines):
        return self.run("sh", "-ec", "\n".join(lines))

    def window(self, ms, *lines):
        """Run for so long. Returns the jobs, each core's state, and what each vCPU used."""
        said = self.script(
            *lines,
            f"xl guard-vcpu-list -j g; xl dna-release -D 25ms -s 0 --cold; usleep {ms + 25}000",
            "xl guard-vcpu-list -j g; xl guard-show -j; xl dna-show -j; xl dna-jobs -j",
            "xl dna-stop --drop",
        )
        before, after, guarded, cores, jobs = map(json.loads, said.splitlines()[-5:])
        used = [
            {
                key: b[key] - a[key]
                for key in a
                if key.endswith("_ns") or key in ("cycles", "stalls")
            }
            for a, b in zip(before, after, strict=True)
        ]
        return jobs, {a["cpu"]: a | b for a, b in zip(guarded, cores, strict=True)}, used

    def hogs(self, cpus=(2, 3), options="-p 1ms"):
        return [self.task(cpu, cpu, ENDLESS, options) for cpu in cpus]


@pytest.fixture(scope="module")
def machine(build, unruly):
    with saved.start(build, files=unruly) as machine:
        xen = Guarded(machine)
        xen.create_pool(3)
        xen.do("dna-policy none")
        xen.create_domain(name="g", kernel=UNRULY, vcpus=VCPUS, memory=8 + 7 * VCPUS)
        yield xen


@pytest.fixture
def xen(machine):
    with machine.host.copy():
        yield machine


def time_of(vcpu, jobs):
    job = of(vcpu, jobs)[0]
    assert job["status"] == 0
    return job["execution_ns"]


def test_a_coarse_lock_protects_its_holder_while_it_runs_and_only_if_granted(xen):
    victim = xen.task(1, 1, STREAM(2), "-p 10s -o 10ms")
    alone = time_of(1, xen.window(40, victim)[0])
    jobs, free, _ = xen.window(50, "xl guard-set bwlock min_mbps=30", *xen.hogs())
    assert time_of(1, jobs) > 1.3 * alone and not free[2]["throttles"]

    jobs, cores, used = xen.window(50, "xl guard-vcpu-set --lock coarse g 1")
    assert time_of(1, jobs) < 1.07 * alone
    assert cores[2]["throttled_ns"] == pytest.approx(time_of(1, jobs), rel=0.25)
    assert cores[2]["budget"] == cores[1]["throttles"] == 0
    assert used[1]["locked_ns"] >= time_of(1, jobs)

    assert time_of(1, xen.window(50, "xl guard-set bwlock off")[0]) > 1.3 * alone


def test_holders_coexist_and_an_unbound_neighbour_is_throttled_too(xen):
    xen.script(
        "xl guard-set bwlock; xl guard-vcpu-set -l coarse -L 100 g all",
        "xl guard-vcpu-set -l off g 3",
        xen.task(3, 3, STREAM(40)),
        "xl dna-release -n 1; usleep 60000; xl dna-stop --drop; xl dna-unbind g 3",
    )
    _, cores, _ = xen.window(30, *(xen.task(cpu, cpu, STREAM(8)) for cpu in (1, 2)))
    assert [cores[cpu]["locked"] for cpu in (1, 2, 3)] == [True, True, False]
    assert [cores[cpu]["budget"] for cpu in (1, 2, 3)] == [0, 0, 100_000 // 64]
    assert cores[3]["throttled_ns"] > 20 * MS


def test_a_fine_lock_costs_the_hogs_less_and_ends_with_the_job(xen):
    def run(mode, program):
        lines = f"xl guard-vcpu-set -l {mode} -L 100 g 1", xen.task(1, 1, program)
        jobs, cores, _ = xen.window(60, *lines)
        return time_of(1, jobs), cores[2]["throttled_ns"]

    xen.script("xl guard-set bwlock min_mbps=30", *xen.hogs())
    (coarse, coarse_cost), (fine, fine_cost) = (run(m, "frames-2") for m in ("coarse", "fine"))
    assert fine < 1.1 * coarse and 5 * MS < fine_cost < 0.7 * coarse_cost
    assert run("fine", "lock")[1] < 2 * MS


def test_an_auto_lock_follows_the_tables_memory_bound_phases(xen):
    xen.load(make_table(lambda w, b: [(10e6, 1e9), (15e6, 5e7 * b), (1e9, 1e9)], "t"))
    lines = "xl guard-set bwlock", "xl guard-vcpu-set -l auto g 1", *xen.hogs([2])
    jobs, cores, used = xen.window(50, *lines, xen.task(1, 1, COMPUTE(9000), "-p 10s -t t"))
    assert of(1, jobs)[0]["instructions"] > 20e6
    assert used[1]["locked_ns"] == pytest.approx(5 * MS, abs=1.5 * MS)
    assert cores[2]["throttled_ns"] == pytest.approx(5 * MS, abs=2 * MS)


def test_an_auto_lock_without_a_table_is_refused_in_either_order(xen):
    xen.do("dna-bind -p 1s -c 1 g 1")
    assert "needs a table" in xen.refused("guard-vcpu-set -l auto g 1")
    xen.do("guard-vcpu-set -l auto g 2")
    assert "needs a table" in xen.refused("dna-bind -p 1s -c 2 g 2")


def test_no_guest_holds_the_lock_for_more_than_its_share_or_floods_the_decider(xen):
    lines = "xl guard-set bwlock window_ms=20", "xl guard-vcpu-set -l fine -L 25 g all"
    # Two vCPUs take turns on one core.
    abusers = ((1, "flicker-99999"), (4, "hoard-99999"))
    tasks = [xen.task(vcpu, 1, program, "-p 20ms -b 10ms") for vcpu, program in abusers]
    _, cores, used = xen.window(80, *lines, *xen.hogs([2]), *tasks)
    locked, denied = (used[1][key] + used[4][key] for key in ("locked_ns", "denied_ns"))
    assert locked + denied > 75 * MS and 15 * MS < locked < 0.35 * (locked + denied)
    assert 10 * MS < cores[2]["throttled_ns"] < 0.35 * (locked + denied)
    stats = xen.query("stats")
    assert stats["decisions"] < 0.8 * stats["ticks"]


def test_the_lock_needs_a_grant_and_takes_no_bad_argument(xen):
    def status(mode, program):
        lines = f"xl guard-vcpu-set -l {mode} g 1", xen.task(1, 1, program, "-p 10s -t t")
        return xen.window(5, *lines)[0][0]["status"]

    xen.load(make_table(lambda w, b: [(1e9, 1e9)], "t"))
    assert [status(mode, "lock") for mode in ("off", "auto", "fine")] == [1, 1, 0]
    assert status("fine", "prylock") == 0


def test_reclaiming_lends_what_is_unused_and_never_more(xen):
    xen.script("xl dna-policy static 1=6,12 2=6,2 3=6,2", *xen.hogs())
    _, fixed, _ = xen.window(60, xen.task(1, 1, "frames-1", "-p 30ms"))
    jobs, cores, _ = xen.window(60, "xl guard-set reclaim")
    assert cores[2]["misses"] + cores[3]["misses"] > 2 * (fixed[2]["misses"] + fixed[3]["misses"])
    assert cores[1]["donated"] > cores[2]["borrowed"] + cores[3]["borrowed"] > 0
    # The donor's burst finds its budget lent out, and has it back at the next tick.
    assert 0 < cores[1]["underruns"] <= 3 * (len(of(1, jobs)) + 1)

    # CPU 3 now has no share, and so nothing to lend.
    lines = "xl dna-unbind g 3; xl dna-policy -b 8 static 1=6,4 2=6,2", "xl vcpu-pin g 3 3"
    _, cores, _ = xen.window(40, *lines, xen.task(1, 1, COMPUTE(9000)))
    xen.do("dna-policy -b 1")
    # The hog is throttled once in every tick.
    partitions = cores[2]["traffic"] / cores[2]["throttles"] / (70_000 / 64)
    assert cores[3]["donated"] == 0 and 5 < partitions < 6.2


def test_maracas_throttles_background_time_by_latency_and_in_proportion(xen):
    lines = (
        xen.task(1, 1, STREAM(4), "-p 10s -o 15ms"),
        *xen.hogs([2], "-p 10ms -b 2ms"),
        xen.task(3, 3, COMPUTE(9000), "-p 10ms -b 2ms"),
    )
    jobs, cores, _ = xen.window(70, "xl guard-set maracas latency=1000", *lines)
    polluted = time_of(1, jobs)
    assert not any(core["held_ns"] for core in cores.values())
    assert 60 <= cores[1]["latency"] < 80

    for threshold in ("latency=65", "rate_mbps=1100"):
        jobs, cores, used = xen.window(70, f"xl guard-set maracas {threshold}")
        assert time_of(1, jobs) < 0.9 * polluted, threshold
        assert cores[2]["held_ns"] > 10 * MS > 10 * cores[3]["held_ns"]
        assert cores[1]["held_ns"] == 0
        assert used[2]["foreground_ns"] == pytest.approx(used[3]["foreground_ns"], rel=0.15)
        assert used[2]["foreground_ns"] > 13 * MS


def spin(xen, vcpus, passes=200_000):
    """Start vCPUs computing, then unbind them. RTDS must not keep their tasks' long period."""
    xen.script(
        *(xen.task(vcpu, 1 + vcpu % 3, COMPUTE(passes), "-p 100s -b 1ms") for vcpu in vcpus),
        "xl dna-release -n 1; usleep 70000; xl dna-unbind g all",
    )


def used_in(xen, ms):
    said = xen.script(f"xl guard-vcpu-list -j g; usleep {ms}000; xl guard-vcpu-list -j g")
    before, after = map(json.loads, said.splitlines())
    return [
        b | {key: b[key] - a[key] for key in ("foreground_ns", "background_ns")}
        for a, b in zip(before, after, strict=True)
    ]


def test_maracas_gives_each_vcpu_its_budget_and_an_equal_part_of_the_surplus(xen):
    spin(xen, (0, 1))
    xen.script(
        "xl vcpu-pin g all 1; xl guard-set maracas",
        "xl sched-rtds -d g -v 0 -p 10000 -b 1000 -e 1 -v 1 -p 50000 -b 25000 -e 1",
    )
    small, large, *_ = used_in(xen, 200)
    whole = sum(each[key] for each in (small, large) for key in ("foreground_ns", "background_ns"))
    assert small["foreground_ns"] / whole == pytest.approx(0.1, rel=0.1)
    assert large["foreground_ns"] / whole == pytest.approx(0.5, rel=0.15)
    assert large["background_ns"] == pytest.approx(small["background_ns"], rel=0.2)
    assert small["background_ns"] > 15 * MS


def test_maracas_balances_slack_onto_cores_with_enough_ways(xen):
    budgets = (6000, 1500, 1500, 1500, 1500)
    spin(xen, range(VCPUS))
    reservations = " ".join(f"-v {n} -p 10000 -b {us} -e 1" for n, us in enumerate(budgets))
    xen.script(
        f"xl dna-policy static 1=4,1 2=4,1 3=12,1; xl sched-rtds -d g {reservations}",
        "xl vcpu-pin g all 1; xl guard-set maracas balance_ms=10; usleep 20000",
    )
    assert [vcpu["cpu"] for vcpu in used_in(xen, 1)] == [1] * VCPUS

    xen.do("vcpu-pin g all all")
    homes = [vcpu["cpu"] for vcpu in used_in(xen, 80)]
    assert homes.count(homes[0]) == 1 and sorted(map(homes.count, (1, 2, 3))) == [1, 2, 2]
    settled = used_in(xen, 1)
    assert [v["moves"] for v in used_in(xen, 30)] == [v["moves"] for v in settled]

    needy = next(vcpu for vcpu, cpu in enumerate(homes) if cpu != 3)
    xen.do(f"guard-vcpu-set --ways 10 g {needy}")
    assert used_in(xen, 40)[needy]["cpu"] == 3
    assert xen.do("vcpu-list g").splitlines()[1 + needy].split()[3] == "3"
    assert xen.registers()[3]["mask"] == 0xFFF00


def test_mcfs_shares_by_weight_and_spares_a_qos_vcpu_the_stalls_of_others(xen):
    def run(*lines):
        _, _, used = xen.window(90, *lines)
        qos, other = used[1], used[4]
        work = (qos["cycles"] - qos["stalls"]) / (qos["cycles"] + other["cycles"])
        return work, other["background_ns"] / qos["background_ns"], qos["stalls"] / qos["cycles"]

    alone, ratio, intrinsic = run(
        "xl guard-set mcfs turn_us=500; xl guard-vcpu-set --weight 5120 g 4",
        xen.task(1, 1, "mix-100", "-p 1s -b 100us"),
        xen.task(4, 1, "hoard-999999", "-p 1s -b 100us"),
    )
    assert ratio == pytest.approx(5, rel=0.15) and 0.4 < intrinsic < 0.6
    polluted, ratio, _ = run(*xen.hogs())
    assert polluted < 0.8 * alone and ratio == pytest.approx(5, rel=0.15)

    published, *_ = run(f"xl guard-vcpu-set --qos {100 * intrinsic:.1f} g 1")
    per_work, ratio, _ = run("xl guard-set mcfs turn_us=500 per_work=1")
    assert 1.05 * polluted < published < per_work < alone
    assert per_work > (alone + polluted) / 2 and ratio < 4

    # A guest that declares no stalls of its own gains no more than the operator's limit.
    _, ratio, _ = run("xl guard-set mcfs turn_us=500 most_boost=2; xl guard-vcpu-set -q 0 g 1")
    assert ratio == pytest.approx(5 / 2, rel=0.15)


def test_a_vcpu_that_moves_beside_a_heavier_one_still_gets_turns(xen):
    spin(xen, (0, 1))
    xen.script(
        "xl sched-rtds -d g -v all -p 1000000 -b 100 -e 1; xl guard-vcpu-set -w 20480 g 0",
        "xl guard-set mcfs turn_us=1000; usleep 25000; xl vcpu-pin g 1 1",
    )
    heavy, light, *_ = used_in(xen, 80)
    assert light["background_ns"] == pytest.approx(heavy["background_ns"] / 20, rel=0.4)


@pytest.mark.parametrize(
    ("before", "asked", "reason"),
    [
        ("dna-policy off", "guard-set mcfs", "pick a policy first"),
        ("dna-policy none", "guard-set reclaim", "needs fixed budgets"),
        ("dna-policy dna", "guard-set reclaim", "needs fixed budgets"),
        ("dna-policy vc2m", "guard-set maracas", "would overrule"),
        ("guard-set bwlock", "dna-policy pace", "bwlock cannot be on under policy pace"),
        ("guard-set bwlock", "guard-set maracas", "cannot both be on"),
        ("guard-set mcfs", "guard-set maracas", "cannot both be on"),
        ("guard-set mcfs", "guard-set mcfs per_work=2", "per_work=0..1"),
        ("guard-set mcfs", "guard-set memguard", "no guard named memguard"),
        ("guard-set mcfs", "guard-vcpu-set --weight 65537 g 0", "a weight is 1 to"),
        ("guard-set mcfs", "guard-vcpu-set --ways 21 g all", "only 20 ways"),
        ("guard-set mcfs", "guard-vcpu-set --lock fine g 5", "no vCPU 5"),
    ],
)
def test_what_makes_no_sense_is_refused_and_changes_nothing(xen, before, asked, reason):
    state = "xl dna-policy; xl guard-list; xl guard-vcpu-list g | sed '/^$/q'"
    was = xen.script(f"xl {before}", state)
    assert reason in xen.refused(asked)
    assert xen.script(state) == was


def test_setting_nothing_is_a_mistake(xen):
    assert "nothing to set" in xen.refused("guard-vcpu-set g 0", status=2)


def test_a_config_sets_every_vcpu_and_turning_dna_off_puts_the_registers_back(xen):
    with xen.small_guest("h", vcpus=2, guard="lock=Coarse, lock-percent=30, qos=41.5"):
        keys = "lock", "lock_percent", "qos", "stall_permille", "weight"
        listed = [
            [vcpu[key] for key in keys] for vcpu in json.loads(xen.do("guard-vcpu-list -j h"))
        ]
        assert listed == [["coarse", 30, True, 415, 1024]] * 2

    xen.do("dna-policy off")
    before = xen.registers()
    xen.script("xl dna-policy even; xl guard-set mcfs; xl guard-set reclaim")
    assert xen.registers()[1]["fixed"] == 0x32
    xen.do("dna-policy off")
    assert xen.registers() == before
    assert not any(guard["on"] for guard in json.loads(xen.do("guard-list -j")))
