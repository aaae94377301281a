"""What the operations of all packages share."""

import torch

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


def of_matrix(function):
    def build(p):
        values = tensor(p)
        return forms(lambda: function(values))

    return build
