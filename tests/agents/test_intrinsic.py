"""Bonuses for exploring: they reach every deep agent's targets and no score, and RND's finds a sparse reward."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl import rl
from jaxrl.agents.registry import AGENTS
from tests import probes
from tests.off_policy import KEY, STATES

CORRIDOR = jaxrl.GridWorld("S......\n######.\n.......\n.######\n.......\n######.\nG......", step_reward=0, max_steps=45)
QUICK = {"hidden": (), "num_envs": 4, "rollout_steps": 2, "gamma": 0.5, "learning_rate": 0.05, "learning_rate_decay": 1}
QUICK |= {"epochs": 1, "minibatches": 1, "layer_norm": False, "epsilon": 1, "temperature": 1e-6, "target_entropy": None}
QUICK |= {"buffer_size": 64, "batch_size": 8, "learning_starts": 8, "target_period": 1, "tau": 0.5, "n_step": 2}


class ForLeaving(rl.IntrinsicReward):
    """Pays 1 more for leaving state 1 than for leaving state 0, and counts the steps that it is shown."""

    def init(self, env, key):
        return jnp.int32(0)

    def update(self, count, steps, key):
        return count + len(steps.reward)

    def bonus(self, count, obs, action, next_obs):
        return 1.0 + obs


def values(agent, state):
    if isinstance(agent, jaxrl.PPO):
        return agent.model(state).apply(jax.tree.map(lambda leaf: leaf[None], state.network.init_carry()), STATES)[1][
            "value"
        ]
    if isinstance(agent, jaxrl.SAC | jaxrl.TD3):
        return agent.critic_outputs(state, state.critics.params.tree, STATES, agent.policy(state)(STATES))["q"][0]
    return agent.policy(state).values(STATES).mean(axis=1)


SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ("ppo", "reinforce", "pqn", "rainbow", "sac", "td3")]


@pytest.mark.parametrize("name", ["a2c", "dqn", *SLOW])
def test_a_bonus_is_in_the_values_and_in_no_score_or_return(name):
    settings = {setting: value for setting, value in QUICK.items() if setting in AGENTS[name].fields}
    agent = AGENTS[name](**settings, intrinsic=ForLeaving(), intrinsic_coef=0.5)
    env = probes.Delayed(continuous=name in ("sac", "td3"))
    result = jaxrl.train(agent, env, steps=8_000, progress=False)
    np.testing.assert_allclose(values(agent, result.state(0)), [0.5 + 0.5 * 2, 2], atol=0.05)
    assert result.state(0).rewards.intrinsic == 8_000
    assert result.runs.score[0] == 1 and (result.curves.episode_return == 1).all()
    np.testing.assert_allclose(result.curves.intrinsic_reward, 0.75, rtol=1e-5)


def test_rnd_pays_for_the_unfamiliar_and_learns_alike_from_few_steps_at_a_time():
    rnd, cells, row = jaxrl.RND(), jnp.arange(24), jaxrl.GridWorld("S" + "." * 22 + "G")

    def after(width):
        steps = jaxrl.Transition(None, None, None, cells[:width] % 4, None, None, None, None)
        return jax.lax.fori_loop(0, 24 * 1_024 // width, lambda _, now: rnd.update(now, steps, KEY), rnd.init(row, KEY))

    few, many = (jax.jit(after, static_argnums=0)(width) for width in (4, 16))
    bonus = np.asarray(rnd.bonus(few, None, None, cells))
    assert np.abs(bonus[:4]).max() < 0.05 and bonus[4:].min() > 1
    assert few.optimizer.updates == many.optimizer.updates == 96
    np.testing.assert_allclose(rnd.bonus(many, None, None, cells), bonus, rtol=0.05, atol=0.05)


def with_and_without(agent, env, coef, steps):
    """A weight of 0 is the same agent with no bonus, in the same compiled program."""
    agent, space = agent.replace(intrinsic=jaxrl.RND()), {"intrinsic_coef": [coef, 0]}
    runs = jaxrl.sweep(agent, env, space, steps=steps, seeds=8, tile_width=1, progress=False).runs
    return (runs.score[runs.intrinsic_coef == value].to_numpy() for value in space["intrinsic_coef"])


def test_ppo_finds_the_end_of_a_winding_corridor_with_rnd_and_never_without():
    agent = jaxrl.PPO(hidden=(32,), num_envs=16, rollout_steps=16, learning_rate=3e-3, entropy_coef=0.15)
    curious, plain = with_and_without(agent, CORRIDOR, 0.1, 150_000)
    assert curious.mean() >= 0.75 and plain.max() == 0


@pytest.mark.slow
def test_sac_climbs_the_mountain_with_rnd_and_stays_still_without():
    agent = jaxrl.SAC(hidden=(32, 32), batch_size=64, num_envs=4, temperature=0.1)
    curious, plain = with_and_without(agent, "MountainCarContinuous-v0", 1, 40_000)
    assert np.median(curious) > 90 and np.median(plain) < 1


class Summed(ForLeaving):
    def bonus(self, count, obs, action, next_obs):
        return obs.sum()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"intrinsic": jaxrl.RND}, "must be an instance"),
        ({"intrinsic_coef": 0.5}, "intrinsic_coef has no effect"),
        ({"intrinsic": Summed()}, "one number for each transition"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.fit(jaxrl.A2C(hidden=(), **settings), probes.Delayed(), KEY, steps=1_000)
