import copy
import os
import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxrl
from jaxrl import nn
from tests.compiles import counting_compiles

SPACES = {"observation_space": jaxrl.Discrete(3), "action_space": jaxrl.Discrete(2)}
Q = np.float32([[0, 1], [5, 2], [3, 3]])


def test_one_observation_or_any_batch():
    policy = jaxrl.TablePolicy(**SPACES, q=Q)
    assert policy(0).shape == () and policy(0) == 1
    np.testing.assert_array_equal(policy([[0, 1], [2, 0]]), [[1, 0], [0, 1]])


def test_a_key_samples():
    _, actions = jaxrl.TablePolicy(**SPACES, q=Q, epsilon=0.5).step((), np.zeros(4000, int), jax.random.key(0))
    assert actions.mean() == pytest.approx(0.75, abs=0.03)


def test_a_policy_that_has_acted_can_be_changed_copied_and_traced():
    policy = jaxrl.TablePolicy(**SPACES, q=Q)
    assert jax.jit(lambda obs: policy(obs))(0) == 1 and policy(0) == 1
    assert policy.replace(q=-Q)(0) == 0
    assert pickle.loads(pickle.dumps(policy))(0) == 1 and copy.deepcopy(policy) == policy
    both = jax.tree.map(lambda *leaves: np.stack(leaves), policy, policy.replace(q=-Q))
    np.testing.assert_array_equal(jax.vmap(lambda one: one(0))(both), [1, 0])


def test_policies_of_one_shape_share_a_program():
    class Own(jaxrl.TablePolicy):
        pass

    policies = [Own(**SPACES, q=sign * Q) for sign in (1, -1, 1)]
    with counting_compiles() as compiled:
        assert [int(policy(0)) for policy in policies] == [1, 0, 1]
    assert len(compiled) == 1


def test_continuous_actions_are_stretched_over_their_bounds_and_clipped():
    policy = jaxrl.ActorPolicy(
        observation_space=jaxrl.Box(-9, 9, (1,)),
        action_space=jaxrl.Box(10, 20, (1,)),
        network=nn.MLP(heads=[nn.Head("policy", 1)], hidden=()),
        params={"layers": [{"kernel": np.float32([[1]]), "bias": np.float32([0])}]},
        log_std=np.float32([0]),
    )
    np.testing.assert_allclose(policy([[-1], [0.5], [3]]), [[10], [17.5], [20]])
    with pytest.raises(jaxrl.InputError, match="must have the shape"):
        policy([1.0, 2.0])
    with pytest.raises(jaxrl.InputError, match="policy's observations are Box"):
        policy.check(jaxrl.make("CartPole-v1"))


@pytest.mark.parametrize("obs", [3, -1, 0.5, [0, 7]])
def test_a_state_outside_the_table_is_refused(obs):
    with pytest.raises(jaxrl.InputError, match="an integer from 0 to 2"):
        jaxrl.TablePolicy(**SPACES, q=Q)(obs)


FRESH_PROCESS = """
import sys, numpy, jaxrl
policy = jaxrl.load_policy("policy.safetensors")
numpy.save("actions.npy", policy(numpy.load("obs.npy")))
assert "flax" not in sys.modules
"""


def test_a_convolutional_policy_learns_catch_and_loads_alone_in_a_new_process(tmp_path):
    torso = jaxrl.ConvTorso(channels=4, strides=2, activation="silu")
    agent = jaxrl.A2C(network=torso, hidden=32, activation="elu", normalize_obs=True, learning_rate=0.01)
    state, curves = jaxrl.fit(agent, "Catch-v0", jax.random.key(0), steps=100_000, log_points=10)
    assert curves["episode_return"][-1] > 0.9

    policy = agent.policy(state)
    obs = np.float32(np.random.default_rng(0).random((500, *policy.observation_space.shape)) < 0.05)
    policy.save(tmp_path / "policy.safetensors")
    np.save(tmp_path / "obs.npy", obs)
    path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    subprocess.run([sys.executable, "-c", FRESH_PROCESS], cwd=tmp_path, env=os.environ | path, check=True, timeout=200)
    np.testing.assert_array_equal(np.load(tmp_path / "actions.npy"), policy(obs))
    assert (policy.replace(moments=None)(obs) != policy(obs)).any()


def test_gymnasium_takes_a_policys_actions_as_they_are():
    gymnasium = pytest.importorskip("gymnasium")
    for name, agent in [("FrozenLake-v1", jaxrl.QLearning()), ("CartPole-v1", jaxrl.DQN(hidden=()))]:
        env, policy = gymnasium.make(name), agent.policy(jax.jit(agent.init)(jaxrl.make(name), jax.random.key(0)))
        obs, _ = env.reset(seed=0)
        obs, *_ = env.step(policy(obs))
        _, action = policy.step(policy.init(), obs, jax.random.key(0))
        assert env.action_space.contains(action) and len(env.step(action)) == 5


def arbitrary_policy(agent, env):
    shapes = jax.eval_shape(lambda: agent.policy(agent.init(env, jax.random.key(0))))
    generator = np.random.default_rng(0)
    policy = jax.tree.map(lambda leaf: np.float32(generator.uniform(0.01, 0.3, leaf.shape)), shapes)
    return policy.replace(observation_space=env.observation_space, action_space=env.action_space)


@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (jaxrl.PPO(hidden=(12, 12), normalize_obs=True), "CartPole-v1"),
        (jaxrl.RecurrentPPO(hidden=12), "Pendulum-v1"),
        (jaxrl.Rainbow(hidden=12, atoms=5, network=jaxrl.ConvTorso(channels=2)), "Catch-v0"),
        (jaxrl.SAC(hidden=12), "Pendulum-v1"),
    ],
    ids=["ppo", "recurrent-ppo", "rainbow", "sac"],
)
def test_a_network_policy_exports_for_any_batch_and_survives_pickling_in_mid_use(agent, env):
    policy = arbitrary_policy(agent, env := jaxrl.make(env))
    obs = np.random.default_rng(0).random((7, *env.observation_space.shape), np.float32)

    def act(policy, obs):
        return [policy.step(policy.init(), obs, key)[1] for key in (None, jax.random.key(0))]

    expected = act(policy, obs)
    rows = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), *obs.shape[1:]), obs.dtype)
    exported = jax.export.export(jax.jit(lambda obs: act(policy, obs)))(rows)
    np.testing.assert_allclose(exported.call(obs), expected, atol=1e-5)
    for twin in (pickle.loads(pickle.dumps(policy)), copy.deepcopy(policy), copy.copy(policy)):
        assert twin == policy
        np.testing.assert_array_equal(act(twin, obs), expected)
