# SPDX-License-Identifier: GPL-2.0-only
"""Driving a Xen host through xl."""
