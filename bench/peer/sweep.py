"""The operations of bench/sweep, under the same names. Each returns its variants.

A loss's gradient goes to a new tensor, which is PyTorch's quickest way, even where Warpline writes to a view.
"""

import torch
import torch.nn.functional as F

import kernels
import replay
from timing import Variant

DTYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "i32": torch.int32,
    "u8": torch.uint8,
}


def tensor(p, dtype="f32", low=-3, high=3, axes=None):
    shape = [*(axes or [p.rows]), p.cols + 2 * p.margin]
    return torch.empty(shape).uniform_(low, high).to(DTYPES[dtype])[..., p.margin : p.margin + p.cols]


def forms(run):
    """Eager and compiled. The compiled form must agree with the eager one."""

    def check(candidate):
        torch.testing.assert_close(candidate(), run(), rtol=1e-2, atol=1e-2)

    return [Variant("eager", run, check), Variant("compiled", run, check, compiled=True)]


def unchecked(run):
    """For work that changes state or draws random numbers, so that no two calls agree."""
    return [
        Variant(name, run, lambda run: run(), compiled=name == "compiled") for name in ("eager", "compiled")
    ]


def fill(p):
    target = tensor(p, p.dtype, 0, 100)
    return forms(lambda: target.fill_(3))


def copy(p):
    source, target = tensor(p, p.dtype, 0, 100), tensor(p, p.dtype, 0, 100)
    return forms(lambda: target.copy_(source))


def cast(p):
    source, target = tensor(p, vars(p)["from"], 0, 100), tensor(p, p.to, 0, 100)
    return forms(lambda: target.copy_(source))


def maximum(p):
    a, b, target = (tensor(p, p.dtype, 0, 100) for _ in range(3))
    if p.margin == 0:
        return forms(lambda: torch.maximum(a, b))
    return [
        forms(lambda: torch.maximum(a, b, out=target))[0],
        forms(lambda: target.copy_(torch.maximum(a, b)))[1],
    ]


def reduction(reduce):
    def build(p):
        source = tensor(p, p.dtype, 0, 100)
        return forms(lambda: reduce(source))

    return build


def sum_type(source):
    return source.dtype if source.dtype == torch.float64 else torch.float32


def random_fill(dtype, in_place, new):
    def build(p):
        target = tensor(p, dtype)
        compiled = (lambda: target.copy_(new(target))) if p.margin else lambda: new(target)
        return [unchecked(lambda: in_place(target))[0], unchecked(compiled)[1]]

    return build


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


def of_matrix(function):
    def build(p):
        values = tensor(p)
        return forms(lambda: function(values))

    return build


def epsilon_greedy(values):
    best = values.argmax(1)
    explores = torch.rand_like(values[:, 0]) < 1e-9
    return torch.where(explores, torch.randint_like(best, values.shape[1]), best)


def topk(p):
    if p.output == "mask":
        return kernels.topk_mask(p.rows, p.cols, p.k)
    scores = torch.randn(p.rows, p.cols)
    return unchecked(lambda: scores.topk(p.k, sorted=p.output != "indices").indices)[:1]


def k_winners(p):
    scores = torch.randn(p.rows, p.units).relu()

    def run():
        values, winners = scores.topk(p.k, sorted=False)
        return torch.zeros_like(scores).scatter_(1, winners, values)

    return forms(run)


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
    "fill": fill,
    "copy": copy,
    "cast": cast,
    "maximum": maximum,
    "sum": reduction(lambda x: x.sum(dtype=sum_type(x))),
    "mean": reduction(lambda x: x.mean(dtype=sum_type(x))),
    "max": reduction(torch.max),
    "uniform": random_fill("f32", torch.Tensor.uniform_, torch.rand_like),
    "normal": random_fill("f32", torch.Tensor.normal_, torch.randn_like),
    "integers": random_fill("i32", lambda x: x.random_(100), lambda x: torch.randint_like(x, 100)),
    "huber": huber,
    "binaryCrossEntropy": binary_cross_entropy,
    "softmaxCrossEntropy": softmax_cross_entropy,
    "smoothness": smoothness,
    "doubleDqn": double_dqn,
    "regimeWeights": regime_weights,
    "training": training,
    "inference": inference,
    "adamW": adamw,
    "targetUpdate": target_update,
    "argmax": of_matrix(lambda x: x.argmax(1)),
    "epsilonGreedy": of_matrix(epsilon_greedy),
    "countNonFinite": of_matrix(lambda x: (~x.isfinite()).sum()),
    "countDead": of_matrix(lambda x: (x.abs().amax(0) < 1e-6).sum()),
    "topk": topk,
    "kWinners": k_winners,
    "treeStep": lambda p: replay.tree_step(p.capacity, p.batch),
    "prioritizedReplay": lambda p: replay.replay_step(p.capacity, p.batchSize, p.width),
    "uniformReplay": uniform_replay,
    "replayAdd": replay_add,
    "windows": lambda p: kernels.windows(p.size, p.rows, p.length, p.width),
}
