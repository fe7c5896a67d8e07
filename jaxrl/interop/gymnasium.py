"""jaxrl's environments for code that expects Gymnasium's."""

from typing import TYPE_CHECKING, Any

from jaxrl.envs.registry import EnvLike, make
from jaxrl.interop.extras import needing

if TYPE_CHECKING:
    from jaxrl.interop.gymnasium_envs import GymnasiumEnv, GymnasiumVectorEnv


def to_gymnasium(env: EnvLike, /, *, render_mode: str | None = None, **settings: Any) -> "GymnasiumEnv":
    """An environment, a name or a map file as a `gymnasium.Env`. `render_mode` is None or "rgb_array"."""
    with needing("gymnasium", "to_gymnasium"):
        from jaxrl.interop.gymnasium_envs import GymnasiumEnv

    return GymnasiumEnv(make(env, **settings), render_mode)


def to_gymnasium_vector(
    env: EnvLike,
    /,
    num_envs: int,
    *,
    autoreset_mode: Any = "NextStep",
    render_mode: str | None = None,
    **settings: Any,
) -> "GymnasiumVectorEnv":
    """`num_envs` copies as a `gymnasium.vector.VectorEnv`, all stepped by one compiled call.

    `autoreset_mode` is a `gymnasium.vector.AutoresetMode` or its value: "NextStep", "SameStep" or "Disabled".
    """
    with needing("gymnasium", "to_gymnasium_vector"):
        from jaxrl.interop.gymnasium_envs import GymnasiumVectorEnv

    return GymnasiumVectorEnv(make(env, **settings), num_envs, autoreset_mode, render_mode)
