"""The operations of @warpline/nn."""

import torch

from timing import Variant

from .common import forms, of_matrix, unchecked


def mlp(p):
    layers = []
    for inputs, outputs in zip(p.widths, p.widths[1:]):
        layers += [
            torch.nn.Linear(inputs, outputs),
            torch.nn.ReLU() if p.activation == "relu" else torch.nn.Tanh(),
        ]
    return torch.nn.Sequential(*layers[:-1]), torch.randn(p.batch, p.widths[0])


def adam_of(parameters):
    return torch.optim.AdamW(parameters, lr=1e-6, fused=True, capturable=parameters[0].is_cuda)


def training(p):
    def variant(name, prepare):
        net, inputs = mlp(p)
        forward, adam = prepare(net), adam_of(list(net.parameters()))
        output_grad = torch.randn(p.batch, p.widths[-1])

        def run():
            adam.zero_grad()
            forward(inputs).backward(output_grad)
            adam.step()

        return Variant(name, run, lambda run: run())

    compiled = variant("compiled", lambda net: torch.compile(net, fullgraph=True, dynamic=False))
    return [variant("eager", lambda net: net), compiled]


def inference(p):
    net, inputs = mlp(p)
    net.requires_grad_(False)
    return forms(lambda: net(inputs))


def adamw(p):
    weights = torch.randn(p.size, requires_grad=True)
    weights.grad = torch.randn(p.size)
    adam = adam_of([weights])

    def fused():
        torch.nn.utils.clip_grad_norm_([weights], 1)
        adam.step()

    values, gradients, first, second = (torch.rand(p.size) for _ in range(4))
    steps = torch.zeros(())

    def formula():
        clipped = gradients * (1 / gradients.norm()).clamp_max(1)
        steps.add_(1)
        first.lerp_(clipped, 0.1)
        second.lerp_(clipped.square(), 0.001)
        step = first / (1 - 0.9**steps) / ((second / (1 - 0.999**steps)).sqrt() + 1e-8)
        values.mul_(1 - 1e-5).sub_(1e-3 * step)

    return [unchecked(fused)[0], unchecked(formula)[1]]


def target_update(p):
    live, target = torch.randn(p.size), torch.randn(p.size)
    return unchecked(lambda: target.lerp_(live, 0.02))


def epsilon_greedy(values):
    best = values.argmax(1)
    explores = torch.rand_like(values[:, 0]) < 1e-9
    return torch.where(explores, torch.randint_like(best, values.shape[1]), best)


OPERATIONS = {
    "training": training,
    "inference": inference,
    "adamW": adamw,
    "targetUpdate": target_update,
    "argmax": of_matrix(lambda x: x.argmax(1)),
    "epsilonGreedy": of_matrix(epsilon_greedy),
    "countNonFinite": of_matrix(lambda x: (~x.isfinite()).sum()),
    "countDead": of_matrix(lambda x: (x.abs().amax(0) < 1e-6).sum()),
}
