# SPDX-License-Identifier: GPL-2.0-only
"""Xen on the emulator, resumed with its pool made and its guests already booted."""

import contextlib
import hashlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dna_core.host import Host
from dna_emulator import saved
from dna_emulator.build import Build
from dna_emulator.models import Hardware
from dna_targets.guest import Guest
from dna_targets.xen import READY, Xen

WAITING = "dna-guest: waiting for programs"
# Idle runners ask for work this often, so a run can begin at any point of such a period.
RUNNER_PERIOD_US = 20_000


class EmulatedXen(Xen):
    """Its guests were saved without programs, and `start_guest` only has to send those."""

    def __init__(
        self,
        build: Build,
        hardware: Hardware,
        cores: int,
        guests: Sequence[Guest],
        interactive: bool = False,
        stop: threading.Event | None = None,
    ) -> None:
        self._guests = list(guests)
        outline = [(replace(g, kernel=None), g.kernel and g.kernel.digest()) for g in guests]

        def boot(host: Host) -> None:
            Xen.__init__(self, host)
            self._boot_guests(cores)

        title = "its guests" if len(guests) > 1 else "its guest"
        set_up = saved.SetUp(title, repr((cores, outline)), boot)
        self.host = self.machine = saved.start(
            build, hardware, set_up=set_up, interactive=interactive, stop=stop
        )

    def _boot_guests(self, cores: int) -> None:
        self.take_cores(cores)
        for number, guest in enumerate(self._guests):
            self._boot_guest(guest, b"", WAITING, 1, f"dna_parcel={number}")

    def start_guest(self, guest: Guest, archive: bytes) -> None:
        self.machine.send_to_guest(self._guests.index(guest), archive)
        self._await_guest(guest, READY, guest.vcpus)

    @contextlib.contextmanager
    def isolated_run(self, seed: str) -> Iterator[None]:
        """Run the block on a copy of the machine, so that its results depend only on `seed`.

        The seed decides what would vary between runs on hardware: where pages fall in the cache,
        and the phase of the guests' timers at the start of the run.
        """
        drawn = hashlib.sha256(seed.encode()).digest()
        with self.machine.copy():
            self.machine.place_pages(int.from_bytes(drawn[:8]))
            self.run("usleep", int.from_bytes(drawn[8:]) % RUNNER_PERIOD_US)
            yield
