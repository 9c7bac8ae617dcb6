# SPDX-License-Identifier: GPL-2.0-only
"""Writing a report's page and its figures."""

import base64
import io
import math
from pathlib import Path

import jinja2
import matplotlib
from matplotlib.figure import Figure

from dna_common.files import write_whole, writing
from dna_report.statistics import Estimate

PAGE, FILES = "report.html", "report"


def image(figure: Figure, kind: str) -> bytes:
    """The same results give the same bytes."""
    data, dateless = io.BytesIO(), {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    with matplotlib.rc_context({"svg.hashsalt": "dna", "pdf.fonttype": 42}):
        figure.savefig(data, format=kind, dpi=110, metadata=dateless.get(kind))
    return data.getvalue()


def inline(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def save_figure(figure: Figure, output: Path, name: str) -> str:
    """As PDF. Returns it in a form for the page."""
    write_whole(output / FILES / f"{name}.pdf", image(figure, "pdf"))
    return inline("svg+xml", image(figure, "svg"))


def _interval(estimate: Estimate, style: str) -> str:
    return "" if math.isnan(estimate.low) else f"{estimate.low:{style}} to {estimate.high:{style}}"


def write_page(template: str, output: Path, **values: object) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("dna_report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {"interval": _interval, "styled": format}
    with writing(output / PAGE) as file:
        pages.get_template(template).stream(**values).dump(file, "utf-8")
