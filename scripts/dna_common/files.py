# SPDX-License-Identifier: GPL-2.0-only
"""Writing files so that an interruption leaves the old one whole."""

import csv
import io
import os
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from dna_common.errors import DnaError


def write_whole(path: Path, data: bytes) -> None:
    if path.exists() and not path.is_file():
        raise DnaError(f"cannot write {path}: it exists and is not a regular file")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}.part")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise DnaError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)
    return text.getvalue()


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DnaError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def open_text(path: Path, limit_mib: int) -> TextIO:
    """Logs hold stray bytes. One that matters spoils a number, which is then refused."""
    if not path.is_file():
        raise DnaError(f"{path} is not a regular file")
    if path.stat().st_size > limit_mib << 20:
        raise DnaError(f"{path} is larger than the limit of {limit_mib} MiB")
    return path.open(encoding="utf-8-sig", errors="replace")
