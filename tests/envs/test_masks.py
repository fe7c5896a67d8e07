import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from tests.masked import Dials, NoBumping, ladder, mask_space

KEY = jax.random.key(0)
WORLD = NoBumping("S..\n..G")


def walk(env):
    return jax.device_get(jaxrl.rollout(env, None, KEY, num_envs=256, num_steps=12))


def test_random_actions_are_legal_and_equally_likely():
    t = walk(ladder())
    assert t.obs["state"][:4, 0].tolist() == [0, 1, 2, 0]
    for state in range(3):
        shares = np.bincount(t.action[t.obs["state"] == state], minlength=3) / 1024
        assert shares[state] == 0
        np.testing.assert_allclose(np.delete(shares, state), 0.5, atol=0.05)
    stats = jaxrl.rollout_stats(ladder(), None, KEY, num_envs=256, num_steps=12)
    assert stats.mean_return == pytest.approx(-4.5, abs=0.1)


def test_each_entry_of_a_multi_discrete_action_is_legal():
    t = walk(Dials())
    assert (t.action != t.obs["dials"]).all()
    assert np.mean(t.action[0, :, 1] == 1) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: jaxrl.FrameStack(env, 3),
        lambda env: jaxrl.Shaped(env, np.arange(6)),
        lambda env: jaxrl.Shaped(env, lambda obs: obs["cell"] / 2),
        jaxrl.GridImage,
        lambda env: jaxrl.Discretize(jaxrl.FrameStack(env, 1), 2),
        lambda env: jaxrl.FrameStack(jaxrl.GridWindow(env, 1), 2),
    ],
)
def test_wrappers_pass_the_mask_on_unharmed(wrap):
    env = wrap(WORLD)
    plain, wrapped = walk(WORLD), walk(env)
    assert env.observation_space.spaces["action_mask"] == mask_space(4)
    assert jax.vmap(env.observation_space.contains)(jax.tree.map(lambda leaf: leaf[-1], wrapped.next_obs)).all()
    assert wrapped.obs["action_mask"].dtype == bool
    np.testing.assert_array_equal(wrapped.obs["action_mask"], plain.obs["action_mask"])
    np.testing.assert_array_equal(wrapped.next_obs["action_mask"], plain.next_obs["action_mask"])


def test_a_stack_sees_each_entry_of_a_multi_discrete_observation_one_hot():
    env = jaxrl.FrameStack(Dials(), 2)
    _, step = env.step(KEY, env.reset(KEY)[0], jnp.array([1, 2]))
    assert env.observation_space.spaces["dials"] == jaxrl.Box(0, 1, (10,))
    assert step.obs["dials"].tolist() == [1, 0, 1, 0, 0, 0, 1, 0, 0, 1]


@pytest.mark.parametrize("env", [Dials(), ladder(), jaxrl.GridImage(WORLD)])
def test_check_env_takes_only_legal_actions(env):
    jaxrl.check_env(env, num_envs=4, num_steps=12)


class Jammed(Dials):
    def observe(self, dials):
        obs = super().observe(dials)
        return obs | {"action_mask": obs["action_mask"].at[0].set(False)}


class ShortMask(Dials):
    @property
    def observation_space(self):
        return jaxrl.Dict({"dials": self.action_space, "action_mask": mask_space(4)})


class Continuous(Dials):
    @property
    def action_space(self):
        return jaxrl.Box(0, 1, (5,))


class Undeclared(jaxrl.GridWorld):
    legal_actions = NoBumping.legal_actions


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Jammed(), "Jammed.step gave an action_mask with no legal action after 1 steps"),
        (ShortMask(), r"must be Box\(0, 1, \(5,\), bool\)"),
        (Continuous(), "needs Discrete or MultiDiscrete actions"),
        (Undeclared("SG"), "observation_space must be a Dict"),
        (ladder(terminated=False), "State 3 of MDP has no legal action"),
    ],
)
def test_check_env_finds_a_bad_mask(env, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.check_env(env, num_envs=4, num_steps=12)


def test_an_episode_may_end_where_nothing_is_legal():
    jaxrl.check_env(Jammed(max_steps=1), num_envs=4, num_steps=12)


@pytest.mark.parametrize(("mask", "message"), [(np.ones((4, 2)), "of the shape"), (np.full((4, 3), 0.5), "True or")])
def test_an_mdp_refuses_a_bad_mask(mask, message):
    with pytest.raises(jaxrl.InputError, match=message):
        ladder(action_mask=mask)
