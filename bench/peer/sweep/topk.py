"""The operations of @warpline/topk."""

import torch

import kernels

from .common import forms, unchecked


def topk(p):
    if p.output == "mask":
        return kernels.topk_mask(p.rows, p.cols, p.k, p.margin)
    scores = kernels.normal_scores(p.rows, p.cols, p.margin)
    return unchecked(lambda: scores.topk(p.k, sorted=p.output != "indices").indices)[:1]


def k_winners(p):
    scores = torch.randn(p.rows, p.units).relu()

    def run():
        values, winners = scores.topk(p.k, sorted=False)
        return torch.zeros_like(scores).scatter_(1, winners, values)

    return forms(run)


OPERATIONS = {
    "topk": topk,
    "kWinners": k_winners,
}
