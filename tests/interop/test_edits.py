"""Edits reach the adapters, exact values and checks too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from tests.probes import Probe


@pytest.mark.parametrize("copies", [None, 2])
def test_an_adapter_takes_up_an_edit_at_a_seeded_reset(copies):
    class Paying(Probe):
        def step(self, key, state, action):
            return state, jaxrl.Step(state, pay, True)

    adapted = jaxrl.to_gymnasium(Paying()) if copies is None else jaxrl.to_gymnasium_vector(Paying(), copies)
    for pay in (1.0, 9.0):
        adapted.reset(seed=0)
        assert np.all(adapted.step(adapted.action_space.sample())[1] == pay)


def test_exact_values_follow_an_edit_to_a_policy_that_has_acted():
    class Fixed(jaxrl.Policy):
        def act(self, carry, obs, key):
            return carry, jnp.full_like(obs, action)

    env = jaxrl.make("Pits-v0")
    policy = Fixed(observation_space=env.observation_space, action_space=env.action_space)
    for action in (0, 2):
        assert set(jaxrl.policy_values(env, policy).policy.tolist()) == {action}


def test_check_env_sees_an_edit_behind_a_branch():
    def paid():
        return jnp.float32(pay)

    class Paying(Probe):
        def step(self, key, state, action):
            return state, jaxrl.Step(state, jax.lax.cond(action > 0, paid, paid), True)

    pay = 1.0
    jaxrl.check_env(Paying(), num_steps=2)
    pay = np.nan
    with pytest.raises(jaxrl.InputError, match="NaN"):
        jaxrl.check_env(Paying(), num_steps=2)
