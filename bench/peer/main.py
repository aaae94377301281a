"""PyTorch's side of some workloads: main.py DEVICE THREADS ID... With no arguments, it lists what it has.
An ID is a key of WORKLOADS, or a case of the sweep as JSON.

It compiles and checks every variant, prints a line, and waits for a line on stdin before it times them. This
lets several workloads compile at once, while each is still timed alone.
"""

import json
import os
import sys
import traceback
from types import SimpleNamespace

import torch

from kernels import smoothness, topk_indices, topk_mask, windows
from replay import rebuild, replay_step, tree_step
from rows import advantages, clipped_loss, silu
from sweep import OPERATIONS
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


def variants_of(workload, device):
    if workload in WORKLOADS:
        return WORKLOADS[workload](device)
    case = json.loads(workload)
    variants = OPERATIONS[case["operation"]](SimpleNamespace(**case["parameters"]))
    return [variant for variant in variants if "eager" in variant.name or not case["eager"]]


def prepare(workload, device):
    with torch.device(device):
        variants = variants_of(workload, device)
    for variant in variants:
        variant.warm_up()
    return {"variants": variants}


def time(prepared, device):
    return {"variants": {variant.name: microseconds(variant.run, device) for variant in prepared["variants"]}}


def attempt(step, *arguments):
    """One workload's failure must not lose the others."""
    try:
        return step(*arguments)
    except Exception:
        return {"error": traceback.format_exc()[-2000:]}


def compare(device, threads, *workloads):
    torch.set_num_threads(int(threads))
    torch.manual_seed(1)
    torch.backends.cuda.matmul.allow_tf32 = True
    # Workloads share functions, each of which is compiled once for every shape.
    torch._dynamo.config.recompile_limit = 256
    prepared = [attempt(prepare, workload, device) for workload in workloads]
    say("ready")
    sys.stdin.readline()
    say([each if "error" in each else attempt(time, each, device) for each in prepared])
    # The next process waits for this one, and PyTorch takes seconds to shut down.
    os._exit(0)


if len(sys.argv) > 1:
    compare(*sys.argv[1:])
else:
    say({"version": torch.__version__, "cuda": torch.cuda.is_available(), "workloads": list(WORKLOADS)})
