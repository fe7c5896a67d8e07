"""What an agent is: settings, a first state, one iteration of learning, and a policy."""

from typing import Any, ClassVar

import jax
from jax import Array

from jaxrl.agents.policies import Policy
from jaxrl.agents.warm_start import inherit
from jaxrl.core.errors import InputError
from jaxrl.core.settings import COUNT, FRACTION, NON_NEGATIVE, Settings, require, setting, static
from jaxrl.data.replay import Replay
from jaxrl.envs.base import Env
from jaxrl.envs.batch import EnvBatch
from jaxrl.envs.spaces import Space
from jaxrl.nn.parameters import OptimizerState
from jaxrl.rl.clock import Clock
from jaxrl.rl.collecting import Collector
from jaxrl.rl.metrics import Metrics
from jaxrl.rl.normalizing import RunningReturns

# Parts of a state that serve the training under way, and are no part of what was learned.
SCAFFOLDING = (EnvBatch, Collector, Replay, OptimizerState, RunningReturns)


class Agent(Settings):
    """The base of all agents. A subclass gives its settings, `init`, `iterate` and `policy`.

    These are pure functions of one run. The engine adds sweeps, devices, logging, evaluation and checkpoints.
    """

    preset_name: ClassVar[str | None] = None  # whose presets `jaxrl.preset` gives this class, its subclasses and copies

    learning_rate: float = setting(1e-3, "Size of an update.", NON_NEGATIVE)
    gamma: float = setting(0.99, "Discount for each step into the future.", FRACTION)
    num_envs: int = static(1, "Copies of the environment that one run steps together.", COUNT)

    @property
    def steps_per_iteration(self) -> int:
        """The transitions that one call of `iterate` collects, over all its copies."""
        return self.num_envs

    @property
    def warmup_iterations(self) -> int:
        """The iterations that pass before the first update. No run is ranked before they are over."""
        return 0

    def check(self, env: Env) -> None:
        """Raise an `InputError` if this agent cannot learn in `env`."""

    def require_effect(self, has_effect: bool | Array, reason: str, *names: str) -> None:
        """Refuse a change to any of these settings that could have no effect. `reason` ends the message."""
        for name in names:
            value, default = getattr(self, name), self.fields[name].default
            # A stored value may have been a float32.
            is_default = abs(value - default) < 1e-6 if isinstance(default, float) else value == default
            require(has_effect | is_default, f"{name} has no effect {reason}.")

    def init(self, env: Env, key: Array) -> Any:
        """The state before any learning: a pytree of arrays."""
        raise NotImplementedError(f"{type(self).__name__} has no init.")

    def iterate(self, env: Env, state: Any, key: Array, clock: Clock) -> tuple[Any, Metrics]:
        """Collect `steps_per_iteration` transitions and learn from them. The metrics become the run's curves."""
        raise NotImplementedError(f"{type(self).__name__} has no iterate.")

    def policy(self, state: Any) -> Policy:
        """How to act with what `state` has learned. It must work on `self.learned(state)` too."""
        raise NotImplementedError(f"{type(self).__name__} has no policy.")

    def warm_start(self, fresh: Any, learned: Any) -> Any:
        """The first state of a run that is given `init=`: the state from `init`, with the arrays of `learned`.

        Override this where a part of the state means something only under the settings that it was learned with.
        """
        return inherit(fresh, learned)

    def learned(self, state: Any) -> Any:
        """`state` with None for whatever a result need not keep: episodes under way, replay, optimiser state."""

        def is_scaffolding(part: Any) -> bool:
            return isinstance(part, SCAFFOLDING)

        return jax.tree.map(lambda part: None if is_scaffolding(part) else part, state, is_leaf=is_scaffolding)


def require_space(agent: Agent, env: Env, role: str, kind: type[Space], advice: str) -> None:
    """Refuse an environment whose "observation" or "action" space is not of this kind."""
    if not isinstance(space := getattr(env, f"{role}_space"), kind):
        raise InputError(
            f"{type(agent).__name__} needs {kind.__name__} {role}s, but those of {type(env).__name__} "
            f"are {type(space).__name__}; {advice}."
        )
