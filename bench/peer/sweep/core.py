"""The operations of @warpline/cuda-core."""

import torch

from .common import forms, tensor, unchecked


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


def along_axis(reduce):
    def build(p):
        source = tensor(p, p.dtype, 0, 100)
        return forms(lambda: reduce(source, p.axis))

    return build


def permutation(p):
    device = torch.empty(0).device
    if p.rows == 1:
        return unchecked(lambda: torch.randperm(p.cols, dtype=torch.int32, device=device))[:1]
    return unchecked(lambda: torch.rand(p.rows, p.cols, device=device).argsort())


def shuffle(p):
    source = tensor(p)
    return unchecked(lambda: source[torch.randperm(p.rows, device=source.device)])[:1]


def sum_type(source):
    return source.dtype if source.dtype == torch.float64 else torch.float32


def random_fill(dtype, in_place, new):
    def build(p):
        target = tensor(p, dtype)
        compiled = (lambda: target.copy_(new(target))) if p.margin else lambda: new(target)
        return [unchecked(lambda: in_place(target))[0], unchecked(compiled)[1]]

    return build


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
    "meanAlongAxis": along_axis(torch.mean),
    "minAlongAxis": along_axis(torch.amin),
    "varianceAlongAxis": along_axis(torch.var),
    "permutation": permutation,
    "shuffle": shuffle,
}
