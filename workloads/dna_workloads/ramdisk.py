# SPDX-License-Identifier: GPL-2.0-only
"""Linux RAM-disk archives. The kernel unpacks several in turn if they are concatenated."""

import re
import stat
import subprocess
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from dna_core.errors import DnaError

MODIFIED = 1_600_000_000  # Fixed, so that images repeat. Zero makes gzip fail.
LINKER_CACHE = "/etc/ld.so.cache"

Files = Mapping[str, bytes | Path]
"""The content for each absolute path in the image."""


def content(source: bytes | Path) -> bytes:
    return source if isinstance(source, bytes) else source.read_bytes()


def _entry(name: str, mode: int, data: bytes = b"") -> bytes:
    path = name.encode(errors="surrogateescape") + b"\0"
    fields = (0, mode, 0, 0, 1, MODIFIED, len(data), 0, 0, 0, 0, len(path), 0)
    head = b"070701" + b"".join(b"%08x" % field for field in fields) + path
    return head + bytes(-len(head) % 4) + data + bytes(-len(data) % 4)


def archive(files: Files, folders: tuple[str, ...] = (), names: tuple[str, ...] = ()) -> bytes:
    """A cpio archive in the "newc" format, with everything owned by root and executable.

    Those of `names` that are not files become empty ones, marked for trial runs by a sticky bit.
    """
    empty = sorted(set(names) - files.keys())
    parents = {str(p) for name in (*files, *folders, *empty) for p in PurePosixPath(name).parents}
    entries = [_entry(name, stat.S_IFDIR | 0o755) for name in sorted(parents.union(folders))]
    entries += [_entry(name, stat.S_IFREG | 0o755, content(files[name])) for name in sorted(files)]
    entries += [_entry(name, stat.S_IFREG | stat.S_ISVTX | 0o755) for name in empty]
    return b"".join(entries) + _entry("TRAILER!!!", 0)


def libraries(
    executable: Path, root: Path | None = None, may_lack: bool = False
) -> dict[str, Path]:
    """The shared libraries that an executable needs, looking first under root/usr/lib."""
    env = {"LD_LIBRARY_PATH": str(root / "usr/lib")} if root else {}
    listing = subprocess.run(
        ["/usr/bin/ldd", executable], capture_output=True, text=True, env=env, check=False
    ).stdout
    if (missing := re.findall(r"(\S+) => not found", listing)) and not may_lack:
        raise DnaError(f"{executable} needs {', '.join(missing)}, which this machine lacks")
    found = re.findall(r"^\s*(?:\S+ => )?(/.*) \(0x", listing, re.MULTILINE)
    return {name.removeprefix(str(root or "")): Path(name) for name in found}
