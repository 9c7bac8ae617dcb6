# SPDX-License-Identifier: GPL-2.0-only
"""Phase tables and their file format, which docs/tables.md describes."""

import bisect
import enum
import itertools
import json
import math
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from dna_allocator import native
from dna_core.documents import parse_json
from dna_core.errors import DnaError
from dna_core.names import check_name
from dna_core.outputs import FileKind
from dna_tables.config import Config

VERSION = 2
TABLE = FileKind("a phase table", rb"DNATABLE.\0\0\0")
_PREFIX = struct.Struct("<8sII")
_HEADER = struct.Struct("<IHHIIII32s48s")
CURVE_POINTS = 8
_CONDITIONS = struct.Struct(f"<QQQIHH{2 * CURVE_POINTS}I")
"""These follow the header from version 2 on."""
_CELL = struct.Struct("<QQII")
_PHASE = struct.Struct("<QQ")
_MEMORY = struct.Struct("<III")
_LENGTHS = struct.Struct(f"<{native.LENGTHS}H")
_MEASURED = 1


class Phase(NamedTuple):
    last: int
    """Its last instruction. It begins after the last of the phase before."""
    rate: int
    """Instructions a second."""


class MemoryUse(NamedTuple):
    """What one phase asks of memory."""

    misses: int
    """Cache misses for each million instructions."""
    lines: int
    """Lines that are read or written at the bus, for each million instructions."""
    throttled: int
    """Millionths of the phase's time that it would save if it had all the bandwidth."""


def spans(phases: Sequence[Phase]) -> Iterator[tuple[int, int, int]]:
    """Each phase's first and last instruction, counting from 1, and its rate."""
    first = 1
    for phase in phases:
        yield first, phase.last, phase.rate
        first = phase.last + 1


def run_time_ns(phases: Sequence[Phase]) -> int:
    return max(
        1, round(sum((last - first + 1) * 1e9 / rate for first, last, rate in spans(phases)))
    )


@dataclass(frozen=True)
class Cell:
    """What a table holds for one configuration."""

    phases: tuple[Phase, ...]
    mean_ns: int
    worst_ns: int
    measured: bool = True
    memory: tuple[MemoryUse, ...] = ()
    """One for each phase, or none if the misses are unknown."""

    def rate_at(self, instruction: float) -> int:
        """The rate in instructions a second. Past the last phase, that phase's rate goes on."""
        at = bisect.bisect_left(self.phases, instruction, key=lambda phase: phase.last)
        return self.phases[min(at, len(self.phases) - 1)].rate


class LatencyCurve(NamedTuple):
    """How a miss's time grows with the load on the bus."""

    cores: int = 0
    """How many cores made the load, in equal parts."""
    miss_ns: int = 0
    """The time of a miss on an empty bus."""
    points: tuple[tuple[int, int], ...] = ()
    """Each has the cores' total MB/s, and the nanoseconds that this adds to each miss."""


@dataclass(frozen=True)
class Platform:
    cpu: str = ""
    """Empty if the origin is unknown."""
    way_kib: int = 0
    unit_mbps: int = 0


class Counted(enum.IntFlag):
    """The traffic that budgets covered while a table was measured."""

    UNKNOWN = 0
    GUEST = 1
    XEN = 2
    WRITE_BACKS = 4
    STREAMING = 8
    ALL = 15

    @classmethod
    def named(cls, text: str) -> "Counted":
        """Parse the form that xl shows, such as "guest+xen+write-backs"."""
        names = [word.upper().replace("-", "_") for word in text.split("+") if word]
        if unknown := set(names) - cls.__members__.keys():
            raise DnaError(f"{min(unknown).lower()!r} is not a kind of memory traffic")
        return cls(sum({cls[name] for name in names}))


class Blocked(NamedTuple):
    """How long a job sleeps or waits. Its run times leave that out."""

    mean_ns: int = 0
    worst_ns: int = 0


@dataclass(frozen=True, repr=False)
class Table:
    name: str
    cells: dict[Config, Cell]
    platform: Platform = Platform()
    notes: dict[str, Any] = field(default_factory=dict)
    """Where it came from and how to run its program. Xen ignores this."""
    counted: Counted = Counted.UNKNOWN
    blocked: Blocked = field(default_factory=Blocked)
    latency: LatencyCurve = field(default_factory=LatencyCurve)
    """That of its platform. It has no points if it was not measured."""
    lengths: tuple[float, ...] = ()
    """If jobs vary, 16 equally likely lengths, which rise to 1. The cells describe the longest."""
    is_warm: bool = False
    """The task lives on from job to job, so each job starts with the last one's lines."""
    is_learnt: bool = False
    """It was learnt from a running system, and not profiled."""

    def __repr__(self) -> str:
        return f"<Table {self.name}: {self.phase_count} phases in {len(self.cells)} configurations>"

    @property
    def grid(self) -> Config:
        return max(self.cells)

    @property
    def phase_count(self) -> int:
        return sum(len(cell.phases) for cell in self.cells.values())

    @property
    def knows_memory(self) -> bool:
        return all(cell.memory for cell in self.cells.values())


def printable(text: object) -> str:
    """Replace control characters, since a table's notes can come from anyone."""
    return "".join(c if c.isprintable() else "?" for c in str(text))


def ms_text(ns: float) -> str:
    """A time in milliseconds, with more decimals for a short job."""
    return f"{ns / 1e6:.{1 + (ns < 5e6) + (ns < 5e5)}f}"


def origin(table: Table) -> str:
    """Where and on what it was measured."""
    notes, host = table.notes, table.platform
    if host.cpu:
        sizes = f"ways of {host.way_kib} KiB, partitions of {host.unit_mbps} MB/s"
        known = f"{notes.get('target', 'unknown target')}: {host.cpu}, {sizes}"
        return printable(f"{known} ({notes['origin']})" if "origin" in notes else known)
    imported = f"imported from {notes.get('imported_from', 'elsewhere')}"
    source = notes.get("source") or ("learnt" if table.is_learnt else imported)
    return printable(f"{notes.get('origin', 'unknown machine')} ({source})")


def configs(ways: int, bandwidth: int) -> Iterator[Config]:
    return itertools.product(range(1, ways + 1), range(1, bandwidth + 1))


def _conditions(table: Table) -> bytes:
    cores, miss_ns, points = table.latency
    if len(points) > CURVE_POINTS or not all(mbps for mbps, _ in points):
        raise DnaError(f"a latency curve has at most {CURVE_POINTS} points, each with a load")
    padded = (*itertools.chain(*points), *(0, 0) * (CURVE_POINTS - len(points)))
    flags = (
        table.knows_memory | bool(table.lengths) << 1 | table.is_warm << 2 | table.is_learnt << 3
    )
    return _CONDITIONS.pack(table.counted, *table.blocked, flags, cores, miss_ns, *padded)


def _lengths(table: Table) -> bytes:
    if not table.lengths:
        return b""
    if len(table.lengths) != native.LENGTHS or not all(0 < each <= 1 for each in table.lengths):
        raise DnaError(f"a table has no lengths or {native.LENGTHS}, each above 0 and at most 1")
    return _LENGTHS.pack(*(math.ceil(each * native.ONE) for each in table.lengths))


def to_bytes(table: Table) -> bytes:
    cells = [table.cells[config] for config in configs(*table.grid)]
    if any(len(cell.memory) != len(cell.phases) * table.knows_memory for cell in cells):
        raise DnaError("a table must give the memory use of every phase, or of none")
    try:
        notes = json.dumps(table.notes, sort_keys=True).encode()
    except (RecursionError, TypeError, ValueError) as error:
        raise DnaError(f"the table's notes cannot be stored as JSON: {error}") from error
    try:
        body = b"".join(
            [
                _CELL.pack(c.mean_ns, c.worst_ns, len(c.phases), c.measured * _MEASURED)
                for c in cells
            ]
            + [_PHASE.pack(*phase) for cell in cells for phase in cell.phases]
            + [_MEMORY.pack(*use) for cell in cells for use in cell.memory]
            + [_lengths(table)]
        )
        checked = _HEADER.pack(
            _PREFIX.size + _HEADER.size + _CONDITIONS.size + len(body) + len(notes),
            *table.grid,
            table.phase_count,
            len(notes),
            table.platform.way_kib,
            table.platform.unit_mbps,
            check_name(table.name).encode(),
            table.platform.cpu.encode(),
        ) + _conditions(table)
    except struct.error as error:
        raise DnaError("a size, time, rate or count is too large for a table") from error
    checked += body + notes
    return _PREFIX.pack(b"DNATABLE", VERSION, zlib.crc32(checked)) + checked


def _parse_notes(data: bytes) -> dict[str, Any]:
    try:
        return dict(parse_json(data.decode("utf-8-sig") or "{}", "the text of the table's notes"))
    except (ValueError, TypeError) as error:
        raise DnaError("the table's notes are not a JSON object") from error


def from_bytes(data: bytes) -> Table:
    loaded = native.LoadedTable(data)  # This runs Xen's own validator, so we need no other.
    _, version, _ = _PREFIX.unpack_from(data)
    _, ways, bandwidth, count, _, way_kib, unit, name, cpu = _HEADER.unpack_from(data, _PREFIX.size)
    cells_at, latency = _PREFIX.size + _HEADER.size, LatencyCurve()
    if version > 1:
        cores, miss_ns, *numbers = _CONDITIONS.unpack_from(data, cells_at)[4:]
        points = tuple(each for each in zip(numbers[::2], numbers[1::2], strict=True) if each[0])
        cells_at, latency = cells_at + _CONDITIONS.size, LatencyCurve(cores, miss_ns, points)
    phases_at = cells_at + ways * bandwidth * _CELL.size
    memory_at = phases_at + count * _PHASE.size
    lengths_at = memory_at + count * _MEMORY.size * loaded.knows_memory
    notes_at = lengths_at + _LENGTHS.size * bool(loaded.lengths)

    phases = itertools.starmap(Phase, _PHASE.iter_unpack(data[phases_at:memory_at]))
    memory = itertools.starmap(MemoryUse, _MEMORY.iter_unpack(data[memory_at:lengths_at]))
    cells = {
        config: Cell(
            phases=tuple(itertools.islice(phases, length)),
            mean_ns=mean,
            worst_ns=worst,
            measured=bool(flags & _MEASURED),
            memory=tuple(itertools.islice(memory, length)),
        )
        for config, (mean, worst, length, flags) in zip(
            configs(ways, bandwidth), _CELL.iter_unpack(data[cells_at:phases_at]), strict=True
        )
    }
    name, cpu = (text.partition(b"\0")[0].decode() for text in (name, cpu))
    platform, notes = Platform(cpu, way_kib, unit), _parse_notes(data[notes_at:])
    counted, blocked = Counted(loaded.counted), Blocked(*loaded.blocked_ns)
    jobs = loaded.lengths, loaded.is_warm, loaded.is_learnt
    return Table(name, cells, platform, notes, counted, blocked, latency, *jobs)


def read_table(path: Path | str) -> Table:
    with Path(path).open("rb") as file:
        data = file.read(native.MAX_FILE_SIZE + 1)
    try:
        return from_bytes(data)
    except DnaError as error:
        raise DnaError(f"{path}: {error}") from error


def write_table(table: Table, path: Path | str) -> None:
    """Write only what both Xen and read_table would accept, and only over another table."""
    try:
        data = to_bytes(table)
        from_bytes(data)
    except DnaError as error:
        raise DnaError(f"{path} was not written: {error}") from error
    TABLE.write(Path(path), data)
