# SPDX-License-Identifier: GPL-2.0-only
"""One running emulator, and the commands sent to its dom0. `start` in saved.py makes one."""

import contextlib
import enum
import os
import re
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from dna_core.errors import DnaError
from dna_emulator import qemu
from dna_emulator.build import Build
from dna_emulator.models import Hardware

FATAL = re.compile(r"Panic on CPU|Kernel panic|dna-init: stopped|Hardware Dom0 (crashed|halted)")
POLL_S = 0.5
TIMEOUT_S = 900


class Message(enum.IntEnum):
    """The kinds of message to the emulator, numbered as in the Xeon model's link.c."""

    REQUEST = 0
    GUEST_DATA = 1
    SEED = 2
    SAVE = 3
    FORK = 4
    RUN_FREELY = 5
    BUS = 6


@dataclass(frozen=True)
class BusTotals:
    """Lines of 64 bytes that each core has moved from and to memory since power-on."""

    time_ns: int
    read: list[int]
    written: list[int]
    """A write-back counts for the core that dirtied the line, whichever core evicts it."""


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    ours, theirs = socket.socketpair()
    ours.settimeout(POLL_S)
    return ours, theirs


class Machine:
    """Its time stands still between commands. Leaving the `with` block ends the emulator."""

    def __init__(
        self,
        build: Build,
        hardware: Hardware,
        boot: Sequence[str] = (),
        saved: BinaryIO | None = None,
        interactive: bool = False,
        port: int | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        """It starts from QEMU's `boot` options, or else from the file `saved`.

        A caller at `port` on our loopback is connected to dom0's /dev/vport0p2.
        Another thread can set `stop` to make any wait here fail.
        """
        self.build = build
        self._folder = Path(tempfile.mkdtemp(prefix="dna-emulator-"))
        self._log = self._folder / "console.log"
        self._stop = stop or threading.Event()
        self._one_command = threading.Lock()
        self._original, theirs = _socket_pair()
        self._socket = self._original

        for name, path in qemu.boot_files(build).items():
            (self._folder / name).symlink_to(path)
        descriptors = {"link-fd": theirs.fileno()} | ({"saved-fd": saved.fileno()} if saved else {})
        command = [
            *("setpriv", "--pdeathsig", "KILL", str(build.qemu), *boot),
            *qemu.host_options(build, interactive, port),
            *qemu.machine_options(hardware, descriptors),
        ]
        with theirs, self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                cwd=self._folder,
                stdin=None if interactive else subprocess.DEVNULL,
                stderr=log,
                pass_fds=list(descriptors.values()),
                # Ctrl-C should reach us alone, so that we can stop in good order.
                start_new_session=not interactive,
            )

    def console(self) -> str:
        return self._log.read_text(errors="replace")

    def _failure(self, what: str) -> DnaError:
        if self._stop.is_set():
            return DnaError("the emulator was stopped")
        descriptor, kept = tempfile.mkstemp(".log", "dna-emulator-")
        with open(descriptor, "wb") as file:
            file.write(self._log.read_bytes())
        tail = "\n".join(self.console().splitlines()[-25:])
        return DnaError(f"{what}. The console ends:\n{tail}\nThe whole log is {kept}")

    def _check(self, deadline: float, doing: str) -> None:
        if self._stop.is_set() or time.monotonic() > deadline:
            raise self._failure(f"the emulated machine did not answer `{doing}`")
        if found := FATAL.search(self.console()):
            raise self._failure(f"the emulated machine died ({found[0]}) during `{doing}`")

    def _exchange(self, outgoing: bytes, size: int, deadline: float, doing: str) -> bytes:
        """Send some bytes and receive others, watching the console whenever that stalls."""
        unsent, received = memoryview(outgoing), bytearray()
        while unsent or len(received) < size:
            try:
                if self._stop.is_set():
                    raise ConnectionAbortedError
                if unsent:
                    unsent = unsent[self._socket.send(unsent) :]
                elif chunk := self._socket.recv(size - len(received)):
                    received += chunk
                else:
                    raise ConnectionResetError
            except TimeoutError:
                self._check(deadline, doing)
            except ConnectionError:
                raise self._failure(f"the emulator ended during `{doing}`") from None
        return bytes(received)

    def _send(self, kind: Message, body: bytes = b"") -> None:
        with self._one_command:
            message = struct.pack("<II", kind, len(body)) + body
            self._exchange(message, 0, time.monotonic() + TIMEOUT_S, kind.name.lower())

    def _send_descriptor(self, kind: Message, descriptor: int) -> None:
        try:
            socket.send_fds(self._socket, [struct.pack("<II", kind, 0)], [descriptor])
        except ConnectionError:
            raise self._failure(f"the emulator ended before `{kind.name.lower()}`") from None

    def _answer(self, doing: str) -> int:
        reply = self._exchange(b"", 4, time.monotonic() + TIMEOUT_S, doing)
        return int.from_bytes(reply, "little")

    def run_for_bytes(
        self, argv: Sequence[str], stdin: bytes = b"", timeout: float = TIMEOUT_S
    ) -> subprocess.CompletedProcess[bytes]:
        """Run a command in dom0. The first call waits for the machine to start."""
        deadline, doing = time.monotonic() + timeout, shlex.join(argv)
        words = b"".join(os.fsencode(word) + b"\0" for word in argv)
        request = struct.pack("<II", len(words), len(stdin)) + words + stdin
        message = struct.pack("<II", Message.REQUEST, len(request)) + request
        with self._one_command:
            status, out, err = struct.unpack("<III", self._exchange(message, 12, deadline, doing))
            reply = self._exchange(b"", out + err, deadline, doing)
        return subprocess.CompletedProcess(argv, status, reply[:out], reply[out:])

    def run(
        self, argv: Sequence[str], stdin: bytes = b"", timeout: float = TIMEOUT_S
    ) -> subprocess.CompletedProcess[str]:
        result = self.run_for_bytes(argv, stdin, timeout)
        out, err = (data.decode(errors="replace") for data in (result.stdout, result.stderr))
        return subprocess.CompletedProcess(argv, result.returncode, out, err)

    def send_to_guest(self, number: int, data: bytes) -> None:
        """Hold data for the guest that runs `dna-receive NUMBER`, in place of any earlier data."""
        self._send(Message.GUEST_DATA, struct.pack("<I", number) + data)

    def place_pages(self, seed: int) -> None:
        """Empty the caches, and let a 64-bit seed choose the cache sets that each page maps to."""
        self._send(Message.SEED, struct.pack("<Q", seed))

    def bus(self) -> BusTotals:
        """The true traffic on the memory bus. Reading it has no effect on the emulated machine."""
        deadline = time.monotonic() + TIMEOUT_S
        with self._one_command:
            head = self._exchange(struct.pack("<II", Message.BUS, 0), 12, deadline, "bus")
            cores, time_ns = struct.unpack("<IQ", head)
            lines = struct.unpack(
                f"<{2 * cores}Q", self._exchange(b"", 16 * cores, deadline, "bus")
            )
        return BusTotals(time_ns, list(lines[::2]), list(lines[1::2]))

    def run_freely(self) -> None:
        """Let time pass between commands, as a console or a port needs. Runs then do not repeat."""
        self._send(Message.RUN_FREELY)

    def save(self, file: BinaryIO) -> None:
        self._send_descriptor(Message.SAVE, file.fileno())
        if error := self._answer("save"):
            raise OSError(error, os.strerror(error))

    @contextlib.contextmanager
    def copy(self) -> Iterator[None]:
        """Commands in the block go to a copy. Afterwards the machine is exactly as it was."""
        original, logged = self._socket, self._log.stat().st_size
        ours, theirs = _socket_pair()
        with theirs:
            self._send_descriptor(Message.FORK, theirs.fileno())
        self._socket = ours
        try:
            process = self._answer("fork")
            try:
                yield
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
        finally:
            self._socket = original
            ours.close()
            # What a copy printed, such as a panic, says nothing about the original.
            with contextlib.suppress(FileNotFoundError):
                os.truncate(self._log, logged)

    def wait_for(self, pattern: str, timeout: float = TIMEOUT_S) -> str:
        """Wait for the pattern on the console of a machine that is booting. Returns the match."""
        deadline = time.monotonic() + timeout
        while not (found := re.search(pattern, self.console())):
            if self._process.poll() is not None:
                raise self._failure(f"the emulator ended before printing `{pattern}`")
            self._check(deadline, pattern)
            time.sleep(0.05)
        return found[0]

    def power_off(self, command: str = "poweroff -f", timeout: float = 600) -> None:
        """Shut down through dom0, as on a real host."""
        self.run(["sh", "-c", f"(sleep 0.1; {command}) &"])
        self.run_freely()
        deadline = time.monotonic() + timeout
        while self._process.poll() is None:
            self._check(deadline, command)
            time.sleep(0.1)

    def close(self) -> None:
        # An emulator that is waiting for a command ignores signals, so close its connection first.
        with contextlib.suppress(OSError):
            self._original.shutdown(socket.SHUT_RDWR)
        self._process.terminate()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._original.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
