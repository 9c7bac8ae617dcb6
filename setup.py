# SPDX-License-Identifier: GPL-2.0-only
"""Compiles the allocator, and the formatter of jobs.csv. Everything else is in pyproject.toml."""

from setuptools import setup

setup(
    cffi_modules=["simulator/build_native.py:builder", "scripts/build_csv_rows.py:builder"],
    # Keep out of build/, which is the Makefile's.
    options={"build": {"build_base": "build/python"}},
)
