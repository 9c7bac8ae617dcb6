# SPDX-License-Identifier: GPL-2.0-only
"""From results to figures, a page and timelines."""
