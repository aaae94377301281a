"""The examples' learning loops in JAX, each as one jitted scan with its environment inside.

`loops.py` prints JAX's version and platform. `loops.py JOB` compiles a job of bench/loops/jobs.ts, prints
how long that took, and waits for a line on stdin before it trains. So loops compile side by side, and are
timed alone.
"""

import json
import os
import sys
import time

import jax
import jax.numpy as jnp
import optax
from jax import lax, random

from environments import CartPole, Pendulum, Step

GAMMA = 0.99


def create_network(key, widths, last_scale=1.0):
    def layer(key, inputs, outputs, scale):
        weight_key, bias_key = random.split(key)
        bound = scale / inputs**0.5
        return (
            random.uniform(weight_key, (inputs, outputs), minval=-bound, maxval=bound),
            random.uniform(bias_key, (outputs,), minval=-bound, maxval=bound),
        )

    scales = [1.0] * (len(widths) - 2) + [last_scale]
    return list(map(layer, random.split(key, len(scales)), widths, widths[1:], scales))


def forward(network, x, activation=jax.nn.relu):
    *hidden, (last_weight, last_bias) = network
    for weight, bias in hidden:
        x = activation(x @ weight + bias)
    return x @ last_weight + last_bias


def update(optimizer, loss, weights, state):
    changes, state = optimizer.update(jax.grad(loss)(weights), state)
    return optax.apply_updates(weights, changes), state


def chosen(values, actions):
    return jnp.take_along_axis(values, actions[:, None].astype(int), axis=1)[:, 0]


def repeat(one_round, start, key, rounds, parts):
    """Runs the rounds, and gives the mean return of the episodes that ended in the last of `parts` parts."""
    _, scores = lax.scan(one_round, start, (jnp.arange(rounds), random.split(key, rounds)))
    episodes, returns = scores[rounds * (parts - 1) // parts :].sum(axis=0)
    return returns / episodes


def score(step):
    return jnp.stack([(step.terminated | step.truncated).sum(), step.episode_return.sum()])


def pack(vectors, scalars):
    """Joins fields into rows, since each array that is stored or gathered costs a kernel of its own."""
    return jnp.concatenate([*vectors, *(field[..., None] for field in scalars)], axis=-1)


def unpack(rows, vectors, width):
    *parts, scalars = jnp.split(rows, [width * (index + 1) for index in range(vectors)], axis=-1)
    return *parts, *jnp.moveaxis(scalars, -1, 0)


def store_and_sample(buffer, step, index, key, batch):
    rows = pack([step.obs, step.next], [step.action, step.reward, step.terminated])
    written, capacity, width = index * len(rows), len(buffer), step.obs.shape[1]
    buffer = lax.dynamic_update_slice(buffer, rows, (written % capacity, 0))
    drawn = buffer[random.randint(key, (batch,), 0, jnp.minimum(written + len(rows), capacity))]
    return buffer, unpack(drawn, 2, width)


def dqn(key, parts, steps, learningRate, envs=10):
    rounds, optimizer = steps // envs, optax.adam(learningRate)

    def one_round(carry, inputs):
        (network, target, moments, env, buffer), (index, key) = carry, inputs
        explore_key, action_key, env_key, batch_key = random.split(key, 4)
        explores = random.uniform(explore_key, (envs,)) < jnp.maximum(1 - 0.95 * index / (rounds / 2), 0.05)
        best = forward(network, env.observe()).argmax(axis=1)
        env, step = env.step(jnp.where(explores, random.randint(action_key, (envs,), 0, 2), best), env_key)
        buffer, (obs, later, action, reward, terminated) = store_and_sample(
            buffer, step, index, batch_key, 128
        )
        goal = reward + GAMMA * (1 - terminated) * forward(target, later).max(axis=1)

        def loss(weights):
            return jnp.mean((chosen(forward(weights, obs), action) - goal) ** 2)

        network, moments = update(optimizer, loss, network, moments)
        target = optax.periodic_update(network, target, index + 1, 50)
        return (network, target, moments, env, buffer), score(step)

    network_key, env_key, key = random.split(key, 3)
    network = create_network(network_key, [4, 120, 84, 2])
    start = (
        network,
        network,
        optimizer.init(network),
        CartPole.reset(env_key, envs),
        jnp.zeros((10_000, 11)),
    )
    return repeat(one_round, start, key, rounds, parts)


def ppo(key, parts, steps, learningRate, envs, horizon, epochs=4, minibatches=4):
    rows = envs * horizon
    rounds = steps // rows
    schedule = optax.linear_schedule(learningRate, 0, rounds * epochs * minibatches)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(schedule, eps=1e-5))

    def log_probabilities(actor, obs):
        return jax.nn.log_softmax(forward(actor, obs, jnp.tanh))

    def value_of(critic, obs):
        return forward(critic, obs, jnp.tanh)[..., 0]

    def collect(actor, env, key):
        def act(env, key):
            action_key, env_key = random.split(key)
            logps = log_probabilities(actor, env.observe())
            env, step = env.step(random.categorical(action_key, logps), env_key)
            flags = [step.terminated, step.truncated, step.episode_return]
            return env, pack(
                [step.obs, step.next], [step.action, step.reward, *flags, chosen(logps, step.action)]
            )

        env, recorded = lax.scan(act, env, random.split(key, horizon))
        obs, later, action, reward, terminated, truncated, episode_return, logp = unpack(recorded, 2, 4)
        return env, Step(obs, action, reward, later, terminated > 0, truncated > 0, episode_return), logp

    def estimate_advantages(critic, step):
        def earlier(later, row):
            advantage = row[0] + GAMMA * 0.95 * ~row[1] * later
            return advantage, advantage

        value, next_value = value_of(critic, jnp.stack([step.obs, step.next]))
        errors = step.reward + GAMMA * ~step.terminated * next_value - value
        inputs = (errors, step.terminated | step.truncated)
        _, advantage = lax.scan(earlier, jnp.zeros(envs), inputs, reverse=True, unroll=16)
        return advantage, advantage + value

    def one_round(carry, inputs):
        networks, moments, env = carry
        collect_key, order_key = random.split(inputs[1])
        env, step, logp = collect(networks[0], env, collect_key)
        rollout = pack([step.obs], [step.action, logp, *estimate_advantages(networks[1], step)]).reshape(
            rows, -1
        )

        def learn(carry, indices):
            obs, action, old_logp, advantage, goal = unpack(rollout[indices], 1, 4)
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)

            def loss(weights):
                logps = log_probabilities(weights[0], obs)
                ratio = jnp.exp(chosen(logps, action) - old_logp)
                gain = jnp.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage)
                entropy = -(jnp.exp(logps) * logps).sum(axis=1)
                return jnp.mean(-gain - 0.01 * entropy + 0.25 * (value_of(weights[1], obs) - goal) ** 2)

            return update(optimizer, loss, *carry), None

        orders = jax.vmap(lambda key: random.permutation(key, rows))(random.split(order_key, epochs))
        (networks, moments), _ = lax.scan(
            learn, (networks, moments), orders.reshape(epochs * minibatches, -1)
        )
        return (networks, moments, env), score(step)

    actor_key, critic_key, env_key, key = random.split(key, 4)
    networks = (create_network(actor_key, [4, 64, 64, 2], 0.01), create_network(critic_key, [4, 64, 64, 1]))
    start = (networks, optimizer.init(networks), CartPole.reset(env_key, envs))
    return repeat(one_round, start, key, rounds, parts)


def sac(key, parts, steps, learningRate, units):
    optimizer = optax.adam(learningRate)

    def draw(actor, obs, key):
        mean, log_deviation = forward(actor, obs).T
        log_deviation, noise = log_deviation.clip(-5, 2), random.normal(key, mean.shape)
        action = jnp.tanh(mean + jnp.exp(log_deviation) * noise)
        return action, -(noise**2 + jnp.log(2 * jnp.pi)) / 2 - log_deviation - jnp.log(1 - action**2 + 1e-6)

    def values(critics, obs, action):
        pairs = jnp.concatenate([obs, action[:, None]], axis=1)
        return jax.vmap(lambda critic: forward(critic, pairs)[:, 0])(critics)

    def one_round(carry, inputs):
        (policy, critics, targets, policy_moments, critic_moments, env, buffer), (index, key) = carry, inputs
        actor, log_alpha = policy
        action_key, env_key, batch_key, next_key, policy_key = random.split(key, 5)
        env, step = env.step(draw(actor, env.observe(), action_key)[0], env_key)
        buffer, (obs, later, action, reward, terminated) = store_and_sample(
            buffer, step, index, batch_key, 256
        )
        next_action, next_logp = draw(actor, later, next_key)
        future = values(targets, later, next_action).min(axis=0) - jnp.exp(log_alpha) * next_logp
        goal = reward + GAMMA * (1 - terminated) * future

        def critic_loss(weights):
            return jnp.mean((values(weights, obs, action) - goal) ** 2)

        critics, critic_moments = update(optimizer, critic_loss, critics, critic_moments)

        def policy_loss(weights):
            action, logp = draw(weights[0], obs, policy_key)
            actor_loss = jnp.exp(log_alpha) * logp - values(critics, obs, action).min(axis=0)
            return jnp.mean(actor_loss - weights[1] * lax.stop_gradient(logp - 1))

        policy, policy_moments = update(optimizer, policy_loss, policy, policy_moments)
        targets = optax.incremental_update(critics, targets, 0.005)
        return (policy, critics, targets, policy_moments, critic_moments, env, buffer), score(step)

    actor_key, critic_key, env_key, key = random.split(key, 4)
    policy = (create_network(actor_key, [3, units, units, 2]), jnp.zeros(()))
    critics = jax.vmap(lambda key: create_network(key, [4, units, units, 1]))(random.split(critic_key))
    moments = (optimizer.init(policy), optimizer.init(critics))
    start = (policy, critics, critics, *moments, Pendulum.reset(env_key, 1), jnp.zeros((steps, 9)))
    return repeat(one_round, start, key, steps, parts)


def say(message):
    print(json.dumps(message), flush=True)


def run_job(example, settings, parts, runs):
    seeds = settings.pop("seeds", 1)
    first_seed = settings.pop("seed")

    def train(key):
        return {"dqn": dqn, "ppo": ppo, "sac": sac}[example](key, parts, **settings)

    keys = [random.key(first_seed + run) for run in range(runs)]
    if seeds > 1:
        keys = [random.split(key, seeds) for key in keys]
    start = time.perf_counter()
    compiled = jax.jit(jax.vmap(train) if seeds > 1 else train).lower(keys[0]).compile()
    say({"firstStepSeconds": time.perf_counter() - start})
    if not sys.stdin.readline():
        return

    seconds, returns = [], []
    for key in keys:
        start = time.perf_counter()
        result = compiled(key).block_until_ready()
        seconds.append(time.perf_counter() - start)
        returns += jax.device_get(result).reshape(-1).tolist()
    # NaN, where no episode ended, is not JSON.
    say({"seconds": seconds, "returns": [value for value in returns if value == value]})
    # The next job waits for this one, and JAX is slow to shut down.
    os._exit(0)


if len(sys.argv) > 1:
    run_job(**json.loads(sys.argv[1]))
else:
    say({"version": jax.__version__, "cuda": jax.default_backend() == "gpu"})
