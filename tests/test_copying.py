"""Every kind of public object, copied or pickled after it has been used, equals the original."""

import copy
import pickle
import signal
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import data_equivalence

import jaxrl
from jaxrl.agents.registry import AGENTS
from jaxrl.envs.registry import ENVIRONMENTS
from tests.masked import Dials, ladder

KEY = jax.random.key(0)
WORLD = jaxrl.GridWorld("S.\n.G", max_steps=9)


@pytest.fixture(
    params=[copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["copy", "deep", "pickle"]
)
def duplicate(request):
    return request.param


@pytest.fixture(scope="module", params=["in memory", "in a folder"])
def result(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("copying") if request.param == "in a folder" else None
    result = jaxrl.sweep("q-learning", WORLD, {"epsilon": [0.1, 0.5]}, steps=200, seeds=2, out=out, progress=False)
    result = jaxrl.load(out) if out else result
    result.summary(), result.policy()(0), result.state(1), result.curves
    return result


def test_environments_and_spaces(duplicate):
    wrappers = jaxrl.FrameStack(jaxrl.GridWindow(WORLD)), jaxrl.GridImage(WORLD), jaxrl.Shaped(WORLD, np.arange(4))
    adapters = map(jaxrl.from_gymnax, ("Acrobot-v1", "DeepSea-bsuite"))
    for env in (*map(jaxrl.make, ENVIRONMENTS), *wrappers, *adapters, ladder(), Dials()):
        spaces = env.observation_space, env.action_space
        assert duplicate(env) == env and hash(duplicate(env)) == hash(env)
        assert tuple(map(duplicate, spaces)) == spaces


def test_agents_strategies_and_distributions(duplicate):
    agents = [build() for build in AGENTS.values()]
    others = (
        jaxrl.ConvTorso(),
        jaxrl.Halving(),
        jaxrl.Population(),
        jaxrl.Range(0, 1),
        jaxrl.uniform(0, 1),
        jaxrl.choice(1),
    )
    for original in (*agents, *others, jaxrl.PPO(network=jaxrl.ConvTorso())):
        assert duplicate(original) == original


def test_states_steps_and_solutions(duplicate):
    env = jaxrl.from_gymnax("CartPole-v1")
    stepped = jax.jit(lambda: env.step(KEY, env.reset(KEY)[0], 1))()
    rolled = jaxrl.rollout(WORLD, None, KEY, num_envs=2, num_steps=2)
    for original in (stepped, rolled, jaxrl.solve(WORLD), jaxrl.fit(jaxrl.Sarsa(n_step=2), WORLD, KEY, steps=9)):
        jax.tree.map(np.testing.assert_array_equal, duplicate(original), original)


def test_a_network_policy_and_its_state(duplicate):
    agent = jaxrl.RecurrentPPO(hidden=(4,), num_envs=2, rollout_steps=2, minibatches=1)
    state = jax.jit(agent.init)(WORLD, KEY)
    policy = agent.policy(state)
    expected = policy.step(policy.init(), 0)
    assert duplicate(policy) == policy
    for other in (duplicate(policy), agent.policy(duplicate(state))):
        jax.tree.map(np.testing.assert_array_equal, other.step(other.init(), 0), expected)


def test_a_gymnax_adapter_opens_in_another_process():
    env = jaxrl.from_gymnax("DiscountingChain-bsuite", max_steps=7)
    echo = (
        "import pickle, sys; sys.stdout.buffer.write(pickle.dumps(pickle.load(sys.stdin.buffer).replace(max_steps=8)))"
    )
    answer = subprocess.run([sys.executable, "-c", echo], input=pickle.dumps(env), capture_output=True, check=True)
    assert pickle.loads(answer.stdout) == env.replace(max_steps=8)


@pytest.mark.parametrize("copies", [None, 3])
def test_gymnasium_adapters_go_on_alike(duplicate, copies):
    world = WORLD.replace(slip=0.5)
    env = jaxrl.to_gymnasium_vector(world, copies) if copies else jaxrl.to_gymnasium(world)
    action = np.ones(copies or (), int)
    env.reset(seed=0)
    env.step(action)
    other = duplicate(env)
    assert data_equivalence(*([one.step(action) for _ in range(12)] for one in (other, env)), exact=True)


def test_results_and_interruptions(duplicate, result):
    interrupted = duplicate(jaxrl.Interrupted(result, signal.SIGTERM))
    assert interrupted.signal_number == signal.SIGTERM
    for other in (duplicate(result), interrupted.result):
        for table in ("runs", "curves"):
            pd.testing.assert_frame_equal(getattr(other, table), getattr(result, table))
        assert other.policy(3) == duplicate(result.policy(3)) == result.policy(3) and other.env(3) == WORLD


def test_loggers_pictures_and_errors(duplicate, result, tmp_path):
    board = jaxrl.TensorBoard(tmp_path)
    board(result.curves)
    assert vars(duplicate(board)) == vars(board)
    animation = jaxrl.animate(result.policy(), WORLD, size=32)
    assert duplicate(animation) == animation
    canvas = jaxrl.Canvas(32)
    canvas.circle((0, 0), 0.5)
    other = duplicate(canvas)
    for one in (other, canvas):
        one.line([(0, 0), (1, 1)])
    np.testing.assert_array_equal(other.pixels(), canvas.pixels())
    throughput = jaxrl.Throughput(pd.DataFrame({"name": ["a"]}), {"cores": 2})
    assert duplicate(throughput).table.equals(throughput.table)
    assert duplicate(jaxrl.InputError("cause")).args == ("cause",)
