"""The operations of @warpline/losses.

A loss's gradient goes to a new tensor, which is PyTorch's quickest way, even where Warpline writes to a view.
"""

import torch
import torch.nn.functional as F

from .common import forms, tensor


def loss(forward, given):
    """A loss and its gradient: by a backward pass, and by a transform that can fuse the two."""
    leaf = given.detach().requires_grad_()

    def with_backward():
        value = forward(leaf)
        return torch.autograd.grad(value, leaf)[0], value.detach()

    eager, compiled = forms(with_backward)
    compiled.run = lambda: torch.func.grad_and_value(forward)(given)
    return [eager, compiled]


def huber(p):
    targets = tensor(p)
    return loss(lambda x: F.huber_loss(x, targets), tensor(p))


def binary_cross_entropy(p):
    labels = tensor(p, low=0, high=1)
    return loss(lambda x: F.binary_cross_entropy_with_logits(x, labels), tensor(p))


def softmax_cross_entropy(p):
    labels = torch.randint(p.cols, (p.rows,))
    return loss(lambda x: F.cross_entropy(x, labels), tensor(p))


def soft_labels(p):
    labels = tensor(p, low=0, high=2 / p.cols)
    return loss(lambda x: F.cross_entropy(x, labels), tensor(p))


def smoothness(p):
    time = 0 if p.layout == "time-major" else 1
    given = tensor(p, low=0, high=1, axes=[p.batch, p.steps] if time else [p.steps, p.batch])
    pairs = (p.steps - 1) * p.batch
    return loss(lambda x: (x.sigmoid() if p.fromLogits else x).diff(dim=time).square().sum() / pairs, given)


def double_dqn(p):
    next_q, next_target_q = tensor(p), tensor(p)
    actions, rewards = torch.randint(p.cols, (p.rows, 1)), torch.rand(p.rows, 1)

    def forward(q):
        targets = rewards + 0.9 * next_target_q.gather(1, next_q.argmax(1, keepdim=True))
        return F.huber_loss(q.gather(1, actions), targets)

    return loss(forward, tensor(p))


def regime_weights(p):
    regimes, weights = tensor(p), torch.tensor([1.0, 2.0, 3.0])
    return forms(lambda: (regimes * weights).sum(1))


OPERATIONS = {
    "huber": huber,
    "binaryCrossEntropy": binary_cross_entropy,
    "softmaxCrossEntropy": softmax_cross_entropy,
    "softLabels": soft_labels,
    "smoothness": smoothness,
    "doubleDqn": double_dqn,
    "regimeWeights": regime_weights,
}
