# SPDX-License-Identifier: GPL-2.0-only
"""Makes these experiments part of the package, for `dna example`."""
