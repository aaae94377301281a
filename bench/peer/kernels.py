"""Top-k, windows and smoothness."""

import torch

from timing import Variant, eager_and_compiled


def normal_scores(rows, cols, margin):
    return torch.randn(rows, cols + 2 * margin)[:, margin : margin + cols]


def topk_mask(rows, cols, k, margin=0):
    scores = normal_scores(rows, cols, margin)

    def run():
        winners = scores.topk(k, sorted=False).indices
        return torch.zeros_like(scores, dtype=torch.uint8).scatter_(1, winners, 1)

    def check(run):
        mask = run().bool()
        assert (mask.sum(1) == k).all()
        assert (scores.where(mask, torch.inf).amin(1) >= scores.where(~mask, -torch.inf).amax(1)).all()

    return eager_and_compiled("topk and scatter", lambda: (run, check))


def topk_indices(cols, k):
    scores = torch.randn(cols)

    def check(run):
        assert torch.equal(scores[run()].sort().values, scores.sort().values[-k:])

    return [Variant("topk, eager", lambda: scores.topk(k, sorted=False).indices, check)]


def windows(batch, rows, length=32, width=68):
    """The fields stay packed in records: splitting them, as Warpline does, would only cost more."""
    records = torch.rand(rows, width)
    steps = torch.arange(2)[:, None, None] + torch.arange(length)

    def run():
        anchors = torch.randint(rows - length, (batch,), device=records.device)
        return anchors, records[anchors[:, None] + steps]

    def check(run):
        anchors, (current, following) = run()
        for window in (0, batch - 1):
            first = int(anchors[window])
            assert torch.equal(current[window], records[first : first + length])
            assert torch.equal(following[window], records[first + 1 : first + 1 + length])

    return eager_and_compiled("one gather", lambda: (run, check))


def smoothness(steps, batch, horizons=3):
    probabilities = torch.rand(steps, batch, horizons)
    lambdas = 0.1 * torch.arange(1, horizons + 1)
    pairs = (steps - 1) * batch

    def build():
        gradient = torch.zeros_like(probabilities)

        def run():
            rise = probabilities - torch.cat([probabilities[:1], probabilities[:-1]])
            fall = probabilities - torch.cat([probabilities[1:], probabilities[-1:]])
            gradient.add_((rise + fall) * (2 / pairs * lambdas))
            raw = rise.square().sum((0, 1)) / pairs
            return raw, (raw * lambdas).sum()

        def check(run):
            given = probabilities.clone().requires_grad_()
            expected = (given.diff(dim=0).square().mean((0, 1)) * lambdas).sum()
            expected.backward()
            torch.testing.assert_close(run()[1], expected.detach(), rtol=1e-4, atol=0)
            torch.testing.assert_close(gradient * pairs, given.grad * pairs)

        return run, check

    return eager_and_compiled("explicit gradient", build)
