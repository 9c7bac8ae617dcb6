# SPDX-License-Identifier: GPL-2.0-only
"""The programs that tasks run, and how they get into a guest."""
