"""Prioritized sampling and replay. Unlike Warpline, these do not define which duplicate update wins."""

import math

import torch

from timing import eager_and_compiled


class PrefixSums:
    """One cumulative sum over all priorities per batch. It needs few launches, so it wins at small sizes."""

    def __init__(self, capacity):
        self.priorities = torch.empty(capacity).uniform_(0.01, 1)

    def sample(self, batch):
        sums = self.priorities.cumsum(0, dtype=torch.float64)
        return torch.searchsorted(sums, strata(sums[-1], batch), right=True).clamp_max(len(sums) - 1)

    def update(self, slots, priorities):
        self.priorities[slots] = priorities


class WideTree:
    """A tree of two or three levels, with f32 leaves and f64 sums."""

    def __init__(self, capacity):
        depth = 2 if capacity <= 2**20 else 3
        self.width = 2 ** math.ceil(math.log2(capacity) / depth)
        padding = -capacity % self.width ** (depth - 1)
        self.priorities = torch.cat([torch.empty(capacity).uniform_(0.01, 1), torch.zeros(padding)])
        self.levels = [self.priorities]
        for _ in range(depth - 1):
            self.levels.append(torch.empty(len(self.levels[-1]) // self.width, dtype=torch.float64))
        self.rebuild()

    def rebuild(self):
        for children, parents in zip(self.levels, self.levels[1:]):
            parents.copy_(children.view(-1, self.width).sum(1, dtype=torch.float64))

    def sample(self, batch):
        top = self.levels[-1]
        mass = strata(top.sum(), batch)
        node = torch.zeros_like(mass, dtype=torch.int64)
        for level in reversed(self.levels):
            children = (top.expand(batch, -1) if level is top else level.view(-1, self.width)[node]).double()
            passed = children.cumsum(1) <= mass[:, None]
            mass = mass - (children * passed).sum(1)
            node = node * self.width + passed.sum(1).clamp_max(children.shape[1] - 1)
        return node

    def update(self, slots, priorities):
        self.priorities[slots] = priorities
        for children, parents in zip(self.levels, self.levels[1:]):
            slots = slots // self.width
            parents[slots] = children.view(-1, self.width)[slots].sum(1, dtype=torch.float64)


def strata(total, batch):
    within = torch.rand(batch, device=total.device).double()
    return (torch.arange(batch, device=total.device) + within) * (total / batch)


def check_draws(before, slots):
    sums = before.double().cumsum(0)
    stratum, index = sums[-1] / len(slots), torch.arange(len(slots), device=slots.device)
    assert (sums[slots] >= (index - 0.001) * stratum).all()
    assert (sums[slots] - before[slots] <= (index + 1.001) * stratum).all()


def with_each_tree(build):
    kinds = {"prefix sums": PrefixSums, "wide tree": WideTree}
    return [
        variant for name, kind in kinds.items() for variant in eager_and_compiled(name, lambda: build(kind))
    ]


def tree_step(capacity, batch=256):
    def build(kind):
        tree, priorities = kind(capacity), torch.empty(batch).uniform_(0.01, 1)

        def run():
            slots = tree.sample(batch)
            tree.update(slots, priorities)
            return slots

        def check(run):
            for _ in range(2):
                before = tree.priorities.clone()
                slots = run()
                check_draws(before, slots)
                assert torch.isin(tree.priorities[slots], priorities).all()

        return run, check

    return with_each_tree(build)


def rebuild(capacity):
    def build():
        tree = WideTree(capacity)

        def check(run):
            tree.priorities.uniform_()
            run()
            torch.testing.assert_close(tree.levels[-1].sum(), tree.priorities.double().sum())

        return tree.rebuild, check

    return eager_and_compiled("wide tree", build)


def transitions(rows, width):
    floats = [torch.rand(rows, width), torch.rand(rows, width), torch.rand(rows)]
    return floats + [
        torch.randint(18, (rows,), dtype=torch.int32),
        torch.randint(2, (rows,), dtype=torch.uint8),
    ]


def replay_step(capacity, batch=256, width=128, normalize="batch-max"):
    fields = transitions(capacity, width)
    errors = torch.randn(batch)

    def weights_of(drawn, priorities):
        if normalize == "buffer-max":
            return (drawn / torch.where(priorities > 0, priorities, math.inf).min()) ** -0.4
        raw = drawn**-0.4
        return raw / (raw.mean() if normalize == "batch-mean" else raw.max())

    def build(kind):
        tree, largest = kind(capacity), torch.ones(())

        def run():
            slots = tree.sample(batch)
            weights = weights_of(tree.priorities[slots], tree.priorities)
            rows = [field[slots] for field in fields]
            stored = (errors.abs() + 1e-6).clamp_max(1e6) ** 0.6
            largest.copy_(torch.maximum(largest, stored.max()))
            tree.update(slots, stored)
            return slots, weights, rows

        def check(run):
            before = tree.priorities.clone()
            slots, weights, rows = run()
            check_draws(before, slots)
            scaled = capacity * before / before.sum()
            torch.testing.assert_close(weights, weights_of(scaled[slots], scaled))
            assert all(torch.equal(row, field[slots]) for row, field in zip(rows, fields))

        return run, check

    return with_each_tree(build)
