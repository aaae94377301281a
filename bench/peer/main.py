"""PyTorch's side of one workload: main.py DEVICE THREADS ID. With no arguments, it lists what it has.

It compiles and checks every variant, prints a line, and waits for a line on stdin before it times them. This
lets several workloads compile at once, while each is still timed alone.
"""

import json
import sys

import torch

from kernels import smoothness, topk_indices, topk_mask, windows
from replay import rebuild, replay_step, tree_step
from rows import advantages, clipped_loss, silu
from timing import microseconds
from training import training_step

WORKLOADS = {
    "trainer/step": lambda _: training_step(),
    "replay/step-2^20": lambda _: replay_step(2**20),
    "tree/step-2^15": lambda _: tree_step(2**15),
    "tree/step-2^20": lambda _: tree_step(2**20),
    "tree/step-2^24": lambda _: tree_step(2**24),
    "tree/rebuild-2^15": lambda _: rebuild(2**15),
    "tree/rebuild-2^24": lambda _: rebuild(2**24),
    "topk/41-of-2048": lambda _: topk_mask(1, 2048, 41),
    "topk/41-of-2048-x256": lambda _: topk_mask(256, 2048, 41),
    "topk/41-of-2048-x16384": lambda _: topk_mask(16_384, 2048, 41),
    "topk/16-of-128-x8192": lambda _: topk_mask(8192, 128, 16),
    "topk/1024-of-2^24": lambda _: topk_indices(2**24, 1024),
    "windows/256": lambda device: windows(256, 2**24 if device == "cuda" else 2**20),
    "windows/16384": lambda _: windows(16_384, 2**24),
    "smoothness/32x256": lambda _: smoothness(32, 256),
    "smoothness/256x65536": lambda _: smoothness(256, 65_536),
    "kernel/elementwise-2^26": lambda _: silu(2**26),
    "kernel/ppo-loss-256": lambda _: clipped_loss(256),
    "kernel/ppo-loss-2^20": lambda _: clipped_loss(2**20),
    "kernel/advantages-128x4096": lambda _: advantages(128, 4096),
}


def say(message):
    print(json.dumps(message), flush=True)


def compare(device, threads, workload):
    torch.set_num_threads(int(threads))
    torch.manual_seed(1)
    torch.backends.cuda.matmul.allow_tf32 = True
    with torch.device(device):
        variants = WORKLOADS[workload](device)
    for variant in variants:
        variant.warm_up()
    say("ready")
    sys.stdin.readline()
    say({variant.name: microseconds(variant.run, device) for variant in variants})


if len(sys.argv) > 1:
    compare(*sys.argv[1:])
else:
    say({"version": torch.__version__, "cuda": torch.cuda.is_available(), "workloads": list(WORKLOADS)})
