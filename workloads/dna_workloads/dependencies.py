# SPDX-License-Identifier: GPL-2.0-only
"""What a command needs from this machine besides the files that it names.

Manifests and tables store this under the key "supplies".
"""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

from dna_core.errors import DnaError

GUEST_PATH = ("/usr/bin", "/bin")
GUEST_ENVIRONMENT = {"HOME": "/", "TERM": "linux", "LC_ALL": "C"}
MAX_BYTES = 100 << 20


def is_guests_own(path: str | Path) -> bool:
    """A guest has its own /dev, /proc and /sys, however a path spells them or links to them."""
    return bool(
        re.match("/+(dev|proc|sys)(/|$)", os.path.normpath(path))
        or (os.path.exists(path) and re.match("/(proc|sys)(/|$)", os.path.realpath(path)))
    )


def input_file(path: str | Path) -> str:
    """The real path of a file that is to be a program's standard input."""
    real = os.path.realpath(path)
    if not os.path.exists(path):
        raise DnaError(f"{path}, which the program is to read, does not exist")
    if real != os.devnull and not os.path.isfile(real):
        raise DnaError(f"every run reads {path} afresh, so it must be a plain file")
    if os.path.getsize(real) > MAX_BYTES:
        raise DnaError(f"{path} passes the limit of 100 MiB on a program's files")
    return real


@dataclass(frozen=True)
class Dependencies:
    files: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    listed: tuple[str, ...] = ()
    """The folders whose entries the guest has, as they were when the command first listed them."""
    names: tuple[str, ...] = ()
    """Files in those folders. The guest's are empty, unless they are among `files` too."""
    search: tuple[str, ...] = ()
    """The folders that go before the guest's own in PATH."""
    variables: tuple[str, ...] = ()
    """Only their names are stored, since a value may be a secret."""
    stdin: str = ""

    def contents(self) -> dict[str, Path]:
        """The files to copy, by their paths in the guest."""
        paths = [*self.files, *([self.stdin] if self.stdin not in ("", os.devnull) else [])]
        if missing := [path for path in paths if not os.path.isfile(path)]:
            raise DnaError(f"{missing[0]}, which the program needs, does not exist")
        if special := next(filter(is_guests_own, paths), None):
            raise DnaError(f"{special} cannot be copied: a guest has its own /dev, /proc and /sys")
        found = {os.path.normpath(path): Path(path) for path in paths}
        if sum(map(os.path.getsize, found.values())) > MAX_BYTES:
            largest = max(paths, key=os.path.getsize)
            raise DnaError(f"with {largest}, the program's files pass the limit of 100 MiB")
        return found

    def environment(self, given: Mapping[str, str] | None = None) -> dict[str, str]:
        """The program's environment, with `given`. It is empty if the guest's default will do."""
        if unset := [name for name in self.variables if name not in os.environ]:
            raise DnaError(f"the program uses ${unset[0]}, which is not in the environment")
        if not (self.variables or self.search or given):
            return {}
        path = ":".join((*self.search, *GUEST_PATH))
        ours = {name: os.environ[name] for name in self.variables}
        return {**GUEST_ENVIRONMENT, "PATH": path, **ours, **(given or {})}

    def record(self) -> dict[str, Any] | None:
        """For a manifest or a table. None if there are no dependencies."""
        given = {k: v if isinstance(v, str) else list(v) for k, v in asdict(self).items() if v}
        digest = hashlib.sha256(ascii(sorted(self.environment().items())).encode())
        for path in self.contents().values():
            digest.update(hashlib.sha256(path.read_bytes()).digest())
        return given | {"digest": digest.hexdigest()} if given else None

    @classmethod
    def from_record(cls, record: object) -> Self:
        found: dict[str, Any] = {}
        if not isinstance(record := record or {}, Mapping):
            raise DnaError("the program's list of dependencies is damaged")
        for name in record.keys() & {field.name for field in fields(cls)}:
            match name, record[name]:
                case "stdin", str(path):
                    found[name] = path
                case _, list(words) if name != "stdin" and all(type(w) is str for w in words):
                    found[name] = tuple(words)
                case _:
                    raise DnaError(f"the program's list of dependencies is damaged: check {name}")
        return cls(**found)
