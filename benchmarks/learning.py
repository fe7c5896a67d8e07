"""Shows how well PPO and DQN learn per step beside rejax's, on equal settings: greedy returns over 32 seeds.

python benchmarks/learning.py [--seeds 32] [--steps 102400]
"""

import argparse
from typing import Any

import jax
import numpy as np
from rejax.evaluate import evaluate

import jaxrl
import pairs
from jaxrl.results.statistics import iqm, iqm_interval

POINTS, EPISODES = 5, 16


def greedy_return(algorithm: Any, state: Any, key: jax.Array) -> jax.Array:
    """rejax's own evaluation samples its actions, which would lower its scores."""

    def act(obs: jax.Array, _: jax.Array) -> jax.Array:
        if hasattr(state, "q_ts"):
            return algorithm.agent.apply(state.q_ts.params, obs[None])[0].argmax()
        return algorithm.actor.apply(state.actor_ts.params, obs[None], method="_action_dist").mode()[0]

    return evaluate(act, key, algorithm.env, algorithm.env_params, EPISODES, 500)[1].mean()


def returns_by_library(pair: pairs.Pair, seeds: int, steps: int) -> dict[str, np.ndarray]:
    """For each library, returns of shape [seed, point]."""
    options = {"log_points": POINTS, "evaluations": POINTS, "eval_episodes": EPISODES}
    ours = jaxrl.train(pair.ours, pair.env, steps=steps, seeds=seeds, **options).curves.eval_return
    peer = pair.build_peer(steps, eval_freq=steps // POINTS, eval_callback=greedy_return)
    theirs = jax.jit(jax.vmap(lambda key: peer.train(key)[1]))(jax.random.split(jax.random.PRNGKey(0), seeds))
    return {"jaxrl": ours.to_numpy().reshape(seeds, POINTS), "rejax": np.asarray(theirs)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=32)
    parser.add_argument("--steps", type=int, default=102_400)
    options = parser.parse_args()

    steps = [f"{options.steps * (point + 1) // POINTS:,}" for point in range(POINTS)]
    print(f"| Steps | {' | '.join(steps)} | Mean of these |\n{'|---' * (POINTS + 2)}|")
    for name, pair in (("PPO", pairs.ppo()), ("DQN", pairs.dqn())):
        for library, returns in returns_by_library(pair, options.seeds, options.steps).items():
            columns = [*returns.T, returns.mean(axis=1)]
            cells = ("{:.0f} ({:.0f} to {:.0f})".format(iqm(column), *iqm_interval(column)) for column in columns)
            print(f"| {name}, {library} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
