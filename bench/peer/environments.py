"""examples/cartpole.ts and examples/pendulum.ts in JAX. Each array has one row per environment."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, random


class Step(NamedTuple):
    obs: Array
    action: Array
    reward: Array
    next: Array
    terminated: Array
    truncated: Array
    # Zero unless the episode ended.
    episode_return: Array


class CartPole(NamedTuple):
    state: Array
    age: Array

    @staticmethod
    def reset(key, count):
        return CartPole(random.uniform(key, (count, 4), minval=-0.05, maxval=0.05), jnp.zeros(count, int))

    def observe(self):
        return self.state

    def step(self, action, key):
        _, speed, angle, spin = self.state.T
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        push = (jnp.where(action == 1, 10.0, -10.0) + 0.05 * spin**2 * sin) / 1.1
        spin_up = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 / 1.1 * cos**2))
        speed_up = push - 0.05 / 1.1 * spin_up * cos
        moved, age = self.state + 0.02 * jnp.stack([speed, speed_up, spin, spin_up], axis=1), self.age + 1
        terminated = (jnp.abs(moved[:, 0]) > 2.4) | (jnp.abs(moved[:, 2]) > 12 * jnp.pi / 180)
        truncated = age == 500
        ended = terminated | truncated
        env = CartPole(jnp.where(ended[:, None], self.reset(key, len(age)).state, moved), age * ~ended)
        return env, Step(self.state, action, jnp.ones(len(age)), moved, terminated, truncated, age * ended)


class Pendulum(NamedTuple):
    # The angle, speed, age and rewards so far, in one array so that one kernel writes them.
    fields: Array

    @staticmethod
    def reset(key, count):
        return Pendulum(random.uniform(key, (count, 4), minval=-1, maxval=1) * jnp.array([jnp.pi, 1, 0, 0]))

    def observe(self):
        angle, speed, _, _ = self.fields.T
        return jnp.stack([jnp.cos(angle), jnp.sin(angle), speed], axis=1)

    def step(self, action, key):
        angle, speed, age, earned = self.fields.T
        torque = 2 * action
        reward = -(angle**2 + 0.1 * speed**2 + 0.001 * torque**2)
        speed = (speed + 0.05 * (15 * jnp.sin(angle) + 3 * torque)).clip(-8, 8)
        angle = (angle + 0.05 * speed + jnp.pi) % (2 * jnp.pi) - jnp.pi
        moved = Pendulum(jnp.stack([angle, speed, age + 1, earned + reward], axis=1))
        truncated = age + 1 == 200
        env = Pendulum(jnp.where(truncated[:, None], self.reset(key, len(age)).fields, moved.fields))
        ending = (jnp.zeros_like(truncated), truncated, (earned + reward) * truncated)
        return env, Step(self.observe(), action, reward, moved.observe(), *ending)
