# SPDX-License-Identifier: GPL-2.0-only
"""One Xen host set up for one job, from this process or from a Dask worker."""

import uuid
from typing import Any, Protocol, TypeVar

from dna_common import parallel
from dna_common.errors import DnaError
from dna_emulator.build import Build, find_build
from dna_emulator.machine import Hardware, Machine
from dna_targets.borrowed import Borrowed
from dna_targets.ssh import HostLostError
from dna_targets.where import EMULATOR
from dna_targets.xen import GUEST_FILES, Record, Xen
from dna_workloads import ramdisk

Item_contra = TypeVar("Item_contra", contravariant=True)
Result_co = TypeVar("Result_co", covariant=True)

POLL_S = 2


class Job(Protocol[Item_contra, Result_co]):
    """It may be sent to another machine, so it holds all its data and writes no files."""

    @property
    def cores(self) -> int: ...

    @property
    def unit_mbps(self) -> int: ...

    def prepare(self, xen: Xen) -> None: ...

    def do(self, xen: Xen, item: Item_contra) -> Result_co: ...


class Session:
    def __init__(self, target: str, owner: str, job: Job[Any, Any], build: Build | str) -> None:
        """A worker finds its own build, and is given only the flavour."""
        self._job, self._build = job, build
        self._host: Machine | Borrowed = (
            Machine(self._found_build(), Hardware(cpus=job.cores + 1))
            if target == EMULATOR
            else Borrowed(target, owner)
        )
        self._xen = Xen(self._host)

    def _found_build(self) -> Build:
        return self._build if isinstance(self._build, Build) else find_build(self._build)

    def open(self) -> Record:
        """Returns what must be the same on every host of a batch."""
        xen = self._xen
        if isinstance(self._host, Borrowed):
            xen.folder = self._host.claim(self._job.cores)
            info = xen.info()
            build = f"Xen {info['xen_version']}, threads a core: {info['threads_per_core']}"
        else:
            build = self._found_build().digest()
        xen.xl("dna-policy", "--unit", self._job.unit_mbps)
        return {"build": build, "platform": xen.platform()}

    def prepare(self) -> None:
        xen = self._xen
        if xen.host.run(["test", "-e", f"{GUEST_FILES}/guest.cpio"]).returncode:
            build, xen.guest_files = self._found_build(), xen.folder
            xen.upload(f"{xen.folder}/guest.cpio", ramdisk.content(build.guest))
            xen.upload(f"{xen.folder}/vmlinux", ramdisk.content(build.debian / "boot/vmlinux"))
        xen.create_pool(self._job.cores)
        self._job.prepare(xen)

    def do(self, item: Any) -> Any:
        return self._job.do(self._xen, item)

    def close(self, restore: bool = True) -> None:
        if isinstance(self._host, Borrowed):
            self._host.close(restore)
        else:
            self._host.close()


_on_this_worker: dict[str, Session] = {}


def _call(key: str, method: str, *arguments: Any) -> Any:
    if method == "__init__":
        _on_this_worker[key] = Session(*arguments)
        return None
    if key not in _on_this_worker:
        return None if method == "close" else HostLostError("its Dask worker has restarted")
    session = _on_this_worker.pop(key) if method == "close" else _on_this_worker[key]
    return getattr(session, method)(*arguments)


class RemoteSession:
    """The same, owned by one worker. Dask cannot move it, so we notice that worker's death."""

    def __init__(self, client: Any, worker: str, *arguments: Any) -> None:
        self._client, self.worker, self._key = client, worker, uuid.uuid4().hex
        self._call("__init__", *arguments)

    def _call(self, method: str, *arguments: Any) -> Any:
        future = self._client.submit(
            parallel.attempt, _call, self._key, method, *arguments, workers=self.worker, pure=False
        )
        while True:
            try:
                result = future.result(POLL_S)
            except TimeoutError:
                if self.worker not in parallel.workers_of(self._client):
                    future.cancel()
                    raise HostLostError(f"the Dask worker {self.worker} has died") from None
            else:
                if isinstance(result, DnaError):
                    raise result
                return result

    def open(self) -> Record:
        return dict(self._call("open"))

    def prepare(self) -> None:
        self._call("prepare")

    def do(self, item: Any) -> Any:
        return self._call("do", item)

    def close(self, restore: bool = True) -> None:
        if self.worker in parallel.workers_of(self._client):
            self._call("close", restore)
