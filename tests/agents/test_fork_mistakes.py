"""What happens when a variant of an agent has one of the usual slips."""

import jax
import jax.numpy as jnp
import pytest

import jaxrl
from jaxrl import rl
from jaxrl.cli import parsing


def trace(agent):
    jax.eval_shape(lambda key: jaxrl.fit(agent, "CartPole-v1", key, steps=1024), jax.random.key(0))


@pytest.mark.parametrize(("base", "method"), [(jaxrl.PPO, "loss"), (jaxrl.PQN, "loss"), (jaxrl.DQN, "td_loss")])
@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda loss, metrics: loss, "must return a pair"),
        (lambda loss, metrics: (loss + loss[:, None], metrics), "one number for each sample"),
    ],
)
def test_a_loss_of_the_wrong_form_is_refused(base, method, slip, message):
    variant = type("Variant", (base,), {method: lambda *given: slip(*getattr(base, method)(*given))})
    with pytest.raises(jaxrl.InputError, match=message):
        trace(variant(hidden=(4,)))


def test_an_averaged_loss_is_refused_only_where_samples_have_weights():
    assert rl.average_loss((jnp.float32(2), {}), 1.0)[0] == 2
    assert rl.average_loss((jnp.array([2.0, 4.0]), {}), jnp.array([1.0, 0.5]))[0] == 2
    with pytest.raises(jaxrl.InputError, match="one number for each sample"):
        rl.average_loss((jnp.float32(2), {}), jnp.ones(2))


def test_a_td_loss_without_its_error_is_refused():
    class Variant(jaxrl.DQN):
        def td_loss(self, online, target, batch):
            return super().td_loss(online, target, batch)[0], {}

    with pytest.raises(jaxrl.InputError, match="td_error"):
        trace(Variant(hidden=(4,)))


@pytest.mark.parametrize(
    ("name", "on", "message"), [("policy", "critic", "names of their own"), ("extra", "critics", "Unknown network")]
)
def test_a_head_needs_a_new_name_and_a_network_that_exists(name, on, message):
    class Variant(jaxrl.PPO):
        def make_network(self, env):
            return super().make_network(env).with_head(name, 2, on=on)

    with pytest.raises(jaxrl.InputError, match=message):
        trace(Variant(hidden=(4,)))


def test_a_bonus_without_a_state_needs_one_method():
    class Constant(rl.IntrinsicReward):
        def bonus(self, state, obs, action, next_obs):
            return jnp.full(len(action), 2.0)

    agent = jaxrl.A2C(hidden=(), intrinsic=Constant(), intrinsic_coef=0.25)
    result = jaxrl.train(agent, "CartPole-v1", steps=256, progress=False)
    assert (result.curves.intrinsic_reward == 0.5).all()


def test_the_command_line_asks_for_the_class_in_a_file():
    with pytest.raises(jaxrl.InputError, match=r"mine\.py:Class"):
        parsing.resolve("mine.py")
