"""The operations of @warpline/per-tree, replay-buffer and sampler."""

import torch

import kernels
import replay

from .common import unchecked


def uniform_replay(p):
    fields = replay.transitions(p.capacity, p.width)

    def run():
        slots = torch.randint(p.capacity, (p.batchSize,), device=fields[0].device)
        return slots, [field[slots] for field in fields]

    return unchecked(run)


def replay_add(p):
    fields, rows = replay.transitions(p.capacity, p.width), replay.transitions(p.batchSize, p.width)
    offsets, written = torch.arange(p.batchSize), torch.zeros((), dtype=torch.int64)

    def run():
        slots = (written + offsets) % p.capacity
        for field, new in zip(fields, rows):
            field[slots] = new
        written.add_(p.batchSize)

    return unchecked(run)


OPERATIONS = {
    "treeStep": lambda p: replay.tree_step(p.capacity, p.batch),
    "prioritizedReplay": lambda p: replay.replay_step(p.capacity, p.batchSize, p.width),
    "uniformReplay": uniform_replay,
    "replayAdd": replay_add,
    "windows": lambda p: kernels.windows(p.size, p.rows, p.length, p.width),
}
