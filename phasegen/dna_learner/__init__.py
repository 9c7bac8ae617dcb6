# SPDX-License-Identifier: GPL-2.0-only
"""Learning tables from Xen's samples of a running system. docs/learning.md has the method."""
