"""The operations of @warpline/per-tree, replay-buffer and sampler."""

import torch

import kernels
import replay

from .common import unchecked

EPISODE = 200


def uniform_replay(p):
    fields = replay.transitions(p.capacity, p.width)

    def run():
        slots = torch.randint(p.capacity, (p.batchSize,), device=fields[0].device)
        return slots, [field[slots] for field in fields]

    return unchecked(run)


def shuffled_replay(p):
    """The permutation is made once, outside the timing."""
    fields, order = replay.transitions(p.capacity, p.width), torch.randperm(p.capacity)
    offsets, position = torch.arange(p.batchSize), torch.zeros((), dtype=torch.int64)

    def run():
        slots = order[(position + offsets) % p.capacity]
        position.add_(p.batchSize)
        return slots, [field[slots] for field in fields]

    return unchecked(run)


def replay_add(p, prioritized=False):
    fields, rows = replay.transitions(p.capacity, p.width), replay.transitions(p.batchSize, p.width)
    offsets, written = torch.arange(p.batchSize), torch.zeros((), dtype=torch.int64)
    tree, errors = replay.WideTree(p.capacity), torch.randn(p.batchSize)

    def run():
        slots = (written + offsets) % p.capacity
        for field, new in zip(fields, rows):
            field[slots] = new
        if prioritized:
            tree.update(slots, (errors.abs() + 1e-6).clamp_max(1e6) ** 0.6)
        written.add_(p.batchSize)

    return unchecked(run)


def random_frames(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


def frame_replay(p):
    frames, scalars = (
        random_frames(p.capacity + 1, p.width),
        [torch.rand(p.capacity), random_frames(p.capacity)],
    )
    history, offsets = torch.arange(p.capacity) % EPISODE, torch.arange(1 - p.stack, 1)

    def run():
        slots = torch.randint(p.capacity, (p.batchSize, 1), device=frames.device)
        stacks = [frames[slots + torch.maximum(offsets + later, -history[slots])] for later in (0, 1)]
        return (
            slots,
            [stack * (1 / 255) if p.scaled else stack for stack in stacks],
            [x[slots] for x in scalars],
        )

    return unchecked(run)


def frame_add(p):
    """Unlike Warpline, it does not drop the rows whose frames have been overwritten."""
    steps, envs = p.capacity // p.envs, torch.arange(p.envs)
    frames = random_frames(steps, p.envs, p.width)
    obs, following = random_frames(p.envs, p.width), random_frames(p.envs, p.width)
    reward, done = torch.rand(p.envs), torch.zeros(p.envs, dtype=torch.bool)
    step, frame, history = (torch.zeros(size, dtype=torch.int64) for size in (1, p.envs, p.envs))
    rewards, dones, links, histories = (x.repeat(steps, 1) for x in (reward, done, frame, history))

    def run():
        starts = dones[step][0] | (frames[(frame + 1) % steps, envs] != obs).any(1)
        step.copy_((step + 1) % steps)
        frame.copy_((frame + 1 + starts) % steps)
        history.copy_(torch.where(starts, 0, history + 1))
        frames[torch.stack([frame, (frame + 1) % steps]), envs] = torch.stack([obs, following])
        for ring, new in ((rewards, reward), (dones, done), (links, frame), (histories, history)):
            ring[step] = new

    return unchecked(run)


def sequence_replay(p):
    """The table of every sequence's first row and length is made once, outside the timing."""
    obs, scalars = torch.rand(p.capacity, p.width), [torch.rand(p.capacity), random_frames(p.capacity)]
    rows, steps = torch.arange(p.capacity - p.length + 1), torch.arange(p.length)
    shorter = torch.cartesian_prod(rows[::EPISODE], steps[1:])
    whole = torch.stack([rows, (EPISODE - rows % EPISODE).clamp_max(p.length)], 1)
    table = torch.cat([whole, shorter])

    def run():
        drawn = table[torch.randint(len(table), (p.batchSize,), device=obs.device)]
        slots, mask = drawn[:, :1] + steps, steps < drawn[:, 1:]
        return drawn, mask.float(), obs[slots] * mask[..., None], [x[slots] * mask for x in scalars]

    return unchecked(run)


OPERATIONS = {
    "treeStep": lambda p: replay.tree_step(p.capacity, p.batch),
    "prioritizedReplay": lambda p: replay.replay_step(p.capacity, p.batchSize, p.width, p.normalize),
    "uniformReplay": uniform_replay,
    "shuffledReplay": shuffled_replay,
    "replayAdd": replay_add,
    "prioritizedAdd": lambda p: replay_add(p, prioritized=True),
    "frameReplay": frame_replay,
    "frameAdd": frame_add,
    "sequenceReplay": sequence_replay,
    "windows": lambda p: kernels.windows(p.size, p.rows, p.length, p.width),
}
