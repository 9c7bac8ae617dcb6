# SPDX-License-Identifier: GPL-2.0-only
"""Writing files so that an interruption leaves the old one whole."""

import csv
import fcntl
import io
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from dna_common.errors import DnaError


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """The file appears, whole, only if the block ends well."""
    if path.exists() and not path.is_file():
        raise DnaError(f"cannot write {path}: it exists and is not a regular file")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}.part")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise DnaError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    with writing(path) as file:
        file.write(data)


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Keep other batches out of a folder, and clear what a killed one was writing."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DnaError(f"another dna is already working in {folder}") from None
        for partial in (*folder.glob(".*.*.part"), *folder.glob("runs/**/.*.*.part")):
            partial.unlink()
        try:
            yield
        finally:
            if is_new and not any(folder.iterdir()):
                folder.rmdir()
    finally:
        os.close(handle)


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
