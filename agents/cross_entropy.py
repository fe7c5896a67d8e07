"""An agent to copy: the cross-entropy method (Rubinstein, 1999). Run this file to sweep it on CartPole."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

import jaxrl


def choose(weights: jax.Array, obs: jax.Array) -> jax.Array:
    """The action that scores highest. The last row of `weights` is a bias."""
    return jnp.argmax(jnp.append(obs, 1) @ weights).astype(jnp.int32)


class LinearPolicy(jaxrl.Policy):
    weights: jax.Array

    def act(self, carry: tuple, obs: jax.Array, key: jax.Array | None) -> tuple[tuple, jax.Array]:
        return carry, jax.vmap(choose, in_axes=(None, 0))(self.weights, obs)


class Search(NamedTuple):
    policy: LinearPolicy  # the centre of the search
    spread: jax.Array  # the deviation of each weight


class CrossEntropy(jaxrl.Agent):
    """Tries a cloud of linear policies, one in each copy of the environment, and moves it toward the best few."""

    # A static setting changes a shape, so each value compiles. All values of the others share one program.
    num_envs: int = jaxrl.static(32, "Policies tried in each iteration.", jaxrl.Range(2))
    elites: int = jaxrl.static(6, "How many of the best are followed.", jaxrl.Range(2))
    horizon: int = jaxrl.static(500, "Steps that each policy is tried for.", jaxrl.Range(1))
    learning_rate: float = jaxrl.setting(0.7, "Share of the way that the cloud moves.", jaxrl.Range(0, 1))

    def validate(self) -> None:
        jaxrl.require(self.elites < self.num_envs, "elites must be fewer than num_envs.")

    def check(self, env: jaxrl.Env) -> None:
        jaxrl.require(isinstance(env.observation_space, jaxrl.Box), "CrossEntropy needs Box observations.")
        jaxrl.require(isinstance(env.action_space, jaxrl.Discrete), "CrossEntropy needs Discrete actions.")

    @property
    def steps_per_iteration(self) -> int:
        return self.num_envs * self.horizon

    def init(self, env: jaxrl.Env, key: jax.Array) -> Search:
        weights = jnp.zeros((env.observation_space.example().size + 1, env.action_space.n), jnp.float32)
        policy = LinearPolicy(observation_space=env.observation_space, action_space=env.action_space, weights=weights)
        return Search(policy, spread=jnp.ones_like(weights))

    def iterate(self, env: jaxrl.Env, search: Search, key: jax.Array, clock: jaxrl.Clock) -> tuple[Search, dict]:
        cloud_key, start_key, play_key = jax.random.split(key, 3)
        centre, spread = search.policy.weights, search.spread
        cloud = centre + spread * jax.random.normal(cloud_key, (self.num_envs, *centre.shape), jnp.float32)

        envs = jaxrl.EnvBatch.start(env, start_key, self.num_envs)
        _, steps, _ = envs.collect(env, play_key, self.horizon, lambda obs, key: (jax.vmap(choose)(cloud, obs), None))
        is_first_episode = jnp.cumsum(steps.done, axis=0) - steps.done == 0
        fitness = self.gamma ** jnp.arange(self.horizon) @ (steps.reward * is_first_episode)

        best = cloud[jax.lax.top_k(fitness, self.elites)[1]]
        spread += self.learning_rate * (jnp.sqrt(jnp.mean((best - centre) ** 2, axis=0)) - spread)
        centre += self.learning_rate * (best.mean(axis=0) - centre)
        curves = jaxrl.episode_metrics(steps) | {"fitness": fitness.mean(), "spread": spread.mean()}
        return Search(search.policy.replace(weights=centre), spread), curves

    def policy(self, search: Search) -> LinearPolicy:
        return search.policy


if __name__ == "__main__":
    result = jaxrl.sweep(CrossEntropy(), "CartPole-v1", {"learning_rate": [0.1, 0.7]}, steps=320_000, seeds=8)
    print(result)
