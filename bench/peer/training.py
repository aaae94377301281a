"""The trainer's default step: the same windows, networks, losses, replay, optimizers and health check.

Compiled, the whole step is one graph for Inductor to fuse, backward passes and optimizers included.
"""

import torch
import torch.nn.functional as F

from replay import PrefixSums, WideTree
from timing import Variant

ROWS, BATCH, WINDOW, INTERVAL, WIDTH, HIDDEN, WINNERS = 180_000, 128, 16, 10, 32, 128, 64
FEATURES, DROPOUT, SIDE_HORIZONS = 128, 0.3, (1, 3, 5)
SIDES = len(SIDE_HORIZONS)
HORIZONS, BINS, STATE, CAPACITY, REPLAY_BATCH = 3, 11, 40, 65_536, 256
HEADS = [3, 6, 6, HORIZONS * BINS, SIDES, SIDES]


class Network:
    """Weights with a target copy, and AdamW with clipping."""

    def __init__(self, layers, **others):
        self.weights = others
        for name, (inputs, outputs) in layers.items():
            self.weights[name] = (2 * torch.rand(outputs, inputs) - 1) / inputs**0.5
            self.weights[f"{name} bias"] = (2 * torch.rand(outputs) - 1) / inputs**0.5
        self.target = {name: weight.clone() for name, weight in self.weights.items()}
        self.moments = {name: (torch.zeros_like(w), torch.zeros_like(w)) for name, w in self.weights.items()}

    def update(self, gradients, step, target_rate, learning_rate, weight_decay):
        norm = sum(gradient.square().sum() for gradient in gradients.values()).sqrt()
        scale = (1 / (norm + 1e-6)).clamp_max(1)
        for name, weight in self.weights.items():
            gradient, (mean, square) = gradients[name] * scale, self.moments[name]
            mean.lerp_(gradient, 0.1)
            square.lerp_(gradient.square(), 0.001)
            change = mean / (1 - 0.9**step) / ((square / (1 - 0.999**step)).sqrt() + 1e-8)
            weight.sub_(learning_rate * (change + weight_decay * weight))
            self.target[name].lerp_(weight, target_rate)


def dense(weights, name, x):
    return F.linear(x, weights[name], weights[f"{name} bias"])


def mix(weights, x):
    units = dense(weights, "expand", x).relu()
    threshold = units.detach().topk(WINNERS, sorted=False).values.amin(-1, keepdim=True)
    hidden = x + dense(weights, "contract", units * (units >= threshold))
    return hidden, dense(weights, "heads", hidden)


def forecast(weights, windows):
    x = dense(weights, "embed", windows)
    # The causal filter as a lower-triangular matrix for each channel, which tensor cores can apply.
    lags = torch.arange(WINDOW, device=x.device)
    selector = (lags[:, None, None] - lags[:, None] == lags).float()
    matrices = torch.einsum("tkl,lc->ctk", selector, weights["filter"])
    return mix(weights, x + torch.einsum("ctk,bkc->btc", matrices, x))


def forecast_newest(weights, windows):
    x = dense(weights, "embed", windows)
    return mix(weights, x[:, -1] + (x * weights["filter"].flip(0)).sum(1))


def forecast_loss(weights, windows, labels, row_weights, bins, side_moves, positive_weights, lambdas):
    hidden, heads = forecast(weights, windows)
    direction, profitable, size, _, side_direction, side_size = heads.split(HEADS, -1)
    moved, profits, sizes = labels.split([3, 6, 6], -1)
    known, by_row = ~moved.isnan(), row_weights[..., None]
    cross_entropy = F.binary_cross_entropy_with_logits(direction, moved.nan_to_num(), reduction="none")
    log_probs = heads[:, -1, 15:48].reshape(BATCH, HORIZONS, BINS).log_softmax(-1)
    side_known = side_moves != 0
    side_entropy = F.binary_cross_entropy_with_logits(
        side_direction, (side_moves > 0).float(), reduction="none"
    )
    losses = [
        (cross_entropy * known * by_row).sum() / known.sum().clamp_min(1),
        0.05 * F.binary_cross_entropy_with_logits(profitable, profits, by_row, pos_weight=positive_weights),
        (F.huber_loss(size, sizes, reduction="none") * by_row).mean(),
        -0.1 * (log_probs.gather(2, bins[..., None]) * by_row[:, -1:]).mean(),
        (direction.sigmoid().diff(dim=1).square().mean((0, 1)) * lambdas).sum(),
        (side_entropy * side_known * by_row).sum() / side_known.sum().clamp_min(1)
        + (F.huber_loss(side_size, side_moves.asinh(), reduction="none") * by_row).mean(),
    ]
    return sum(losses), (torch.stack(losses), hidden[:, -1], heads)


def values_of(weights, states):
    units = dense(weights, "hidden", states).relu()
    return dense(weights, "values", units), units


def td_loss(weights, target, states, actions, rewards, next_states, importance):
    values, units = values_of(weights, states)
    best = values_of(weights, next_states)[0].detach().argmax(1, keepdim=True)
    td_target = rewards + 0.9 * values_of(target, next_states)[0].gather(1, best)[:, 0]
    errors = values.gather(1, actions[:, None])[:, 0] - td_target
    loss = (F.huber_loss(errors, torch.zeros_like(errors), reduction="none") * importance).mean()
    return loss, (loss, errors, values, units)


def state_of(hidden, heads, quoted, positions):
    flags = (positions[:, None] == torch.arange(4, device=hidden.device)).float()
    return torch.cat([hidden, heads[:, :HORIZONS], quoted[:, None], flags], 1)


class Trainer:
    def __init__(self, tree_kind):
        self.features, self.shift = torch.randn(ROWS, FEATURES).half(), torch.zeros(FEATURES)
        # As in the trainer, each place in the batch has a fixed dropout mask, folded into its scale.
        self.scale = (torch.rand(BATCH, 1, FEATURES) >= DROPOUT) / (1 - DROPOUT)
        noisy = self.features[:, :15] + torch.randn(ROWS, 15)
        moved = (noisy[:, :3] > 0).float().where(torch.rand(ROWS, 3) < 0.7, torch.nan)
        self.labels = torch.cat([moved, (noisy[:, 3:9] > 1).float(), noisy[:, 9:]], 1)
        self.row_weights, self.bins = torch.ones(ROWS), torch.randint(BINS, (ROWS, HORIZONS))
        self.terms, self.sigmas = torch.rand(ROWS, 4), torch.ones(ROWS)
        self.mids, self.sides = torch.randint(-1, 2, (ROWS,)).cumsum(0), torch.tensor(SIDE_HORIZONS)
        self.positive_weights, self.lambdas = torch.full((6,), 3.0), torch.tensor([0.1, 0.3, 1.0])

        layers = {
            "embed": (FEATURES, WIDTH),
            "expand": (WIDTH, HIDDEN),
            "contract": (HIDDEN, WIDTH),
            "heads": (WIDTH, sum(HEADS)),
        }
        self.forecaster = Network(layers, filter=torch.zeros(WINDOW, WIDTH))
        self.policy = Network({"hidden": (STATE, HIDDEN), "values": (HIDDEN, 3)})
        self.tree, self.largest = tree_kind(CAPACITY), torch.ones(())
        states, next_states = torch.randn(CAPACITY, STATE), torch.randn(CAPACITY, STATE)
        self.stored = [states, torch.randint(3, (CAPACITY,)), torch.randn(CAPACITY), next_states]
        self.steps, self.health, self.ring = (
            torch.zeros(1, dtype=torch.int64),
            torch.ones(()),
            torch.zeros(25, 11),
        )

    def windows_at(self, rows):
        return ((self.features[rows] - self.shift) * self.scale).clamp(-5, 5)

    def act(self, hidden, heads, rows):
        gain, cost, quoted, next_quoted = self.terms[rows[:, -1]].unbind(1)
        positions = torch.randint(3, (BATCH,), device=rows.device)
        states = state_of(hidden, heads[:, -1], quoted, positions)
        greedy = values_of(self.policy.weights, states)[0].argmax(1)
        actions = torch.randint(3, (BATCH,), device=rows.device).where(torch.rand_like(gain) < 0.3, greedy)
        rewards = (actions - 1) * gain - (actions - positions).abs() * cost
        next_forecast = forecast_newest(self.forecaster.weights, self.windows_at(rows + INTERVAL))
        return states, actions, rewards, state_of(*next_forecast, next_quoted, actions)

    def learn_policy(self, step):
        slots = self.tree.sample(REPLAY_BATCH)
        drawn = self.tree.priorities[slots]
        importance = (drawn / drawn.min()) ** -(0.4 + 0.6 * (step / 1500).clamp_max(1))
        batch = [field[slots] for field in self.stored]
        learn = torch.func.grad(td_loss, has_aux=True)
        gradients, (loss, errors, values, units) = learn(
            self.policy.weights, self.policy.target, *batch, importance
        )

        gap = (2 * values.amax(1) + values.amin(1) - values.sum(1)).mean()
        dead = (units.amax(0) < 1e-6).sum()
        self.health.lerp_((2 - 2 * dead / HIDDEN).clamp_max(1) * (gap / 0.01).clamp_max(1), 0.01)
        actions = batch[1].float()
        boost = 1 + 2 * (1 - self.health) * (actions - actions.mean()).abs() * (self.health < 0.8)
        priorities = (errors.abs() + 1e-3).clamp_max(1e6) ** 0.6 * boost
        self.largest.copy_(torch.maximum(self.largest, priorities.max()))
        self.tree.update(slots, priorities)
        return gradients, torch.stack([loss, gap, dead.float(), self.health])

    def step(self):
        step = self.steps[0].float() + 1
        anchors = torch.randint(ROWS - WINDOW - 100, (BATCH, 1), device=step.device)
        rows = anchors + torch.arange(WINDOW, device=step.device)
        batch = self.windows_at(rows), self.labels[rows], self.row_weights[rows], self.bins[rows[:, -1]]
        moves = self.mids[rows[..., None] + self.sides] - self.mids[rows][..., None]
        side_moves = moves / (self.sigmas[rows][..., None] * self.sides.sqrt())
        learn = torch.func.grad(forecast_loss, has_aux=True)
        gradients, (losses, hidden, heads) = learn(
            self.forecaster.weights, *batch, side_moves, self.positive_weights, self.lambdas
        )
        transitions = self.act(hidden, heads, rows)
        policy_gradients, metrics = self.learn_policy(step)

        slots = (self.steps * BATCH + torch.arange(BATCH, device=step.device)) % CAPACITY
        for field, added in zip(self.stored, transitions):
            field[slots] = added
        self.tree.update(slots, self.largest.expand(BATCH))

        self.forecaster.update(gradients, step, (1 / step).clamp_min(0.02), 0.005, 0.7)
        self.policy.update(policy_gradients, step, 0.02, 0.001, 0.1)
        non_finite = (~heads.isfinite()).sum().float()
        self.ring[self.steps % len(self.ring)] = torch.cat([losses, metrics, non_finite[None]])
        self.steps += 1

    def check(self, run):
        for _ in self.ring:
            run()
        assert self.ring.isfinite().all() and self.ring[-1, 0] < self.ring[0, 0] - 0.01, self.ring[:, 0]


def training_step():
    eager, compiled = Trainer(PrefixSums), Trainer(WideTree)
    return [
        Variant("eager", eager.step, eager.check),
        Variant("compiled whole", compiled.step, compiled.check, compiled=True),
    ]
