"""Times PyTorch as Warpline is timed: many calls in one CUDA graph, and the median of 15 replays."""

import functools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

REPLAYS = 15


@dataclass
class Variant:
    """One way to do a workload. `check(run)` raises unless the result is right."""

    name: str
    run: Callable
    check: Callable
    compiled: bool = False

    def warm_up(self):
        if self.compiled:
            self.run = torch.compile(self.run, fullgraph=True, dynamic=False)
        self.check(self.run)


def eager_and_compiled(name, build):
    """Both forms of `build() -> (run, check)`, each with its own state."""
    return [Variant(f"{name}, eager", *build()), Variant(f"{name}, compiled", *build(), compiled=True)]


@functools.cache
def capture_stream():
    return torch.cuda.Stream()


def time_graph(run, calls, replays):
    graph = torch.cuda.CUDAGraph()
    # torch.cuda.graph() would also collect garbage and empty the cache, which takes longer than the timing.
    torch.cuda.synchronize()
    with torch.cuda.stream(capture_stream()):
        graph.capture_begin()
        try:
            for _ in range(calls):
                run()
        finally:
            graph.capture_end()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in zip(events, events[1:])) * 1000 / calls


def time_loop(run, calls, replays):
    def once():
        start = time.perf_counter()
        for _ in range(calls):
            run()
        return (time.perf_counter() - start) * 1e6 / calls

    return statistics.median(once() for _ in range(replays))


def microseconds(run, device):
    measure = time_graph if device == "cuda" else time_loop
    estimate = measure(run, 2, 3)
    return measure(run, max(2, min(200, round(4000 / estimate))), REPLAYS)
