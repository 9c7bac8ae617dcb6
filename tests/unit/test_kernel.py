# SPDX-License-Identifier: GPL-2.0-only
"""A user's own guest kernel, as far as it goes without booting."""

import json
import re
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from dna_core.errors import DnaError
from dna_doctor import selftest
from dna_experiments.driver import Binding, Driver, single_job
from dna_phasegen import Counted, LatencyCurve, read_table, write_table
from dna_targets import batch, litmus
from dna_targets.xen import GUEST, Xen
from helpers import ROOT, SHIPPED, dna, dna_refuses

BZIMAGE = bytes(0x202) + b"HdrS"
MODULE = b"\x7fELF a module"


class Dom0:
    """Keeps the commands that it is given. It has no guards, and its guest is LITMUS^RT."""

    def __init__(self):
        self.commands, self.files, self.counted = [], {}, "guest+xen"

    def run(self, argv, stdin=b""):
        self.commands.append(" ".join(argv))
        self.files[argv[-1]] = stdin or self.files.get(argv[-1])
        facts = {"cpu_model": "", "ways": 20, "way_kib": 2048, "bandwidth": 20, "unit_mbps": 70}
        facts |= {"least_ways": 1, "counted": self.counted, "prefetch": False}
        said = json.dumps(facts)
        if argv[0] == "cat":
            vcpus = re.search(rb"vcpus=(\d+)", self.files.get(f"/tmp/{GUEST}.cfg", b"vcpus=0"))[1]
            said = f"dna-runner: vCPU 0 {litmus.READY}\n" * int(vcpus)
            trials = sum("--program trial+" in line for line in self.commands)
            said += "dna-trial: status 0\ndna-trial: end \n" * trials
        if "dna-jobs" in argv:
            keys = ("instructions", "references", "execution_ns", "start_ns", "finish_ns")
            counts = dict.fromkeys(keys, 1000)
            vcpus = re.findall(rf"dna-bind .* {GUEST} (\d+)", "\n".join(self.commands))
            jobs = [{"domid": 1, "vcpu": int(n), "status": 0, **counts} for n in sorted({*vcpus})]
            said = json.dumps(jobs)
        if "domid" in argv:
            said = "1"
        status = int("guard-set" in argv)
        return subprocess.CompletedProcess(argv, status, said, "")


@pytest.fixture(autouse=True)
def dom0(tmp_path, monkeypatch):
    """Commands set their guest up there, and stop before they measure."""
    dom0 = Dom0()

    def run_on_hosts(procedure, work, collector, targets, build):
        xen = Xen(dom0)
        xen.cpus = [1, 2, 3, 4]
        collector.review(procedure.prepare(xen))
        collector.begin({"build": "a build", "platform": xen.platform()})
        raise DnaError("set up")

    monkeypatch.chdir(tmp_path)
    build = SimpleNamespace(programs=tmp_path, digest=lambda: "a build")
    for module in ("dna_cli.main", "dna_cli.profile_command", "dna_experiments.runner"):
        monkeypatch.setattr(f"{module}.find_build", lambda: build)
    monkeypatch.setattr(batch, "run_on_hosts", run_on_hosts)
    files = {"one": BZIMAGE + b"1", "two": BZIMAGE + b"2", "privcmd.ko": MODULE, "text": b"text"}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "e.toml").write_text(f"""
        tables = ["{SHIPPED}/sort.dna"]
        policies = ["dna"]
        duration_s = 1
        tasks = [{{ table = "sort", period_ms = 500 }}]
        programs = {{ sort = "true" }}
    """)
    return dom0


@pytest.mark.parametrize("command", ["profile true", "run e.toml --target emulator"])
def test_the_guest_boots_it_and_work_resumes_with_no_other(dom0, command):
    own = "--kernel one --privcmd privcmd.ko"
    for _ in range(2):
        assert "set up" in dna_refuses(*f"{command} {own} -o out".split())
    config = dom0.files[f"/tmp/{GUEST}.cfg"].decode()
    assert dom0.files[re.search('kernel="(.*)"', config)[1]] == BZIMAGE + b"1"
    assert MODULE in dom0.files[re.search('ramdisk="(.*)"', config)[1]]
    assert "xen_privcmd.unrestricted=1" in config

    for other in ("", "--kernel one", "--kernel two --privcmd privcmd.ko"):
        assert "differ in kernel" in dna_refuses(*f"{command} {other} -o out".split())
    assert "set up" in dna_refuses(*f"{command} -o debian".split())
    assert "differ in kernel" in dna_refuses(*f"{command} {own} -o debian".split())


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("profile true --kernel text", "not a Linux kernel"),
        ("profile true --kernel privcmd.ko", "CONFIG_XEN=y"),
        ("profile true --kernel one --privcmd text", "not a kernel module"),
        ("profile true --privcmd privcmd.ko", "goes with --kernel"),
        ("run e.toml --kernel one", "the simulator has no guest"),
        (f"profile true --kernel one --name {'x' * 21}", "--name of at most 20 characters"),
    ],
)
def test_bad_requests(command, reason):
    assert reason in dna_refuses(*command.split(), "-o", "out")


def test_a_profile_tells_litmus_its_period(dom0):
    dna_refuses("profile", "true", "--kernel", "one", "-o", "out")
    assert any("--program true+1000000000 -p 1000000000 " in line for line in dom0.commands)


def test_a_profile_resumes_only_if_misses_are_counted_as_before(dom0, tmp_path):
    assert "set up" in dna_refuses("profile", "true", "-o", "out")
    stored = json.loads((tmp_path / "out/profile.json").read_text())
    assert stored["counting"] == {"counted": "guest+xen", "prefetch": False}
    dom0.counted = "guest"
    assert "differ in counting (counted)" in dna_refuses("profile", "true", "-o", "out")


def test_a_finished_profile_keeps_its_hosts_numa_nodes(tmp_path, monkeypatch):
    def run_on_hosts(procedure, work, collector, targets, build):
        collector.begin({"build": "Xen", "numa_nodes": "2", "platform": {"unit_mbps": 70}})
        work.serve(lambda run: collector.store(run, ([[10**6, 1000, 0, 0, 0, 0]], [0])))

    monkeypatch.setattr(batch, "run_on_hosts", run_on_hosts)
    monkeypatch.setattr("dna_profiler.sweep.measure_latency", lambda *_: LatencyCurve())
    dna("profile", "true", "--target=ssh://xeon", "--ways=20", "--bandwidth=20", "-o", "out")
    assert json.loads((tmp_path / "out/profile.json").read_text())["numa_nodes"] == "2"


@pytest.mark.parametrize("counted", [Counted.UNKNOWN, Counted.GUEST, Counted.GUEST | Counted.XEN])
def test_a_run_on_xen_says_once_that_a_table_is_optimistic(tmp_path, counted):
    write_table(replace(read_table(SHIPPED / "sort.dna"), counted=counted), tmp_path / "sort.dna")
    (tmp_path / "e.toml").write_text((tmp_path / "e.toml").read_text().replace(f"{SHIPPED}/", ""))
    said = dna_refuses("run", "e.toml", "--target=emulator", "-o", "out")
    assert "set up" in said and said.count("optimistic") == (counted == Counted.GUEST)


def test_a_failed_warm_up_gives_the_jobs_own_error(dom0, monkeypatch):
    def run(argv, stdin=b""):
        replies = {"domid": "1", "dna-jobs": '[{"domid": 1, "vcpu": 1, "status": 7}]'}
        said = replies.get(argv[1], "dna-runner: 'x' said no luck")
        return subprocess.CompletedProcess(argv, 4 * ("--timeout" in argv[-1]), said, "")

    monkeypatch.setattr(dom0, "run", run)
    xen = Xen(dom0)
    xen.cpus = [1]
    with pytest.raises(DnaError, match=r"status 7.*no luck"):
        Driver(xen).run_unrecorded([Binding(GUEST, 1, single_job("x", 0))])
    with pytest.raises(DnaError, match="job read-1 failed with status 7"):
        selftest._job(xen, "read-1", 2, 70)


def test_a_killed_job_points_to_the_guests_memory(dom0):
    with pytest.raises(DnaError, match="outgrow the guest's 512 MiB"):
        Xen(dom0).check_jobs([{"status": 137}], GUEST)


@pytest.mark.parametrize(
    "wanted",
    [{"sys/kernel/timer_migration": "0\n"}, {"litmus/active_plugin": "PSN-EDF\n"}],
    ids=["Debian", "LITMUS^RT"],
)
def test_the_guest_changes_only_the_settings_that_its_kernel_has(tmp_path, wanted):
    proc, wanted = tmp_path / "proc", {**wanted, "sys/vm/stat_interval": "3600\n"}
    for name in wanted:
        (proc / name).parent.mkdir(parents=True)
        (proc / name).touch()
    lines = re.findall(r".*>/proc/.*", (ROOT / "workloads/guest/init").read_text())
    script = "\n".join(lines).replace("/proc/", "proc/")

    assert subprocess.run(["sh", "-c", script], capture_output=True, check=True).stderr == b""
    assert {name: (proc / name).read_text() for name in wanted} == wanted
