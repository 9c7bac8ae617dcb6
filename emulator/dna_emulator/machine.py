# SPDX-License-Identifier: GPL-2.0-only
"""One running emulator, and the commands sent to its dom0."""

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
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Self

from dna_common.errors import DnaError
from dna_emulator.build import Build
from dna_emulator.models import Hardware
from dna_workloads import ramdisk

__all__ = ["Hardware", "Machine"]

XEN_OPTIONS = (
    "console=com1 com1=115200,8n1 noreboot loglvl=info bootscrub=0 spec-ctrl=no xpti=0 "
    "pv-l1tf=0 cpufreq=none max_cstate=1 dom0_mem=640M,max:640M dom0_max_vcpus=1 dom0_vcpus_pin"
)
LINUX_OPTIONS = "quiet mitigations=off cryptomgr.notests init_on_alloc=0 nokaslr"
FATAL = re.compile(r"Panic on CPU|Kernel panic|dna-init: stopped|Hardware Dom0 crashed")


class Machine:
    """Boots Xen, or plain Linux with xen=None. Leaving the `with` block ends the emulator."""

    def __init__(
        self,
        build: Build,
        hardware: Hardware | None = None,
        xen: str | None = "",
        files: ramdisk.Files | None = None,
        interactive: bool = False,
        port: int | None = None,
    ) -> None:
        """`xen` adds to Xen's command line, and `files` to dom0's RAM disk.

        A caller at `port` on our loopback is connected to dom0's /dev/vport0p2.
        """
        self.build = build
        extra = ramdisk.archive(files or {})
        self._folder = Path(tempfile.mkdtemp(prefix="dna-emulator-"))
        self._log = self._folder / "console.log"
        self._keep_log = False
        self._one_command = threading.Lock()
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(0.5)

        with (self._folder / "initrd").open("wb") as initrd, build.dom0.open("rb") as dom0:
            shutil.copyfileobj(dom0, initrd)
            initrd.write(extra)
        console = "stdio,signal=off" if interactive else "null"
        command = [
            *("setpriv", "--pdeathsig", "KILL"),
            *self._machine_options(hardware or Hardware()),
            *self._boot_options(xen),
            *("-chardev", f"{console},id=console,logfile=console.log,logappend=on"),
            *("-chardev", f"socket,id=agent,fd={theirs.fileno()}"),
        ]
        if port:
            command += [
                "-chardev",
                f"socket,id=port,host=127.0.0.1,port={port},server=on,wait=off,nodelay=on",
            ]
            command += ["-device", "virtserialport,chardev=port,nr=2"]
        with theirs, self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                cwd=self._folder,
                stdin=None if interactive else subprocess.DEVNULL,
                stderr=log,
                pass_fds=[theirs.fileno()],
                # Ctrl-C should reach us alone, so that we can stop in good order.
                start_new_session=not interactive,
            )

    def _machine_options(self, hardware: Hardware) -> list[str]:
        model = "".join(f",{name}={value}" for name, value in hardware.model.items())
        smp = f"sockets={hardware.sockets},cores={hardware.cpus},threads={hardware.threads}"
        firmware = self.build.debian / "usr/share"
        return [
            str(self.build.qemu),
            *("-nodefaults", "-no-reboot", "-display", "none", "-machine", "pc"),
            *("-cpu", hardware.cpu, "-smp", smp, "-m", str(hardware.memory_mib)),
            *("-icount", "shift=0,sleep=off", "-rtc", "clock=vm", "-device", f"xeon-model{model}"),
            *("-L", str(firmware / "seabios"), "-L", str(firmware / "qemu")),
            *("-serial", "chardev:console", "-device", "virtio-serial-pci,ioeventfd=off"),
            *("-device", "virtserialport,chardev=agent,nr=1"),
        ]

    def _boot_options(self, xen: str | None) -> list[str]:
        if xen is None:
            kernel = str(self.build.debian / "boot/vmlinuz")
            options = f"console=ttyS0 iomem=relaxed {LINUX_OPTIONS}"
            return ["-kernel", kernel, "-initrd", "initrd", "-append", options]
        # A multiboot module's name cannot hold spaces or commas, as our own path might.
        (self._folder / "vmlinux").symlink_to(self.build.debian / "boot/vmlinux")
        (self._folder / "xen").symlink_to(self.build.xen)
        modules = f"vmlinux console=hvc0 {LINUX_OPTIONS},initrd"
        return ["-kernel", "xen", "-initrd", modules, "-append", f"{XEN_OPTIONS} {xen}"]

    def console(self) -> str:
        return self._log.read_text(errors="replace")

    def _failure(self, what: str) -> DnaError:
        self._keep_log = True
        tail = "\n".join(self.console().splitlines()[-25:])
        return DnaError(f"{what}. The console ends:\n{tail}\nThe whole log is {self._log}")

    def _check(self, deadline: float, doing: str) -> None:
        if found := FATAL.search(self.console()):
            raise self._failure(f"the emulated machine died ({found[0]}) during `{doing}`")
        if time.monotonic() > deadline:
            raise self._failure(f"the emulated machine did not answer `{doing}`")

    def _exchange(self, outgoing: bytes, size: int, deadline: float, doing: str) -> bytes:
        """Send some bytes and receive others, watching the console whenever that stalls."""
        unsent, received = memoryview(outgoing), bytearray()
        while unsent or len(received) < size:
            try:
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

    def run(
        self, argv: Sequence[str], stdin: bytes = b"", timeout: float = 900
    ) -> subprocess.CompletedProcess[str]:
        """Run a command in dom0. The first call waits for the machine to boot."""
        deadline, doing = time.monotonic() + timeout, shlex.join(argv)
        words = b"".join(os.fsencode(word) + b"\0" for word in argv)
        request = struct.pack("<II", len(words), len(stdin)) + words + stdin
        with self._one_command:
            status, out, err = struct.unpack("<III", self._exchange(request, 12, deadline, doing))
            reply = self._exchange(b"", out + err, deadline, doing)
        # QEMU has read it by now, and it is too large to leave behind if we are killed.
        (self._folder / "initrd").unlink(missing_ok=True)
        return subprocess.CompletedProcess(
            argv, status, reply[:out].decode(errors="replace"), reply[out:].decode(errors="replace")
        )

    def wait_for(self, pattern: str, timeout: float = 900) -> str:
        """Its first match on the console."""
        deadline = time.monotonic() + timeout
        while not (found := re.search(pattern, self.console())):
            if self._process.poll() is not None:
                raise self._failure(f"the emulator ended before printing `{pattern}`")
            self._check(deadline, pattern)
            time.sleep(0.05)
        return found[0]

    def power_off(self, timeout: float = 120) -> None:
        """Shut down through dom0, as on a real host."""
        self.run(["sh", "-c", "(sleep 0.1; poweroff -f) &"])
        deadline = time.monotonic() + timeout
        while self._process.poll() is None:
            self._check(deadline, "poweroff")
            time.sleep(0.1)

    def freeze(self, frozen: bool = True) -> None:
        """An idle machine skips ahead to its next timer, and so keeps one of our cores busy."""
        self._process.send_signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    def close(self) -> None:
        self.freeze(False)
        self._process.terminate()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._socket.close()
        if self._keep_log:
            (self._folder / "initrd").unlink(missing_ok=True)
        else:
            shutil.rmtree(self._folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()
