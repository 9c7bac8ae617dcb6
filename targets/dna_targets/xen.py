# SPDX-License-Identifier: GPL-2.0-only
"""Controlling a Xen host. Everything is done by commands in dom0, which a user could type too."""

import contextlib
import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from dna_core.errors import DnaError
from dna_core.host import Host
from dna_targets.guest import GUEST_MIB, Guest

POOL = "dna"
GUEST = "dna-batch"
DEFAULT_UNIT_MBPS = 70
GUEST_FILES = "/usr/share/dna"
READY = " is ready"
SCATTERED_CACHES, SCATTERED_TASKS = 4, 2
"""Memory is scattered for so many times the cache's size, for each of up to so many tasks."""
WAIT_TIMED_OUT = 3
JOB_FAILED = 4
STEP_MS = 3000  # At the shortest interval, Xen's log of samples holds twice this.
RELEASE_DELAY_MS = 100
RTDS_PERIOD_US, RTDS_BUDGET_US = 10_000, 4000
"""RTDS's default reservation for a vCPU."""
BOOT_BUDGET_US = 500
KILLED = 128 + 9
# Each parameter's option, and its value in a batch.
POLICY_OPTIONS = {
    "min_ways": ("-w", 3),
    "min_bandwidth": ("-b", 1),
    "bandwidth": ("-B", 20),
    "unit_mbps": ("-u", DEFAULT_UNIT_MBPS),
    "tick_us": ("-t", 1000),
    "housekeeping_us": ("-k", 50),
    "housekeeping_period_us": ("-K", 10_000),
    "reserved_ways": ("-r", 0),
    "reserved_bandwidth": ("-R", 0),
    "prefetch": ("-p", 0),
    "count_xen": ("-X", 1),
}

Record = dict[str, Any]


class NeverEndedError(DnaError):
    """Jobs were still running when their time was up."""


class Xen:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.folder = "/tmp"
        """The folder in dom0 for the files that we upload."""
        self.guest_files = GUEST_FILES
        self.cpus: list[int] = []
        """The CPUs of our pool. Core n of an experiment is cpus[n]."""

    def run(self, *argv: object, stdin: bytes = b"") -> str:
        words = [str(word) for word in argv]
        result = self.host.run(words, stdin)
        if result.returncode:
            raise DnaError(f"`{shlex.join(words)}` failed in dom0:\n{result.stderr.strip()}")
        return result.stdout

    def xl(self, *argv: object) -> str:
        return self.run("xl", *argv)

    def query(self, command: str, *argv: object) -> Any:
        return json.loads(self.xl(f"dna-{command}", "--json", *argv))

    def info(self) -> dict[str, str]:
        pairs = (line.partition(":")[::2] for line in self.xl("info").splitlines())
        return {name.strip(): value.strip() for name, value in pairs}

    def set_policy(self, *argv: object) -> None:
        self.xl("dna-policy", "--cpupool", POOL, *argv)

    def use_defaults(self) -> None:
        """Reset DNA's parameters. Prefetchers stay on only if Xen cannot turn them off."""
        defaults = (word for option in POLICY_OPTIONS.values() for word in option)
        self.xl("dna-policy", *defaults, "--prefetch", int(not self.query("info")["prefetchers"]))

    def upload(self, path: str, data: bytes) -> None:
        self.run("sh", "-c", 'cat >"$0"', path, stdin=data)

    def load_table(self, data: bytes, *options: str) -> None:
        self.upload(f"{self.folder}/table.dna", data)
        self.xl("dna-load", *options, f"{self.folder}/table.dna")

    def pools(self) -> dict[str, list[int]]:
        rows = map(str.split, self.xl("cpupool-list", "-c").splitlines()[1:])
        return {name: [int(n) for n in re.findall(r"\d+", "".join(cpus))] for name, *cpus in rows}

    def spare_cpus(self, cores: int) -> list[int]:
        """Choose CPUs from one socket of Pool-0, leaving the pool's first CPU to dom0."""
        rows = re.findall(r"^ *(\d+): +\d+ +(\d+) +\d+$", self.xl("info", "-n"), re.MULTILINE)
        spare = self.pools().get("Pool-0", [])[1:]
        sockets: dict[str, list[int]] = {socket: [] for _, socket in rows}
        for cpu, socket in rows:
            sockets[socket] += [int(cpu)] * (int(cpu) in spare)
        for cpus in sockets.values():
            if len(cpus) >= cores:
                return cpus[:cores]
        raise DnaError(
            f"this needs {cores} CPUs of one socket in Pool-0, besides dom0's, "
            f"and there are {max(map(len, sockets.values()))}"
        )

    def create_pool(self, cores: int) -> None:
        self.cpus = self.spare_cpus(cores)
        listed = ",".join(map(str, self.cpus))
        self.xl("cpupool-cpu-remove", "Pool-0", listed)
        self.xl("cpupool-create", f'name="{POOL}"', 'sched="rtds"', f'cpus="{listed}"')

    def take_cores(self, cores: int) -> None:
        """Make our pool, and try a policy on it, so that any refusal comes before a guest boots."""
        if cores >= (classes := self.query("info")["classes"]):
            raise DnaError(
                f"its CPU has {classes} classes of service, and dom0 needs one: "
                f"set cores = {classes - 1} in the experiment, or --cores {classes - 1}"
            )
        self.create_pool(cores)
        self.set_policy("none")
        self.xl("dna-policy", "off")

    def create_domain(self, *options: str, **settings: object) -> None:
        settings = {"type": "pv", "pool": POOL} | settings
        config = f"{self.folder}/{settings['name']}.cfg"
        self.upload(config, "".join(f"{k}={json.dumps(v)}\n" for k, v in settings.items()).encode())
        self.xl("create", "-q", "-e", *options, config)

    def start_guest(self, guest: Guest, archive: bytes) -> None:
        """Boot a guest that runs the programs in `archive` as jobs.

        If that has a script /etc/start, it runs instead, and must say that each vCPU is ready.
        """
        self._boot_guest(guest, archive, READY, guest.vcpus)

    def _boot_guest(
        self, guest: Guest, archive: bytes, words: str, times: int, *options: str
    ) -> None:
        """Boot it until it has said `words` so many times.

        A booting Linux has all its vCPUs spin until each has run. If their reservations overload
        the pool, RTDS serves the same few in every period, and the guest never gets further.
        """
        fitting_us = RTDS_PERIOD_US * len(self.cpus) // (guest.vcpus + 1)
        reserve = "sched-rtds", "-d", guest.name, "-v", "all", "-e", 1, "-p", RTDS_PERIOD_US, "-b"
        self._create_guest(guest, archive, *options)
        if is_ours := self.cpus and "pool" not in guest.settings:
            self.xl(*reserve, min(fitting_us, BOOT_BUDGET_US))
        self.xl("unpause", guest.name)
        self._await_guest(guest, words, times)
        if is_ours:
            self.xl(*reserve, RTDS_BUDGET_US)

    def _create_guest(self, guest: Guest, archive: bytes, *more_options: str) -> None:
        name, memory_mib, options = guest.name, guest.memory_mib, [guest.options(), *more_options]
        image = f"{self.guest_files}/vmlinux"
        if guest.kernel:
            image, archive = f"{self.folder}/{name}.kernel", archive + guest.kernel.archive()
            self.upload(image, guest.kernel.image)
        if guest.scatter:
            info = self.query("info")
            caches = SCATTERED_CACHES * min(guest.vcpus - 1, SCATTERED_TASKS)
            scatter_mib = caches * info["ways"] * info["way_kib"] // 1024
            options.append(f"dna_scatter={scatter_mib}")
            memory_mib += 2 * scatter_mib
        ramdisk, base = f"{self.folder}/{name}.cpio", f"{self.guest_files}/guest.cpio"
        self.run("sh", "-c", 'cat "$0" - >"$1"', base, ramdisk, stdin=archive)
        self.create_domain(
            "-p",
            name=name,
            vcpus=guest.vcpus,
            memory=memory_mib,
            kernel=image,
            ramdisk=ramdisk,
            cmdline=" ".join(options),
            **guest.settings,
        )
        # The host may not log its guests' consoles, so start a reader. It ends with the guest.
        reader = 'setsid xl console "$0" </dev/null >"$1" 2>&1 &'
        self.run("sh", "-c", reader, name, self._console_path(name))

    def _await_guest(self, guest: Guest, words: str, times: int) -> None:
        for _ in range(1200):
            self.run("sleep", 0.1)
            console = self.guest_console(guest.name)
            if console.count(words) >= times:
                return
            if "dna-runner: stopped" in console or "Kernel panic" in console:
                break
        raise DnaError(f"guest {guest.name} did not start. Its console:\n{console}")

    def _console_path(self, name: str) -> str:
        return f"{self.folder}/{name}.console"

    def guest_console(self, name: str) -> str:
        return self.host.run(["cat", self._console_path(name)]).stdout

    @contextlib.contextmanager
    def isolated_run(self, seed: str) -> Iterator[None]:
        """Wraps each run. Only the emulator can restore its state, so here it does nothing."""
        yield

    def wait(self, timeout_ms: int, command: Sequence[str] = ("dna-wait",)) -> bool:
        """Returns whether every job ended in time. `check_jobs` says whether any failed."""
        result = self.host.run(["xl", *command, f"--timeout={timeout_ms}ms"])
        if result.returncode not in (0, JOB_FAILED, WAIT_TIMED_OUT):
            raise DnaError(f"`xl {shlex.join(command)}` failed in dom0:\n{result.stderr.strip()}")
        return result.returncode != WAIT_TIMED_OUT

    def run_jobs(self, options: Sequence[str], step_ms: int, between: Callable[[], None]) -> None:
        """Release and wait for all jobs, calling `between` after each step_ms of Xen's time."""
        have_ended = self.wait(step_ms, ["dna-release", *options])
        while not have_ended:
            between()
            have_ended = self.wait(step_ms)

    def run_within(
        self, options: Sequence[str], limit_s: float, between: Callable[[], None] = lambda: None
    ) -> None:
        """As `run_jobs`, but raises NeverEndedError after about `limit_s` of Xen's time."""
        limit_ms = round(limit_s * 1000) + RELEASE_DELAY_MS
        steps = -(-limit_ms // STEP_MS)
        step_ms = -(-limit_ms // steps)

        def step() -> None:
            nonlocal steps
            between()
            if not (steps := steps - 1):
                raise NeverEndedError(
                    f"a job had not ended after {limit_s:g} s of the target's time"
                )

        self.run_jobs(options, step_ms, step)

    def check_jobs(self, jobs: Iterable[Record], guest: str) -> None:
        """Raise if a job failed, since it ended early and its time would look like a good one."""
        if status := next((job["status"] for job in jobs if job["status"]), 0):
            self.run("sleep", 0.05)
            said = self.guest_console(guest).partition("dna-runner: '")[2][:600].strip()
            if status == KILLED:
                said += f"\nIt was killed, as when running jobs outgrow the guest's {GUEST_MIB} MiB"
            raise DnaError(f"a job failed in the guest with exit status {status}: '{said}")

    def platform(self) -> Record:
        """The properties of this host that a table must have been measured with."""
        info, policy = self.query("info"), self.query("policy")
        return {
            "cpu": info["cpu_model"],
            "ways": info["ways"],
            "way_kib": info["way_kib"],
            "bandwidth": policy["bandwidth"],
            "unit_mbps": policy["unit_mbps"],
        }
