# SPDX-License-Identifier: GPL-2.0-only
"""Compiles the allocator. Everything else is in pyproject.toml."""

from setuptools import setup

setup(
    cffi_modules=["simulator/build_native.py:builder"],
    # Keep out of build/, which is the Makefile's.
    options={"build": {"build_base": "build/python"}},
)
