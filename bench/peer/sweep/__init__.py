"""The operations of bench/sweep, under the same names and in files of the same names.

Each takes a case's parameters and returns its variants.
"""

from . import core, losses, networks, replay, topk

OPERATIONS = core.OPERATIONS | losses.OPERATIONS | networks.OPERATIONS | topk.OPERATIONS | replay.OPERATIONS
