"""Problems of one or two choices, whose difficulty is the noise in their rewards."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import keys
from jaxrl.core.settings import COUNT_OR_ZERO, NON_NEGATIVE, Range, require, setting, static
from jaxrl.envs.base import Step
from jaxrl.envs.spaces import Discrete
from jaxrl.envs.tabular.finite import FiniteEnv, Outcome, as_array

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas

ARMS, ARM_COUNTS = 10, Range(2, 1_000_000)


class NoisyRewards(FiniteEnv):
    """Adds Gaussian noise to some rewards. Its tables hold their means, which are all that solving needs."""

    noise: float = setting(1.0, "Standard deviation of a noisy reward.", NON_NEGATIVE)

    def is_noisy(self, state: Array) -> Array | bool:
        return True

    def starts(self) -> Array:
        return jnp.array([0])

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, Step]:
        branch_key, noise_key = keys.split(keys.fast_key(key))
        next_state, step = super().step(branch_key, state, action)
        noise = self.is_noisy(state) * self.noise * jax.random.normal(noise_key, dtype=jnp.float32)
        return next_state, step._replace(reward=step.reward + noise)


class Bandit(NoisyRewards):
    """Pull one of k arms. Sweeping `env.seed` gives the testbed of Sutton and Barto (2018, section 2.3).

    Observation: always 0.
    Action: the arm.
    Reward: the arm's mean, plus noise.
    Ending: every pull is an episode.
    """

    arms: int = static(ARMS, "Number of arms.", ARM_COUNTS)
    seed: int = setting(0, "Which means the arms have: they are drawn from a standard normal.", COUNT_OR_ZERO)
    means: Any = setting(None, "A mean for each arm, in place of arms and seed.")

    def convert(self, name: str, value: Any) -> Any:
        if name != "means" or value is None:
            return super().convert(name, value)
        means = as_array(name, value).astype(np.float32)
        require(means.ndim == 1 and len(means) > 1, "means must be a list of at least two numbers.")
        return means

    def validate(self) -> None:
        if self.means is not None:
            require((self.arms == ARMS) & (self.seed == 0), "Give a Bandit its means, or arms and seed, not both.")

    @property
    def arm_means(self) -> Array:
        if self.means is not None:
            return jnp.asarray(self.means)
        return jax.random.normal(jax.random.fold_in(keys.seed_key(self.seed), 0), (self.arms,), jnp.float32)

    @property
    def observation_space(self) -> Discrete:
        return Discrete(1)

    @property
    def action_space(self) -> Discrete:
        return Discrete(self.arms if self.means is None else len(self.means))

    def outcome(self, state: Array, action: Array, branch: Array) -> Outcome:
        return Outcome(state, self.arm_means[action], jnp.asarray(True))

    def draw(self, canvas: "Canvas", state: Array) -> None:
        """Each arm's mean as a bar, with a line for its noise."""
        means = np.asarray(self.arm_means, float)
        scale = len(means) / 4 / (np.abs(means).max() + self.noise + 1e-9)
        canvas.view(-1, len(means), -0.3 * len(means), 0.3 * len(means))
        for arm, mean in enumerate(means):
            canvas.rectangle((arm - 0.35, 0), (arm + 0.35, scale * mean), "green" if mean == means.max() else "blue")
            canvas.line([(arm, scale * (mean - self.noise)), (arm, scale * (mean + self.noise))])
        canvas.line([(-0.7, 0), (len(means) - 0.3, 0)], "gray")


class MaximizationBias(NoisyRewards):
    """A gamble that loses on average, but whose luckiest option looks good (Sutton and Barto, 2018, example 6.7).

    Observation: 0 at the start, and 1 in the casino.
    Action: at the start, 0 enters the casino and any other leaves. In the casino, each is a bet.
    Reward: `mean_reward` plus noise for a bet, and otherwise 0.
    Ending: leaving, or a bet.
    """

    arms: int = static(ARMS, "Number of actions.", ARM_COUNTS)
    mean_reward: float = setting(-0.1, "Mean reward of a bet.")

    @property
    def observation_space(self) -> Discrete:
        return Discrete(2)

    @property
    def action_space(self) -> Discrete:
        return Discrete(self.arms)

    def is_noisy(self, state: Array) -> Array:
        return state == 1

    def outcome(self, state: Array, action: Array, branch: Array) -> Outcome:
        enters = (state == 0) & (action == 0)
        return Outcome(state + enters, state * self.mean_reward, ~enters)

    def draw(self, canvas: "Canvas", state: Array) -> None:
        canvas.view(-2.5, 1.5, -0.8, 0.8)
        for height in np.linspace(-0.5, 0.5, min(self.arms, 5)):
            canvas.arrow((-1.3, height / 3), (-2.2, height), "red")
        canvas.arrow((-0.3, 0), (-0.7, 0))
        canvas.arrow((0.3, 0), (1.2, 0), "green")
        for place in (0, 1):
            canvas.circle((-place, 0), 0.25, "blue" if place == state else "light")
