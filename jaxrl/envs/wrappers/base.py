"""The base of environments that alter another one."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
from jax import Array

from jaxrl.core.settings import Settings, require, setting
from jaxrl.envs.base import Env, EnvState, Step, shorter_limit
from jaxrl.envs.spaces import Space

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas


class Wrapper(Env):
    """Passes everything on to `env`; a subclass overrides what it alters.

    The wrapped environment's settings can be replaced and swept under their own names.
    """

    positional: ClassVar[tuple[str, ...]] = ("env",)
    env: Env = setting(doc="The wrapped environment.")

    def validate(self) -> None:
        require(isinstance(self.env, Env), f"{type(self).__name__} wraps an environment such as jaxrl.make returns.")

    def replace(self, **changes: Any) -> Self:
        # The time limit is the inner environment's, or raising it would have no effect.
        own = {name: value for name, value in changes.items() if name in self.fields and name != "max_steps"}
        if passed_on := {name: value for name, value in changes.items() if name not in own}:
            own["env"] = own.get("env", self.env).replace(**passed_on)
        if "max_steps" in changes:
            own["max_steps"] = None
        return Settings.replace(self, **own)

    @property
    def observation_space(self) -> Space:
        return self.env.observation_space

    @property
    def action_space(self) -> Space:
        return self.env.action_space

    def reset(self, key: Array) -> tuple[Any, Any]:
        return self.env.reset(key)

    def step(self, key: Array, state: Any, action: Any) -> tuple[Any, Step]:
        return self.env.step(key, state, action)

    def draw(self, canvas: "Canvas", state: Any) -> None:
        self.env.draw(canvas, self._wrapped_state(state))

    @property
    def unwrapped(self) -> Env:
        return self.env.unwrapped

    def unwrapped_state(self, state: Any) -> Any:
        """The own state of `unwrapped`, given this wrapper's own."""
        inner = self._wrapped_state(state)
        return self.env.unwrapped_state(inner) if isinstance(self.env, Wrapper) else inner

    def _wrapped_state(self, state: Any) -> Any:
        # A wrapper may keep anything beside the state of `env`, and in any arrangement.
        parts = jax.tree.leaves(state, is_leaf=lambda part: isinstance(part, EnvState))
        return next(part.inner for part in parts if isinstance(part, EnvState))

    @property
    def time_limit(self) -> Any:
        return shorter_limit(self.env.time_limit, self.max_steps)

    def for_training(self, gamma: float) -> Self:
        return self.replace(env=self.env.for_training(gamma))

    def for_scoring(self) -> Self:
        return self.replace(env=self.env.for_scoring())
