"""The functions that packages/kernel/bench/rows.ts compiles."""

import torch

from timing import Variant, eager_and_compiled


def silu(size):
    x = torch.randn(size)

    def run():
        return x / (1 + torch.exp(-x))

    def check(run):
        torch.testing.assert_close(run(), torch.nn.functional.silu(x))

    return eager_and_compiled("formula", lambda: (run, check))


def clipped_loss(rows):
    """PPO's loss and its gradient: by a backward pass, and by a transform that can fuse the two."""
    logp, old, advantage = 0.2 * torch.randn(rows), 0.2 * torch.randn(rows), torch.randn(rows)
    leaf = logp.clone().requires_grad_()

    def loss_of(logp):
        ratio = torch.exp(logp - old)
        return -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()

    def with_backward(forward):
        def run():
            loss = forward(leaf)
            return torch.autograd.grad(loss, leaf)[0], loss.detach()

        return run

    def transformed():
        return torch.func.grad_and_value(loss_of)(logp)

    def check(run):
        gradient, loss = run()
        ratio = torch.exp(logp - old)
        is_free = ratio * advantage <= ratio.clamp(0.8, 1.2) * advantage
        assert ((gradient * rows + is_free * ratio * advantage).abs() > 1e-4).float().mean() < 1e-4
        torch.testing.assert_close(loss, loss_of(logp))

    return [
        Variant("autograd, eager", with_backward(loss_of), check),
        Variant("autograd, compiled", with_backward(torch.compile(loss_of, dynamic=False)), check),
        Variant("grad_and_value, compiled", transformed, check, compiled=True),
    ]


def advantages(steps, envs, decay=0.94):
    delta, done = torch.randn(steps, envs), (torch.rand(steps, envs) < 0.05).float()

    def run():
        result, running = torch.empty_like(delta), torch.zeros_like(delta[0])
        for time in reversed(range(steps)):
            running = torch.addcmul(delta[time], 1 - done[time], running, value=decay, out=result[time])
        return result

    def check(run):
        result = run()
        torch.testing.assert_close(result[:-1], delta[:-1] + decay * (1 - done[:-1]) * result[1:])

    return [Variant("a loop over time, eager", run, check)]
