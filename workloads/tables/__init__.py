# SPDX-License-Identifier: GPL-2.0-only
"""Makes these tables part of the package, for `dna example`."""
