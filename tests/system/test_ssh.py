# SPDX-License-Identifier: GPL-2.0-only
"""The ssh:// target, against Dropbear in the emulator's dom0."""

import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from dna_emulator.machine import Machine
from dna_scripts.results import read_results
from dna_targets.xen import GUEST_FILES
from dna_workloads import ramdisk
from helpers import DNA, ROOT, dna, dna_refuses, rows_of, wait_until
from system.rig import Rig

SERVER = Path("/usr/sbin/dropbear")
# Writing to the port waits for a caller, and ssh skips lines before the server's greeting.
SERVE = """
    ifconfig lo 127.0.0.1 up; chmod go-w / /root; dropbear -s -r /etc/host_key -p 127.0.0.1:22
    while :; do { echo; nc 127.0.0.1 22; } <>/dev/vport0p2 >&0; done >/dev/null 2>&1 &
"""
STATE = """
    xl dna-policy; xl dna-tables; xl dna-list; xl cpupool-list -c; ls /tmp /var/run
    xl list | awk '{print $1, $3}'; xl vcpu-list | awk '{print $1, $3, $7, $9}'
"""


class Server:
    def __init__(self, build, folder):
        self.build, self.folder, self.machine = build, folder, None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        for name in ("id", "stranger"):
            subprocess.run(
                ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / name], check=True
            )
        made = subprocess.check_output(["dropbearkey", "-t", "ed25519", "-f", folder / "host_key"])
        self.key = re.search(r"ssh-ed25519 \S+", made.decode())[0]
        self.target = f"ssh://root@127.0.0.1:{self.port}"

    def configure(self, known, identity="id"):
        (self.folder / "known").write_text(f"[127.0.0.1]:{self.port} {known}\n" if known else "")
        (self.folder / "config").write_text(
            f"IdentityFile {self.folder / identity}\nIdentitiesOnly yes\n"
            f"UserKnownHostsFile {self.folder}/known\nStrictHostKeyChecking no\n"
        )

    def boot(self, with_guest_files=True):
        files = {str(SERVER): SERVER, **ramdisk.libraries(SERVER)}
        files["/etc/host_key"] = self.folder / "host_key"
        files["/root/.ssh/authorized_keys"] = self.folder / "id.pub"
        self.machine = Machine(self.build, files=files, port=self.port)
        self.xen = Rig(self.machine)
        self.xen.do("dna-policy -w 4 -t 2ms")
        # Someone else's guest, whose pinning Xen drops when CPU 2 leaves the pool.
        bystander = f'name="other" kernel="{GUEST_FILES}/vmlinux" memory=128 cpus="2"'
        self.xen.do(f"create -qpe /dev/null {bystander}")
        if not with_guest_files:
            self.xen.run("rm", "-r", GUEST_FILES)
        self.xen.run("sh", "-c", SERVE)
        self.as_found = self.state()

    def state(self):
        return self.xen.run("sh", "-c", STATE)


@pytest.fixture(scope="module")
def booted_server(build, tmp_path_factory):
    server = Server(build, tmp_path_factory.mktemp("ssh"))
    server.boot()
    yield server
    server.machine.close()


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
    assert "CPUs 0 to 5" in dna_refuses(*command, "--cores", 5)


def test_the_guaranteed_bandwidth_is_that_of_the_bus(server):
    printed = dna("bandwidth", "--target", server.target)
    rows = {
        (p, int(n)): int(mbps) for p, n, mbps in re.findall(r"(cache-\w+) +(\d) +(\d+)", printed)
    }
    bus_mbps = 64_000 / 40
    assert 900 < rows["cache-bench", 1] < 64_000 / 60
    assert all(0.85 * bus_mbps < rows[name, 4] < bus_mbps for name in ("cache-bench", "cache-bomb"))
    assert f"--unit {min(mbps for (_, n), mbps in rows.items() if n == 4) // 20} " in printed


def test_a_batch_survives_a_dropped_connection_and_a_crash_and_matches_the_simulator(
    server, tmp_path
):
    experiment, out = tmp_path / "e.toml", tmp_path / "out"
    text = (ROOT / "scripts/examples/mode-change.toml").read_text().replace("../..", str(ROOT))
    experiment.write_text(text.replace('"vc2m", "dna", ', ""))
    command = [DNA, "run", experiment, "--target", server.target, "-o", out]

    def has(*words):
        return lambda: not server.machine.run(["sh", "-c", " ".join(words)]).returncode

    with subprocess.Popen(command) as stopped:
        wait_until(has("xl dna-tables | grep xz"), stopped)
        stopped.send_signal(signal.SIGTERM)
    assert server.state() == server.as_found

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as batch:
        wait_until(has("xl domid dna-batch"), batch)
        server.xen.run("killall", "nc")
        wait_until(lambda: list(out.glob("runs/*.npz")), batch)
        server.machine.close()
        server.boot(with_guest_files=False)
        said = batch.stderr.read()
    assert batch.returncode == 0 and said.count("Trying again") == 2, said
    assert "Target: emulator, over SSH" in dna("report", out)

    stats = read_results(out).outcome(read_results(out).finished[-1]).stats
    assert stats["decisions"] > 800, "the host's own tick of 2 ms must not be used"

    dna("run", experiment, "-o", tmp_path / "sim")
    real, made = (rows_of(folder / "jobs.csv") for folder in (out, tmp_path / "sim"))
    same = ("policy", "task", "core", "job", "release_ns", "deadline_ns")
    assert [[job[key] for key in same] for job in real] == [[j[key] for key in same] for j in made]
    errors = sorted(
        abs(int(b["execution_ns"]) / int(a["execution_ns"]) - 1)
        for a, b in zip(real, made, strict=True)
    )
    assert errors[len(errors) // 2] < 0.12
