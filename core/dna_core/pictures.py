# SPDX-License-Identifier: GPL-2.0-only
"""Saving figures so that we can tell them from a user's own.

A picture's metadata names the command that drew it. Version 0.1.0 left no such mark, so we know
its PDF and SVG files by a label in them, and its PNG files by their exact size and resolution.
"""

import io
import re
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from mmap import mmap
from typing import Any, Self

import matplotlib
from matplotlib.figure import Figure

from dna_core.outputs import FileKind

FORMATS = ("png", "pdf", "svg")
DPI = 110
MAX_PAGE_BYTES = 256 << 20

# These are as Matplotlib writes them, and so exclude a document that merely embeds our picture.
_PNG = rb"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PDF = rb"%PDF-1\.4\n%\xac\xdc \xab\xba\n"
_SVG = rb'<\?xml version="1.0" encoding="utf-8" standalone="no"\?>\n<!DOCTYPE svg [^>]*>\n<svg '
_PNG_DPI = re.escape(b"pHYs" + struct.pack(">I", round(DPI / 0.0254)))


def _unmarked_png(width: float, height: float) -> bytes:
    """Versions of Matplotlib round the height differently."""
    rows = sorted({int(height * DPI), round(height * DPI)})
    pixels = b"|".join(re.escape(struct.pack(">II", round(width * DPI), each)) for each in rows)
    return rb"%b(?:%b).{,30}Software\0Matplotlib.{,100}%b" % (_PNG, pixels, _PNG_DPI)


def _page_text(data: mmap) -> bytes:
    """The first page of a PDF from Matplotlib, with kerning removed so that words can be found."""
    if not (found := re.match(_PDF + rb".{,3000}?>>\nstream\n", data, re.DOTALL)):
        return b""
    try:
        page = zlib.decompressobj().decompress(data[found.end() :], MAX_PAGE_BYTES)
    except zlib.error:
        return b""
    return re.sub(rb"\)\s+-?[\d.]+\s+\(|\0", b"", page)


@dataclass(frozen=True)
class Picture(FileKind):
    command: str
    label: bytes

    @classmethod
    def of(cls, command: str, label: bytes, png_inches: Sequence[tuple[float, float]] = ()) -> Self:
        """`label`, a regular expression, and `png_inches` recognise pictures from version 0.1.0."""
        mark = re.escape(command.encode())
        patterns = [
            rb"%b.{,30}Software\0%b" % (_PNG, mark),
            rb"%b.*/Creator \(%b\)" % (_PDF, mark),
            rb"%b.{,1000}<dc:title>%b</dc:title>" % (_SVG, mark),
            rb"%b.*<!-- %b" % (_SVG, label),
            *(_unmarked_png(*size) for size in png_inches),
        ]
        return cls(f"a picture from {command}", b"|".join(patterns), command, label)

    def recognises(self, data: mmap) -> bool:
        return super().recognises(data) or bool(re.search(self.label, _page_text(data)))

    def render(self, figure: Figure, file_format: str, dpi: int = DPI) -> bytes:
        """Dates and random identifiers are left out, so the same figure gives the same bytes."""
        metadata: dict[str, dict[str, Any]] = {
            "png": {"Software": self.command},
            "pdf": {"Creator": self.command, "CreationDate": None},
            "svg": {"Creator": self.command, "Date": None},
        }
        data = io.BytesIO()
        with matplotlib.rc_context({"svg.hashsalt": "dna", "pdf.fonttype": 42}):
            figure.savefig(data, format=file_format, dpi=dpi, metadata=metadata[file_format])
        return data.getvalue()
