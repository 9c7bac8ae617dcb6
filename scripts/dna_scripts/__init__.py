# SPDX-License-Identifier: GPL-2.0-only
"""Experiments, reports and the dna command."""
