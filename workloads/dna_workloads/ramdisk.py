# SPDX-License-Identifier: GPL-2.0-only
"""Linux RAM-disk archives. The kernel unpacks several in turn if they are concatenated."""

import os
import re
import stat
import struct
import subprocess
import tempfile
from collections.abc import Collection, Mapping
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


def _empty_library() -> bytes:
    """A shared library for x86-64 that defines nothing and needs nothing."""
    load, dynamic, stack, read_write, strings, symbols = 1, 2, 0x6474E551, 6, 5, 6
    tags_at, size = 232, 304
    header = b"\x7fELF\2\1\1".ljust(16, b"\0")
    header += struct.pack("<2HI3QI6H", 3, 62, 1, 0, 64, 0, 0, 64, 56, 3, 0, 0, 0)
    segments = b"".join(
        struct.pack("<2I6Q", kind, read_write, at, at, at, length, length, 4096)
        for kind, at, length in ((load, 0, size), (dynamic, tags_at, 48), (stack, 0, 0))
    )
    # Both tables are the zeros at the file's end.
    tags = struct.pack("<4Q", strings, tags_at + 48, symbols, tags_at + 48)
    return (header + segments + tags).ljust(size, b"\0")


def libraries_without(executable: Path, unused: Collection[str], folder: str) -> Files:
    """Its libraries, with empty ones in `folder` for those that `unused` names, as in libm.

    What only those needed is left out. It must bind its calls lazily, and find `folder` first.
    """
    names = (os.path.basename(path) for path in libraries(executable))
    empty = {name: _empty_library() for name in names if name.partition(".")[0] in unused}
    with tempfile.TemporaryDirectory() as root:
        Path(root, "usr/lib").mkdir(parents=True)
        for name, data in empty.items():
            Path(root, "usr/lib", name).write_bytes(data)
        found = libraries(executable, Path(root))
    kept = {path: file for path, file in found.items() if file.name not in empty}
    return {**kept, **{f"{folder}/{name}": data for name, data in empty.items()}}
