# SPDX-License-Identifier: GPL-2.0-only
"""Tables from other people's phases: the DNA authors' folders, or CSV."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dna_allocator.native import MAX_INSTRUCTIONS, MAX_RATE
from dna_common.errors import DnaError
from dna_common.files import read_text
from dna_phasegen.grid import Report, check_config, complete
from dna_phasegen.table import Cell, Config, Phase, Table, run_time_ns
from dna_workloads.program import name_from

CSV_COLUMNS = ("ways", "bandwidth", "first", "last", "rate")
AUTHORS_UNIT_MBPS = 72
PER_SECOND = {"ms": 1000, "s": 1}
MAX_TEXT_BYTES = 32 << 20
MAX_RUN_NS = 10**14


class Row(NamedTuple):
    first: float
    last: float
    rate: float
    where: str


def _lines(path: Path) -> list[str]:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise DnaError(f"{path} is larger than the limit of 32 MiB")
    return read_text(path).splitlines()


def _fields(line: str, separator: str) -> list[str]:
    try:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [field.strip() for field in fields]


def _number(text: str, column: str, where: str) -> float:
    if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", text, re.ASCII):
        raise DnaError(
            f"{where}: {column} is {text!r:.40}, which is not a plain number. "
            "Use digits, with a point for decimals and nothing between thousands"
        )
    if (value := float(text)) > MAX_INSTRUCTIONS:
        raise DnaError(f"{where}: {column} is past the limit of 10^15")
    return value


def _cell(rows: Sequence[Row], scale: int) -> Cell:
    """Phases may count from 0 or 1, and may repeat the last instruction of the one before."""
    phases: list[Phase] = []
    reached = 0.0
    for row in sorted(rows):
        if not -0.5 < row.first - reached < 1.5:
            problem = "leaves a gap" if row.first > reached else "overlaps another phase"
            raise DnaError(
                f"{row.where}: the phase that starts at {row.first:.0f} {problem}; "
                f"expected {reached + 1:.0f}"
            )
        if row.last < row.first - 1:
            raise DnaError(f"{row.where}: the phase ends before it starts")
        reached = row.last
        if round(row.last) > (phases[-1].last if phases else 0):
            if not 1 <= round(row.rate * scale) <= MAX_RATE:
                raise DnaError(f"{row.where}: the rate must be 1 to 10^12 instructions a second")
            phases.append(Phase(round(row.last), round(row.rate * scale)))
    if not phases:
        raise DnaError(f"{rows[0].where}: this configuration has no instructions")
    if run_time_ns(phases) > MAX_RUN_NS:
        raise DnaError(
            f"{rows[0].where}: this configuration would take over 10^5 seconds. "
            "Are its rates instructions a second?"
        )
    return Cell(tuple(phases), run_time_ns(phases), run_time_ns(phases))


def _find_header(path: Path, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """Its line number, its separator and its names. Title rows may come before it."""
    for number, line in enumerate(lines[:50], 1):
        for separator in ",;\t|":
            names = [name.lower() for name in _fields(line, separator)]
            if all(names.count(column) == 1 for column in CSV_COLUMNS):
                return number, separator, names
    raise DnaError(f"{path} has no header row with the columns {','.join(CSV_COLUMNS)}, once each")


def _csv_rows(path: Path) -> Iterator[tuple[Config, Row]]:
    lines = _lines(path)
    start, separator, names = _find_header(path, lines)
    for number, line in enumerate(lines[start:], start + 1):
        fields, where = _fields(line, separator), f"{path}, line {number}"
        is_comment = re.match("#( |$)", line)  # And not a spreadsheet's #REF!
        if not any(fields) or is_comment or [f.lower() for f in fields] == names:
            continue
        named = dict(zip(names, fields, strict=False))
        if any(fields[len(names) :]) or not named.keys() >= set(CSV_COLUMNS):
            raise DnaError(f"{where}: there are {len(fields)} fields for {len(names)} columns")
        for column in CSV_COLUMNS[2:]:
            if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", named[column]):
                raise DnaError(
                    f"{where}: in {column} {named[column]}, the point may mark thousands or "
                    "decimals. Write it as a whole number"
                )
        ways, bandwidth, first, last, rate = (_number(named[c], c, where) for c in CSV_COLUMNS)
        if ways % 1 or bandwidth % 1:
            raise DnaError(f"{where}: ways and bandwidth must be whole numbers")
        yield check_config((int(ways), int(bandwidth)), where), Row(first, last, rate, where)


def _program_folder(folder: Path) -> Path:
    if any(folder.glob("*_*/phases.txt")):
        return folder
    programs = sorted({path.parent.parent for path in folder.glob("*/*_*/phases.txt")})
    if len(programs) > 1:
        names = ", ".join(program.name for program in programs)
        raise DnaError(f"{folder} holds several programs ({names}): name one program's folder")
    if not programs:
        raise DnaError(
            f"{folder} has no MASK_MBPS/phases.txt files. For a profile, use dna phases instead"
        )
    return programs[0]


def _folder_config(folder: Path) -> Config:
    found = re.fullmatch(r"(\d+)_(\d+)", folder.name)
    mask, mbps = map(int, found.groups()) if found else (0, 0)
    if not mask or mask & (mask + 1) or mbps % AUTHORS_UNIT_MBPS:
        raise DnaError(
            f"{folder} should be named MASK_MBPS, where MASK is 2^ways - 1 "
            f"and MBPS is a multiple of {AUTHORS_UNIT_MBPS}"
        )
    return check_config((mask.bit_length(), mbps // AUTHORS_UNIT_MBPS), folder)


def _folder_rows(folder: Path) -> Iterator[tuple[Config, Row]]:
    for path in sorted(folder.glob("*_*/phases.txt")):
        config = _folder_config(path.parent)
        lines = [(number, line) for number, line in enumerate(_lines(path), 1) if line.strip()]
        if not lines:
            raise DnaError(f"{path} is empty")
        for number, line in lines:
            where = f"{path}, line {number}"
            fields = [
                field.strip()
                for field in re.split(r"[;\t]" if re.search(r"[;\t]", line) else ",", line)
            ]
            if len(fields) != 4:
                raise DnaError(f"{where}: expected label, first, last and rate")
            first, last, rate = (
                _number(text, column, where)
                for text, column in zip(fields[1:], CSV_COLUMNS[2:], strict=True)
            )
            yield config, Row(first, last, rate, where)


def _rate_unit(rows: Sequence[Row], folder: Path) -> str:
    """The authors' files do not say. But no CPU does 30 million instructions in a millisecond."""
    fastest = max(row.rate for row in rows)
    if 3e7 < fastest < 2e8:
        raise DnaError(
            f"the rates in {folder} reach {fastest:.3g}, which could be a second's or a "
            "millisecond's instructions. Say which with --rate-unit"
        )
    return "ms" if fastest <= 3e7 else "s"


def import_table(
    source: Path, report: Report, name: str | None = None, rate_unit: str | None = None
) -> Table:
    if is_folder := source.is_dir():
        source = _program_folder(source)
    rows = list(_folder_rows(source) if is_folder else _csv_rows(source))
    if not rows:
        raise DnaError(f"{source} has no phases")
    if is_folder and not rate_unit:
        rate_unit = _rate_unit([row for _, row in rows], source)
        report(f"the rates were read as instructions per {rate_unit}; --rate-unit overrides that")

    by_config = defaultdict(list)
    for config, row in rows:
        by_config[config].append(row)
    cells = {config: _cell(own, PER_SECOND[rate_unit or "s"]) for config, own in by_config.items()}
    name = name or name_from(source.resolve().name if is_folder else source.stem)
    return Table(name, complete(cells, report), notes={"imported_from": source.resolve().name})
