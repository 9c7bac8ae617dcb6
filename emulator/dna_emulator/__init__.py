# SPDX-License-Identifier: GPL-2.0-only
"""Building and booting the emulated Xeon."""
