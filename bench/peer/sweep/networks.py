"""The operations of @warpline/nn."""

from functools import partial

import torch

from timing import Variant

from .common import forms, of_matrix, tensor, unchecked

ACTIVATIONS = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh, "gelu": torch.nn.GELU, "silu": torch.nn.SiLU}


class MemberLinear(torch.nn.Module):
    """One linear layer per member, as a batched product."""

    def __init__(self, members, inputs, outputs):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(members, inputs, outputs) * inputs**-0.5)
        self.bias = torch.nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, x):
        return torch.baddbmm(self.bias, x, self.weight)


class Mlp(torch.nn.Sequential):
    def __init__(self, p, linear):
        pairs = [(linear(*widths), ACTIVATIONS[p.activation]()) for widths in zip(p.widths, p.widths[1:])]
        super().__init__(*[layer for pair in pairs for layer in pair][:-1])
        self.precision = getattr(p, "precision", "tf32")

    def forward(self, x):
        # Like ours, PyTorch's CPU side stays in f32. The cache of cast weights cannot be captured in a graph.
        enabled = self.precision == "bf16" and x.is_cuda
        with torch.autocast(x.device.type, torch.bfloat16, enabled=enabled, cache_enabled=False):
            for layer in self:
                x = layer(x)
        return x


def mlp(p):
    members = [p.members] if hasattr(p, "members") else []
    linear = partial(MemberLinear, *members) if members else torch.nn.Linear
    return Mlp(p, linear), torch.randn(*members, p.batch, p.widths[0])


def adam_of(parameters):
    return torch.optim.AdamW(parameters, lr=1e-6, fused=True, capturable=parameters[0].is_cuda)


def with_backward(build, make_step):
    """Eager and compiled. make_step(net, inputs) returns what to do with an output and its gradient."""

    def variant(name, prepare):
        net, inputs = build()
        with torch.no_grad():
            output_grad = torch.randn_like(net(inputs))
        forward, step = prepare(net), make_step(net, inputs)
        return Variant(name, lambda: step(forward(inputs), output_grad), lambda run: run())

    compiled = variant("compiled", lambda net: torch.compile(net, fullgraph=True, dynamic=False))
    return [variant("eager", lambda net: net), compiled]


def optimizing(net, _):
    adam = adam_of(list(net.parameters()))

    def step(output, output_grad):
        adam.zero_grad()
        output.backward(output_grad)
        adam.step()

    return step


def accumulating(*_):
    return lambda output, output_grad: output.backward(output_grad)


def all_gradients(net, inputs):
    wanted = [inputs.requires_grad_(), *(weights for weights in net.parameters() if weights.requires_grad)]
    return lambda output, output_grad: torch.autograd.grad(output, wanted, output_grad)


def input_gradient_alone(net, inputs):
    return all_gradients(net.requires_grad_(False), inputs)


def of_mlp(make_step):
    return lambda p: with_backward(lambda: mlp(p), make_step)


def of_layer(make_layer):
    return lambda p: with_backward(lambda: (make_layer(p), tensor(p)), all_gradients)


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
    "training": of_mlp(optimizing),
    "trainingMembers": of_mlp(optimizing),
    "accumulation": of_mlp(accumulating),
    "inputGradient": of_mlp(input_gradient_alone),
    "layerNorm": of_layer(lambda p: torch.nn.LayerNorm(p.cols)),
    "dropout": of_layer(lambda p: torch.nn.Dropout(0.2)),
    "inference": inference,
    "adamW": adamw,
    "targetUpdate": target_update,
    "argmax": of_matrix(lambda x: x.argmax(1)),
    "epsilonGreedy": of_matrix(epsilon_greedy),
    "countNonFinite": of_matrix(lambda x: (~x.isfinite()).sum()),
    "countDead": of_matrix(lambda x: (x.abs().amax(0) < 1e-6).sum()),
}
