# SPDX-License-Identifier: GPL-2.0-only
"""From profiles to phase tables."""
