"""The workloads, each as functions that do the same work in different libraries. Ours comes first."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnax
import jax
import jax.numpy as jnp
import numpy as np

import jaxrl
import pairs

COPIES, ROLLOUT_STEPS = 4096, 256

Variants = dict[str, dict[str, Any]]  # changes to our agent, by the contender's name


class Workload(NamedTuple):
    steps: int  # in one call, over all runs or copies
    contenders: dict[str, Callable[[], Any]]
    calls: int = 1  # in one timing, for work that is over too soon to time once
    flops_per_step: float = 0


def training(pair: pairs.Pair, runs: int, steps: int, flops_per_step: float, variants: Variants) -> Workload:
    """Ours logs its curves, bootstraps at time limits and scores every run, all within the time."""
    peer, keys = pair.build_peer(steps), jax.random.split(jax.random.PRNGKey(0), runs)

    def train_peer(key: jax.Array) -> Any:
        state, _ = peer.train(key)
        return [getattr(state, name).params for name in ("actor_ts", "critic_ts", "q_ts") if hasattr(state, name)]

    def train_ours(changes: dict[str, Any]) -> jaxrl.Result:
        return jaxrl.train(pair.ours.replace(**changes), pair.env, steps=steps, seeds=runs, progress=False)

    contenders = {name: functools.partial(train_ours, changes) for name, changes in variants.items()}
    contenders["rejax"] = _compiled(jax.vmap(train_peer), keys) if runs > 1 else _compiled(train_peer, keys[0])
    if runs > 1 and (devices := jax.local_device_count()) > 1 and runs % devices == 0:
        mesh, rows = jax.sharding.Mesh(jax.local_devices(), ("runs",)), jax.sharding.PartitionSpec("runs")
        sharded = jax.shard_map(jax.vmap(train_peer), mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
        contenders["rejax, sharded"] = _compiled(sharded, jax.device_put(keys, jax.sharding.NamedSharding(mesh, rows)))
    return Workload(runs * steps, contenders, flops_per_step=flops_per_step)


def q_learning(runs: int, steps: int) -> Workload:
    """Against the loop that anyone would write first, on the same grid."""
    world, agent = jaxrl.make("Pits-v0"), jaxrl.QLearning(learning_rate=0.5, epsilon=0.2, gamma=0.95)
    tables = world.tables()
    moves, rewards, ends = (table[..., 1] for table in (tables.next_state, tables.reward, tables.terminated))  # no slip

    def learn(carry: Any, _: None) -> Any:
        q, state, time, key = carry
        key, explore_key, action_key = jax.random.split(key, 3)
        explores = jax.random.uniform(explore_key) < agent.epsilon
        action = jnp.where(explores, jax.random.randint(action_key, (), 0, 4), q[state].argmax())
        after, has_ended = moves[state, action], ends[state, action]
        target = rewards[state, action] + jnp.where(has_ended, 0, agent.gamma * q[after].max())
        q = q.at[state, action].add(agent.learning_rate * (target - q[state, action]))
        restarts = has_ended | (time + 1 >= world.max_steps)
        return (q, jnp.where(restarts, 0, after), jnp.where(restarts, 0, time + 1), key), None

    def plain(key: jax.Array) -> jax.Array:
        return jax.lax.scan(learn, (jnp.zeros((16, 4)), 0, 0, key), length=steps)[0][0]

    contenders = {
        "jaxrl": functools.partial(jaxrl.train, agent, world, steps=steps, seeds=runs, progress=False),
        "jit(vmap(scan))": _compiled(jax.vmap(plain), jax.random.split(jax.random.key(0), runs)),
    }
    return Workload(runs * steps, contenders)


def rollouts(name: str) -> Workload:
    def ours(key: jax.Array) -> Any:
        steps = jaxrl.rollout(name, None, key, num_envs=COPIES, num_steps=ROLLOUT_STEPS)
        return steps.obs, steps.reward, steps.terminated, steps.truncated

    def theirs(key: jax.Array) -> Any:
        start, advance = _gymnax_stepper(name, key)
        return jax.lax.scan(advance, start, length=ROLLOUT_STEPS)[1]

    key = jax.random.key(0)
    return Workload(COPIES * ROLLOUT_STEPS, {"jaxrl": _compiled(ours, key), "gymnax": _compiled(theirs, key)}, calls=8)


def rollout_statistics() -> Workload:
    def theirs(key: jax.Array) -> Any:
        start, advance = _gymnax_stepper("CartPole-v1", key)

        def add(carry: Any, _: None) -> Any:
            walkers, running, returns, episodes = carry
            walkers, (_, reward, done) = advance(walkers, None)
            running += reward
            return (walkers, running * ~done, returns + running * done, episodes + done), None

        _, _, returns, episodes = jax.lax.scan(add, (start, *jnp.zeros((3, COPIES))), length=ROLLOUT_STEPS)[0]
        return returns.sum() / episodes.sum()

    key, sizes = jax.random.key(0), {"num_envs": COPIES, "num_steps": ROLLOUT_STEPS}
    contenders = {
        "jaxrl": lambda: jax.block_until_ready(jaxrl.rollout_stats("CartPole-v1", None, key, **sizes)),
        "gymnax": _compiled(theirs, key),
        "Gymnasium vector": _gymnasium_statistics,
    }
    return Workload(COPIES * ROLLOUT_STEPS, contenders, calls=8)


def _gymnax_stepper(name: str, key: jax.Array) -> tuple[Any, Callable[..., Any]]:
    env, params = gymnax.make(name)

    def advance(walkers: Any, _: None) -> Any:
        key, obs, state = walkers
        key, action_key, step_key = jax.random.split(key, 3)
        action = jax.vmap(env.action_space(params).sample)(jax.random.split(action_key, COPIES))
        step = jax.vmap(env.step, (0, 0, 0, None))
        next_obs, state, reward, done, _ = step(jax.random.split(step_key, COPIES), state, action, params)
        return (key, next_obs, state), (obs, reward, done)

    key, reset_key = jax.random.split(key)
    return (key, *jax.vmap(env.reset, (0, None))(jax.random.split(reset_key, COPIES), params)), advance


def _gymnasium_statistics() -> float:
    import gymnasium

    envs = gymnasium.make_vec("CartPole-v1", COPIES, vectorization_mode="vector_entry_point")
    envs.reset(seed=0)
    generator, returns, episodes = np.random.default_rng(0), 0.0, 0
    for _ in range(ROLLOUT_STEPS):
        _, reward, terminated, truncated, _ = envs.step(generator.integers(2, size=COPIES))
        returns, episodes = returns + reward.sum(), episodes + np.count_nonzero(terminated | truncated)
    return returns / episodes


def _compiled(function: Callable[..., Any], argument: Any) -> Callable[[], Any]:
    program = jax.jit(function).lower(argument).compile()
    return lambda: jax.block_until_ready(program(argument))


def _layers(*sizes: int) -> int:
    """The operations of one forward pass through dense layers of these sizes."""
    return 2 * sum(a * b for a, b in itertools.pairwise(sizes))


# A backward pass counts as two forward ones.
_Q, _V, _CRITIC = _layers(4, 64, 64, 2), _layers(4, 64, 64, 1), _layers(4, 64, 64, 1)
PPO_FLOPS, PQN_FLOPS, DQN_FLOPS = (_Q + _V) * (1 + 4 * 3), _Q * (1 + 4 * 3), _Q * (1 + 12.8 * 5)
SAC_FLOPS = 128 * (4 * _layers(3, 64, 64, 2) + 12 * _CRITIC)
TD3_FLOPS = 128 * (2.5 * _layers(3, 64, 64, 1) + 9 * _CRITIC)


def build(name: str, runs: int | None, length: float, variants: Variants) -> Workload:
    """`runs` replaces the number of runs in a sweep, and `length` scales the steps of each."""

    def sweep(pair: pairs.Pair, usual_runs: int, steps: int, flops: float) -> Workload:
        each = pair.ours.steps_per_iteration
        steps = each * max(1, round(steps * length / each))
        return training(pair, runs if runs and usual_runs > 1 else usual_runs, steps, flops, variants)

    return {
        "ppo-sweep": lambda: sweep(pairs.ppo(), 256, 2**16, PPO_FLOPS),
        "ppo-wide": lambda: sweep(pairs.ppo(2048, 32, 8), 1, 2**20, PPO_FLOPS),
        "ppo-one": lambda: sweep(pairs.ppo(), 1, 2**19, PPO_FLOPS),
        "dqn-sweep": lambda: sweep(pairs.dqn(), 256, 2**16, DQN_FLOPS),
        "dqn-one": lambda: sweep(pairs.dqn(), 1, 2**17, DQN_FLOPS),
        "pqn-sweep": lambda: sweep(pairs.pqn(), 64, 2**16, PQN_FLOPS),
        "sac-sweep": lambda: sweep(pairs.sac(), 64, 2**10, SAC_FLOPS),
        "td3-sweep": lambda: sweep(pairs.td3(), 64, 2**10, TD3_FLOPS),
        "q-learning-sweep": lambda: q_learning(max(runs or 0, 4096), round(20_000 * length)),
        "rollout-stats": rollout_statistics,
    }.get(name, lambda: rollouts(name))()


NAMES = (
    *("ppo-sweep", "ppo-wide", "ppo-one", "dqn-sweep", "dqn-one", "pqn-sweep", "sac-sweep", "td3-sweep"),
    *("q-learning-sweep", "CartPole-v1", "Acrobot-v1", "Pendulum-v1", "MountainCar-v0", "rollout-stats"),
)
