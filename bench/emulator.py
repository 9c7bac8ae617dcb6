# SPDX-License-Identifier: GPL-2.0-only
"""The emulator's speed, and what tables and Xen's throttler and decider achieve on it."""

import subprocess
import tempfile
import time
from pathlib import Path

from dna_core.console import columns
from dna_emulator.build import Build, find_build
from dna_emulator.models import Hardware
from dna_experiments import spec
from dna_experiments.driver import Driver, in_order
from dna_profiler.profile import Run
from dna_profiler.sweep import measure
from dna_profiler.windows import NS
from dna_tables.config import config_text
from dna_tables.table import read_table, run_time_ns
from dna_targets.emulated import EmulatedXen
from dna_targets.guest import Guest
from dna_targets.xen import GUEST, Record, Xen
from dna_workloads import catalogue
from dna_workloads.program import guest_archive

LONG = {"controller-long": "controller 480 480 480000", "bomb-long": "cache-bomb 10240 8"}
HELD_OUT = ((1, 10), (2, 2), (3, 1), (5, 5), (8, 3), (12, 12), (20, 20))
MIX = ("controller", "sort", "sqlite3", "xz")


def run_alone(
    xen: Xen, program: str, bandwidth: int, jobs: int, ways: int = 20
) -> tuple[list[Record], float]:
    xen.xl("dna-bind", "-P", program, "-p", "1ms", "-c", 1, GUEST, 1)
    xen.xl("dna-policy", "static", f"1={ways},{bandwidth}")
    start = time.monotonic()
    xen.xl("dna-release", "-n", jobs, "-w")
    seconds = time.monotonic() - start
    return xen.query("jobs"), seconds


def speed(xen: Xen) -> None:
    rows: list[list[object]] = [["program", "million guest instructions a second"]]
    for program, count in (("controller-long", 2), *((name, 8) for name in MIX)):
        run_alone(xen, program, 20, 1)
        jobs, seconds = run_alone(xen, program, 20, count)
        rows.append([program, round(sum(job["instructions"] for job in jobs) / seconds / 1e6)])
    print(f"Emulator speed on this machine, not counting Xen's instructions\n{columns(rows)}\n")


def throttling(xen: Xen) -> None:
    rows: list[list[object]] = [["partitions", "budget a ms", "charged a ms", "error"]]
    for bandwidth in (1, 2, 4, 8):
        run_alone(xen, "bomb-long", bandwidth, 1)
        samples, budget = xen.query("samples"), bandwidth * 70_000 // 64
        first, last = samples[len(samples) // 3], samples[len(samples) * 2 // 3]
        rate = (last["traffic"] - first["traffic"]) * 1e6 / (last["time_ns"] - first["time_ns"])
        rows.append([bandwidth, budget, f"{rate:.1f}", f"{rate / budget - 1:+.2%}"])
    print(f"Emulator: cache-bomb under the throttler\n{columns(rows)}\n")


def overcharge(xen: EmulatedXen) -> None:
    """Write-backs are charged by an upper bound. A first job fills the cache with dirty lines."""
    rows: list[list[object]] = [["program", "charged over moved, with 2 ways", "with 10"]]
    for name in catalogue.CATALOGUE:
        rows.append([name])
        for ways in (2, 10):
            run_alone(xen, name, 20, 1, ways)
            before = xen.machine.bus()
            jobs, _ = run_alone(xen, name, 20, 2, ways)
            after = xen.machine.bus()
            moved = after.read[1] + after.written[1] - before.read[1] - before.written[1]
            rows[-1].append(f"{sum(job['traffic'] for job in jobs) / moved:.2f}")
    print(f"Emulator: the lines that Xen charges, over those on the bus\n{columns(rows)}\n")


def held_out(xen: Xen) -> None:
    """Fresh runs, on a machine that had no part in the shipped tables."""
    rows: list[list[object]] = [["program", *map(config_text, HELD_OUT)]]
    for name in catalogue.CATALOGUE:
        cells = read_table(f"workloads/tables/{name}.dna").cells
        run_alone(xen, name, 20, 1)
        errors = (
            run_time_ns(cells[config].phases)
            / measure(xen, Run(*config, 0), 1000, 60).windows[:, NS].sum()
            - 1
            for config in HELD_OUT
        )
        rows.append([name, *(f"{error:+.1%}" for error in errors)])
    print(f"Emulator: the time that a shipped table predicts, against a new run\n{columns(rows)}\n")


def decisions(xen: Xen) -> None:
    for name in MIX:
        xen.load_table(Path(f"workloads/tables/{name}.dna").read_bytes())
    worst = {table["name"]: table["worst_ns"] for table in xen.query("tables")}
    tasks = [spec.Task(name, 0.8, worst[name] // 800, core) for core, name in enumerate(MIX)]
    driver = Driver(xen)
    keys = ("decisions", "cost_mean_ns", "cost_p99_ns", "cost_max_ns", "mask_writes", "throttles")
    rows: list[list[object]] = [["policy", *keys]]
    for policy in ("vc2m", "dna", "dadna", "pace"):
        run = spec.RunSpec(spec.Run(policy, 3.2, 0), spec.Variant(policy=policy), tasks, 1, seed="")
        stats = driver.run(run, in_order(tasks)).stats
        rows.append([policy, *(stats[key] for key in keys)])
    print(f"Emulator: decisions in Xen, where an instruction takes 1 ns\n{columns(rows)}")


def whole_cost(xen: Xen, build: Build) -> None:
    """The emulator's TSC counts nanoseconds, and an instruction takes one."""
    with tempfile.NamedTemporaryFile() as kernel:
        subprocess.run(["mk/build-pv.sh", build.root, "bench/stolen.c", kernel.name], check=True)
        xen.upload("/tmp/stolen", Path(kernel.name).read_bytes())
    xen.xl("destroy", GUEST)
    xen.create_domain(name=GUEST, kernel="/tmp/stolen", vcpus=4, memory=16)

    def bind(program: str) -> None:
        for vcpu, table in enumerate(MIX):
            xen.xl("dna-bind", "-t", table, "-P", program, "-p", "1s", "-c", vcpu + 1, GUEST, vcpu)

    rows: list[list[object]] = [["policy", "ns a ms on each core", "on the worst"]]
    for policy in ("off", "none", "vc2m", "dna", "dadna", "pace"):
        bind("time")
        xen.set_policy("none" if policy == "off" else policy)
        turn_off = "usleep 70000; xl dna-policy off" * (policy == "off") or ":"
        xen.run("sh", "-ec", f"xl dna-release -n 1 -s 0; {turn_off}; sleep 0.3")
        bind("report")
        xen.set_policy("none")
        # The guest reports through its jobs' status, which xl takes for failure.
        xen.run_jobs(["--jobs=1"], 1000, lambda: None)
        stolen = [job["status"] / 30 for job in xen.query("jobs")]
        rows.append([policy, round(sum(stolen) / len(stolen)), round(max(stolen))])
    print(f"\nEmulator: all that Xen takes from four busy cores\n{columns(rows)}")


def mitigations(build: Build) -> None:
    """The emulator charges for their instructions and misses, and not for TLB misses."""
    archive = guest_archive([catalogue.from_catalogue(name, build.programs) for name in MIX])
    times: dict[str, list[int]] = {name: [] for name in MIX}
    for on in (False, True):
        xen = EmulatedXen(build, Hardware(mitigations=on), 4, [guest := Guest(GUEST, 2)])
        with xen.machine:
            xen.start_guest(guest, archive)
            for name in MIX:
                times[name].append(run_alone(xen, name, 20, 2)[0][-1]["execution_ns"])
    rows: list[list[object]] = [["program", "ms without", "ms with", "cost"]]
    for name, (without, with_them) in times.items():
        cost = f"{with_them / without - 1:+.1%}"
        rows.append([name, f"{without / 1e6:.1f}", f"{with_them / 1e6:.1f}", cost])
    print(f"\nEmulator: Xen's default mitigations\n{columns(rows)}")


if __name__ == "__main__":
    build = find_build("release")
    names = (*LONG, *catalogue.CATALOGUE)
    programs = [catalogue.resolve(LONG.get(n, n), build.programs, name=n) for n in names]
    guest = Guest(GUEST, 5, scatter=True)
    host = EmulatedXen(build, Hardware(), 4, [guest])
    with host.machine:
        host.start_guest(guest, guest_archive(programs))
        host.xl("vcpu-pin", GUEST, 0, 2)
        held_out(host)
        speed(host)
        throttling(host)
        overcharge(host)
        decisions(host)
        whole_cost(host, build)
    mitigations(build)
