# SPDX-License-Identifier: GPL-2.0-only
"""Dropbear in the emulator's dom0, reached on our loopback through a serial port."""

import contextlib
import re
import select
import socket
import subprocess
import threading
from pathlib import Path

from dna_core.errors import DnaError
from dna_emulator import saved
from dna_targets.xen import GUEST_FILES
from dna_workloads import ramdisk
from system.rig import Rig

SERVER = Path("/usr/sbin/dropbear")
SERVE = """
    ifconfig lo 127.0.0.1 up; chmod go-w / /root
    # With its usual window, an upload would wait for TCP's delayed acknowledgements.
    dropbear -W 1048576 -s -r /etc/host_key -p 127.0.0.1:22
"""
HANG_UP = "while killall -q nc; do usleep 1000; done"
# Writing to the port waits for a caller, and ssh skips lines before the server's greeting.
ANSWER = "{ echo; exec nc 127.0.0.1 22; } <>/dev/vport0p2 >&0 2>/dev/null &"
STATE = """
    xl dna-policy; xl dna-tables; xl dna-list; xl cpupool-list -c; ls /tmp /var/run
    xl list | awk '{print $1, $3}'; xl vcpu-list | awk '{print $1, $3, $7, $9}'
"""


class Server:
    def __init__(self, build, folder):
        self.build, self.folder, self.machine = build, folder, None
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.up = threading.Event()
        for name in ("id", "stranger"):
            subprocess.run(
                ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / name], check=True
            )
        made = subprocess.check_output(["dropbearkey", "-t", "ed25519", "-f", folder / "host_key"])
        self.key = re.search(r"ssh-ed25519 \S+", made.decode())[0]
        self.target = f"ssh://root@127.0.0.1:{self.port}"
        threading.Thread(target=self._relay, daemon=True).start()

    def _relay(self):
        """Relay one connection at a time, since the port cannot mark where the next one begins."""
        while True:
            caller, _ = self.listener.accept()
            with caller, contextlib.suppress(OSError, DnaError):
                if self.up.is_set():
                    self._connect(caller)

    def _connect(self, caller):
        self.xen.run("sh", "-c", HANG_UP)
        with socket.create_connection(("127.0.0.1", self.serial_port)) as serial:
            self.xen.run("sh", "-c", ANSWER)
            other = {caller: serial, serial: caller}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.caller = caller
            while (ready := select.select([*other, self.listener], [], [])[0][0]) in other:
                if not (data := ready.recv(1 << 16)):
                    return
                other[ready].sendall(data)

    def drop_connection(self):
        self.caller.shutdown(socket.SHUT_RDWR)

    def crash(self):
        self.up.clear()
        self.machine.close()

    def configure(self, known, identity="id"):
        (self.folder / "known").write_text(f"[127.0.0.1]:{self.port} {known}\n" if known else "")
        (self.folder / "config").write_text(
            f"IdentityFile {self.folder / identity}\nIdentitiesOnly yes\n"
            f"UserKnownHostsFile {self.folder}/known\nStrictHostKeyChecking no\n"
            # A guest's kernel is mostly padding, which is cheaper to inflate than to decrypt.
            "Compression yes\n"
        )

    def boot(self, with_guest_files=True, hardware=None, options=""):
        files = {str(SERVER): SERVER, **ramdisk.libraries(SERVER)}
        files["/etc/host_key"] = self.folder / "host_key"
        files["/root/.ssh/authorized_keys"] = self.folder / "id.pub"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.serial_port = free.getsockname()[1]
        self.machine = saved.start(self.build, hardware, options, files, port=self.serial_port)
        self.xen = Rig(self.machine)
        self.xen.do("dna-policy -w 4 -t 2ms")
        # Someone else's guest, whose pinning Xen drops when CPU 2 leaves the pool.
        self.xen.do(f'create -qpe /dev/null name="other" kernel="{GUEST_FILES}/probe" cpus="2"')
        if not with_guest_files:
            self.xen.run("rm", "-r", GUEST_FILES)
        self.xen.run("sh", "-ec", SERVE)
        self.machine.run_freely()
        self.as_found = self.state()
        self.up.set()

    def state(self):
        return self.xen.run("sh", "-c", STATE)
