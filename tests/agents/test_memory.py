"""Memory: how it is carried, and the tasks that need it."""

import jax
import numpy as np
import pytest

import jaxrl
from jaxrl.core import keys, trees
from tests import probes
from tests.agents.tasks import train


def without_memory(env):
    """Plain PPO with every other setting, and the budget, of the recurrent preset."""
    recurrent = jaxrl.preset("recurrent-ppo", env)
    agent = jaxrl.PPO(**{name: getattr(recurrent, name) for name in jaxrl.PPO.fields} | {"memory_size": None})
    return train(agent, env, steps=jaxrl.preset_steps("recurrent-ppo", env), eval_episodes=400)


@pytest.fixture(scope="module")
def second_rollout():
    """Steps 4 to 7 of episodes that are truncated after three, what the agent makes of them, and their replay."""
    agent, env = jaxrl.RecurrentPPO(num_envs=2, rollout_steps=4, hidden=4, memory_size=3), probes.Counter()

    @jax.jit
    def run(key):
        init_key, first_key, second_key = keys.split(key, 3)
        state, first = agent.collect(env, agent.init(env, init_key), first_key)
        state, second = agent.collect(env, state, second_key)
        plain, model = agent.replace(gamma=0.5, gae_lambda=0, normalize_advantages=False), agent.model(state)
        batch = trees.merge_leading(plain.compute_advantages(state, second))
        # An episode that is allowed one step more than its time limit.
        inputs, done = jax.nn.one_hot(np.arange(4)[:, None], 8), np.zeros((4, 1), bool)
        whole = state.network.unroll(model.params, trees.repeat(model.init(), 1), inputs, done)
        return first, second, batch, model.replay(batch.carry, batch.steps, 4), whole["value"][:, 0]

    return jax.tree.map(np.asarray, run(keys.seed_key(0)))


@pytest.mark.parametrize("network", ["actor", "critic"])
def test_memory_is_kept_across_rollouts_and_cleared_when_an_episode_ends(second_rollout, network):
    memory = np.concatenate([rollout.carry[network] for rollout in second_rollout[:2]])
    np.testing.assert_array_equal(memory.any(axis=(1, 2)), [0, 1, 1, 0, 1, 1, 0, 1])
    np.testing.assert_allclose(memory[3:6], memory[:3], atol=1e-6)


def test_learning_sees_what_acting_saw(second_rollout):
    _, _, batch, replayed, _ = second_rollout
    np.testing.assert_allclose(replayed["distribution"].log_prob(batch.action), batch.log_prob, atol=1e-6)
    np.testing.assert_allclose(replayed["value"], batch.value, atol=1e-5)


def test_a_truncated_episode_is_bootstrapped_with_its_own_memory(second_rollout):
    _, _, batch, _, episode_values = second_rollout
    np.testing.assert_allclose(batch.target[::2], 1 + 0.5 * episode_values[[2, 3, 1, 2]], atol=1e-5)


@pytest.fixture(scope="module")
def maze():
    return train("recurrent-ppo", "TMaze-v0")


def test_only_memory_solves_the_maze(maze):
    assert maze.runs.score.median() == pytest.approx(4)
    assert without_memory("TMaze-v0").runs.score.max() < 2.4  # guessing earns 1.95


@pytest.mark.slow
def test_only_memory_balances_a_pole_without_velocities():
    assert train("recurrent-ppo", "CartPoleNoVelocity-v1").runs.score.median() >= 475
    assert without_memory("CartPoleNoVelocity-v1").runs.score.max() < 100


def test_a_saved_policy_remembers_the_sign(maze, tmp_path):
    maze.policy().save(tmp_path / "maze.safetensors")
    policy = jaxrl.load_policy(tmp_path / "maze.safetensors")
    for sign, turn in [(0, 0), (1, 2)]:
        carry = policy.init()
        for obs in [sign, 2, 2, 2, 2, 3]:
            carry, action = policy.step(carry, obs)
        assert action == turn
    with pytest.raises(jaxrl.InputError, match="has memory"):
        policy(0)


def test_pqn_solves_the_maze_with_memory_and_its_saved_policy_remembers(tmp_path):
    agent = jaxrl.PQN(hidden=(32,), rollout_steps=16, minibatches=4, gamma=0.9, learning_rate=0.01, memory_size=16)
    result = train(agent, "TMaze-v0", steps=100_000)
    assert result.runs.score.median() == pytest.approx(4)
    result.policy().save(tmp_path / "maze.safetensors")
    policy = jaxrl.load_policy(tmp_path / "maze.safetensors")
    assert jaxrl.evaluate(policy, "TMaze-v0", episodes=20).min() == pytest.approx(4)
    with pytest.raises(jaxrl.InputError, match="has memory"):
        policy.values(np.int32([0]))
