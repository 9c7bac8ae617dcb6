# SPDX-License-Identifier: GPL-2.0-only
"""The ssh:// target, against Dropbear in the emulator's dom0."""

import re
import signal
import subprocess

import pytest

from dna_experiments.results import read_results
from dna_tables.table import read_table
from helpers import DNA, SHIPPED, dna, dna_refuses, rows_of, wait_until
from system.ssh_server import Server


@pytest.fixture(scope="module")
def booted_server(build, tmp_path_factory):
    server = Server(build, tmp_path_factory.mktemp("ssh"))
    server.boot()
    yield server
    server.crash()


@pytest.fixture
def server(booted_server, monkeypatch):
    monkeypatch.setenv("DNA_SSH_CONFIG", str(booted_server.folder / "config"))
    booted_server.configure(booted_server.key)
    yield booted_server
    assert booted_server.state() == booted_server.as_found


def test_an_unknown_or_changed_host_key_is_refused_and_so_is_a_stranger(server):
    other = (server.folder / "stranger.pub").read_text().strip()
    for known, identity, reason in [
        (None, "id", "host key"),
        (other, "id", "host key"),
        (server.key, "stranger", "needs a key"),
    ]:
        server.configure(known, identity)
        assert reason in dna_refuses("bandwidth", "--target", server.target)


def test_a_host_that_is_in_use_is_left_alone(server):
    command = ("bandwidth", "--target", server.target)
    server.xen.load("xz")
    assert "DNA is in use there" in dna_refuses(*command)
    server.xen.run("sh", "-ec", "xl dna-unload xz; rm /tmp/table.dna; mkdir /var/run/dna-batch")
    assert "another batch" in dna_refuses(*command)
    server.xen.run("rmdir", "/var/run/dna-batch")
    assert "needs 5 CPUs of one socket" in dna_refuses(*command, "--cores", 5)


def test_the_doctor_borrows_a_cpu_and_gives_it_back(server):
    lines = dna("doctor", "--target", server.target).splitlines()
    assert [line.split()[0] for line in lines] == ["ok"] * 10


def test_the_guaranteed_bandwidth_is_that_of_the_bus(server):
    printed = dna("bandwidth", "--target", server.target)
    rows = {
        (p, int(n)): int(mbps) for p, n, mbps in re.findall(r"(cache-\w+) +(\d) +(\d+)", printed)
    }
    bus_mbps = 64_000 / 40
    assert 900 < rows["cache-bench", 1] < 64_000 / 60
    assert 0.85 * bus_mbps < rows["cache-bench", 4] < bus_mbps
    # Write-backs do not wait for one another, so they fill the bus.
    assert rows["cache-bomb", 4] == pytest.approx(bus_mbps, rel=0.02)
    assert f"--unit {min(mbps for (_, n), mbps in rows.items() if n == 4) // 20} " in printed

    # At the curve's end the bus is nearly full, so four misses take as long as it needs for them.
    miss_ns = int(re.search(r"A miss takes (\d+) ns", printed)[1])
    loads, waits = ([*map(int, re.findall(r"\d+", row))] for row in printed.splitlines()[-2:])
    assert miss_ns == pytest.approx(60, abs=3) and len(loads) == 8
    assert waits[0] < 10 and 0.9 * bus_mbps < loads[-1] < bus_mbps
    assert miss_ns + waits[-1] == pytest.approx(4 * 40, rel=0.08)


def test_dna_learn_teaches_a_running_task_from_another_machine(server, tmp_path):
    xen = server.xen
    xen.create_pool(1)
    with xen.small_guest("g"):
        xen.do("dna-bind -P read-16-1108 -p 100ms -c 1 g 0")
        xen.set_policy("pace")
        xen.do("dna-release")
        command = [DNA, "learn", "--target", server.target, "-o", tmp_path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as learner:
            name = learner.stdout.readline().partition(":")[0]
            learner.send_signal(signal.SIGINT)
        assert learner.returncode == 0 and xen.query("list")[0]["table"] == name
        table, job = read_table(tmp_path / f"{name}.dna"), xen.query("jobs")[-1]
        assert table.cells[table.grid].mean_ns == pytest.approx(job["execution_ns"], rel=0.1)
        assert not xen.query("info")["sample_us"]
    xen.run("sh", "-ec", f"xl dna-policy off; xl dna-unload {name}; rm /tmp/g.cfg")
    xen.run("sh", "-ec", "xl cpupool-destroy dna; xl cpupool-cpu-add Pool-0 1")


def test_a_batch_survives_a_dropped_connection_and_a_crash_and_matches_the_simulator(
    server, tmp_path
):
    experiment, out = tmp_path / "e.toml", tmp_path / "out"
    # Each program is small, since it is uploaded twice. Between them they keep a core busy.
    experiment.write_text(f"""
        tables = ["{SHIPPED}/controller.dna", "{SHIPPED}/xz.dna"]
        policies = ["even", "dadna"]
        cores = 2
        duration_s = 0.2
        tasks = [
            {{ table = "xz", period_ms = 100, core = 0, stop_s = 0.1 }},
            {{ table = "controller", period_ms = 70, deadline_ms = 65, core = 1, start_s = 0.06 }},
        ]
    """)
    command = [DNA, "run", experiment, "--target", server.target, "-o", out]

    def has(check):
        """Run a check in dom0. It sleeps there, so that polling does not slow the batch."""
        return lambda: not server.machine.run(["sh", "-c", f"sleep 0.2; {check}"]).returncode

    with subprocess.Popen(command) as stopped:
        wait_until(has("xl dna-tables | grep xz"), stopped)
        stopped.send_signal(signal.SIGTERM)
    assert server.state() == server.as_found

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as batch:
        wait_until(has("xl domid dna-batch"), batch)
        server.drop_connection()
        wait_until(lambda: list(out.glob("runs/*.npz")), batch)
        server.crash()
        server.boot(with_guest_files=False)
        said = batch.stderr.read()
    assert batch.returncode == 0 and said.count("Trying again") == 2, said
    assert "Target: emulator, over SSH" in dna("report", out)

    last = read_results(out).outcome(read_results(out).finished[-1])
    ticks = last.end_ns / 1e6
    assert last.stats["decisions"] > 0.8 * ticks, "the host's own tick of 2 ms must not be used"

    dna("run", experiment, "-o", tmp_path / "sim")
    real, made = (rows_of(folder / "jobs.csv") for folder in (out, tmp_path / "sim"))
    same = ("policy", "task", "core", "job", "release_ns", "deadline_ns")
    assert [[job[key] for key in same] for job in real] == [[j[key] for key in same] for j in made]
    errors = sorted(
        abs(int(b["execution_ns"]) / int(a["execution_ns"]) - 1)
        for a, b in zip(real, made, strict=True)
    )
    assert errors[len(errors) // 2] < 0.12
