# SPDX-License-Identifier: GPL-2.0-only
"""Sweeping a program over configurations, and the profiles that result."""
