# SPDX-License-Identifier: GPL-2.0-only
"""The one exception that the dna command reports without a traceback."""


class DnaError(Exception):
    """Something that the user can act on. The message names the cause."""
