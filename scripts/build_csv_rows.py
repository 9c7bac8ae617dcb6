# SPDX-License-Identifier: GPL-2.0-only
"""Compiles the formatter of jobs.csv."""

from pathlib import Path

from cffi import FFI

builder = FFI()
builder.cdef("size_t csv_rows(char *, size_t, const int64_t **, const char **, size_t);")
builder.set_source(
    "dna_experiments._csv_rows",
    Path("scripts/csv_rows.c").read_text(),
    extra_compile_args=["-O2", "-Wall"],
)
