import functools
import itertools
import math

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl import Step

FAULTS = {}


def fault(message):
    def register(cls):
        FAULTS[cls.__name__] = cls, message
        return cls

    return register


class Sound(jaxrl.Env):
    max_steps: int | None = jaxrl.setting(6)
    speed: float = 0.1

    @property
    def observation_space(self):
        return jaxrl.Box(0, 1, ())

    @property
    def action_space(self):
        return jaxrl.Discrete(2)

    def reset(self, key):
        return 0.0, 0.0

    def step(self, key, x, action):
        x = x + self.speed * action
        return x, Step(x, 1.0, x > 0.25)


def changed(**fields):
    """A `step` that is sound apart from these fields."""

    def step(self, key, x, action):
        return x, Step(x, 1.0)._replace(**{name: make(self, key, x) for name, make in fields.items()})

    return step


@fault("Empty has no observation_space")
class Empty(jaxrl.Env):
    pass


@fault("NoStep has no step")
class NoStep(Sound):
    step = jaxrl.Env.step


@fault("action_space is a method; put @property")
class SpaceAsMethod(Sound):
    def action_space(self):
        return jaxrl.Discrete(2)


@fault("action_space must be a jaxrl.Box, .* or Dict, not a gymnasium")
class ForeignSpace(Sound):
    action_space = gymnasium.spaces.Discrete(2)


@fault(r"reset must return the pair \(state, obs\)")
class ResetGivesOneArray(Sound):
    def reset(self, key):
        return jnp.zeros(2)


@fault(r"step must return the pair \(state, jaxrl.Step")
class StepLikeGymnasium(Sound):
    def step(self, key, x, action):
        return x, 1.0, False, False, {}


@fault("step raised AttributeError at `return self.sped`")
class Typo(Sound):
    def step(self, key, x, action):
        return self.sped


@fault("step needs the value of a traced array at `if action == 1:`; use jnp.where")
class PythonBranch(Sound):
    def step(self, key, x, action):
        if action == 1:
            x += 0.1
        return x, Step(x, 1.0)


@fault("step needs the value of a traced array at .*np.sin")
class UsesNumPy(Sound):
    step = changed(reward=lambda self, key, x: np.sin(x))


@fault("when its setting size is traced.*jaxrl.static")
class ShapeNotStatic(Sound):
    size: int = 3
    step = changed(reward=lambda self, key, x: jnp.ones(self.size).sum())


@fault("at .*math.exp.* when its setting speed is traced")
class MathOnSetting(Sound):
    step = changed(reward=lambda self, key, x: math.exp(self.speed))


@fault("stores 'double', which would go stale")
class CachesConstant(Sound):
    step = changed(reward=lambda self, key, x: self.double)

    @functools.cached_property
    def double(self):
        return 2 * self.speed


@fault(r"state like that of reset, but it changed from int32\[\] to float32\[\]")
class StateChangesType(Sound):
    def reset(self, key):
        return 0, 0.0


@fault("state like that of reset, but its structure changed")
class StateGrows(Sound):
    def step(self, key, x, action):
        return (x, x), Step(x, 1.0)


@fault(r"reset must return an observation like its observation_space, but .* to int32\[\]")
class FirstObservationIsInteger(Sound):
    def reset(self, key):
        return 0.0, 0


@fault(r"step must return an observation like its observation_space, but .* to float32\[1\]")
class ObservationHasOtherShape(Sound):
    step = changed(obs=lambda self, key, x: x[None])


@fault(r"scalar as reward, not an array of shape \(1,\)")
class RewardIsVector(Sound):
    step = changed(reward=lambda self, key, x: x[None])


@fault("scalar as terminated")
class EndingIsVector(Sound):
    step = changed(terminated=lambda self, key, x: x[None] > 1)


@fault("step uses one key twice")
class ReusesKey(Sound):
    step = changed(reward=lambda self, key, x: jax.random.normal(key) - jax.random.normal(key))


@fault("different results for one key")
class DrawsFromNumPy(Sound):
    rng = np.random.default_rng(0)
    step = changed(reward=lambda self, key, x: self.rng.random())


@fault("different results for one key")
class CountsOutsideState(Sound):
    counter = itertools.count()
    step = changed(reward=lambda self, key, x: next(self.counter))


@fault("step gave a reward that is NaN or infinite")
class DividesByZero(Sound):
    step = changed(reward=lambda self, key, x: 1 / x)


@fault("step gave an observation that is NaN or infinite")
class ShowsNaN(Sound):
    step = changed(obs=lambda self, key, x: jnp.sqrt(x - 1))


@fault("reset gave the observation -1. after 0 steps, which is outside")
class StartsOutside(Sound):
    def reset(self, key):
        return 0.0, -1.0


@fault(r"step gave the observation 0.3 after \d steps, which is outside")
class OnlyEndsOutside(Sound):
    observation_space = jaxrl.Box(0, 0.25, ())


@fault("reports its time limit as terminated")
class EndsOnTime(Sound):
    def step(self, key, x, action):
        return x + 1, Step(0.0, 1.0, x + 1 >= self.max_steps)


@fault("Unknown color 'gren'; did you mean 'green'")
class DrawsBadEnding(Sound):
    def draw(self, canvas, x):
        canvas.circle((x, 0), 0.1, "gren" if x > 0.25 else "blue")


@fault("draw raised TypeError at `canvas.circle")
class DrawFails(Sound):
    def draw(self, canvas, x):
        canvas.circle((x, 0))


@fault("view of the same shape")
class ViewChanges(Sound):
    def draw(self, canvas, x):
        canvas.view(0, 1 + x, 0, 1)


class Coin(jaxrl.FiniteEnv):
    observation_space = action_space = jaxrl.Discrete(2)

    def starts(self):
        return jnp.zeros(1, jnp.int32)

    def branches(self, state, action):
        return jnp.array([0.5, 0.5])

    def outcome(self, state, action, branch):
        return jaxrl.Outcome(branch, jnp.float32(0), branch == 1)


@fault(r"sum to 1, but for action 1 in state 0 they are \[0.5, 0.7\]")
class ImproperChances(Coin):
    def branches(self, state, action):
        return jnp.array([0.5, 0.5 + 0.2 * action])


@fault("leads from state 1 by action 0 to 2, which is outside")
class LeavesItsStates(Coin):
    def outcome(self, state, action, branch):
        return jaxrl.Outcome(state + branch, jnp.float32(0), branch == 1)


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_named(name):
    cls, message = FAULTS[name]
    with pytest.raises(jaxrl.InputError, match=message) as caught:
        jaxrl.check_env(cls(), num_steps=20)
    assert "\n" not in str(caught.value)


def test_a_fault_is_found_through_a_wrapper():
    with pytest.raises(jaxrl.InputError, match="`if action == 1:`"):
        jaxrl.check_env(jaxrl.FrameStack(PythonBranch()))


class KeepsKeyAndDict(Sound):
    observation_space = jaxrl.Dict({"x": jaxrl.Box(0, 1, ()), "coin": jaxrl.Discrete(2)})

    def reset(self, key):
        return key, {"x": 0.0, "coin": 0}

    def step(self, key, kept, action):
        kept, draw = jax.random.split(kept)
        return kept, Step({"x": jax.random.uniform(draw), "coin": action}, 0.0, info={"note": 1})

    def draw(self, canvas, kept):
        canvas.text((0, 0), "key")


class EndsAtItsHorizon(Sound):
    def step(self, key, x, action):
        return x + 1, Step(0.0, 1.0, x + 1 >= 6)


@pytest.mark.parametrize("cls", [Sound, Coin, KeepsKeyAndDict, EndsAtItsHorizon])
def test_sound_environments_pass(cls):
    assert jaxrl.check_env(cls(), num_steps=20) is None


def test_a_class_is_not_an_environment():
    with pytest.raises(jaxrl.InputError, match="instance of jaxrl.Env"):
        jaxrl.check_env(Sound)
