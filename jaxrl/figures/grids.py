"""A gridworld's values as colour and its policy as arrows."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxrl.agents.policies import Policy, ValuePolicy
from jaxrl.core.compiling import jit
from jaxrl.core.errors import whole_number
from jaxrl.core.settings import require
from jaxrl.envs.base import Env
from jaxrl.envs.masks import action_mask
from jaxrl.envs.registry import EnvLike, make
from jaxrl.envs.tabular.finite import all_observations, require_tables
from jaxrl.envs.tabular.gridworld import COMPASS, GridWorld
from jaxrl.envs.tabular.maps import CLIFF, FLOOR, GOAL, PIT, START, SYMBOLS, WALL
from jaxrl.figures import style
from jaxrl.figures.animation import FPS, PAUSE_SECONDS, Animation
from jaxrl.planning.model import Model, in_64_bits
from jaxrl.planning.solve import policy_values, solve
from jaxrl.results.result import BaseResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Normalize

GAMMA = 0.99
VALUE_COLOURS = "YlGnBu"
CELL_COLOURS = {WALL: "#2f3640", CLIFF: "#8a67b8", GOAL: "#3fa66b", PIT: "#d5504a"}
HEADINGS = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])  # in the order of COMPASS
CELL_INCHES, PANEL_INCHES, WIDE = 0.62, 4.4, 1.8
MIN_INCHES_FOR_ARROWS, MIN_INCHES_FOR_TEXT = 0.09, 0.4
MAX_FRAMES, MAX_SWEEPS = 40, 100_000
SETTLED = 0.002  # of the range of the values; closer than this, the colours no longer change


class _Panel(NamedTuple):
    title: str
    values: np.ndarray  # [state]
    actions: np.ndarray  # [state]; -1 for no arrow


def plot_values(
    learned: BaseResult | Policy | EnvLike,
    env: EnvLike | None = None,
    *,
    gamma: float | None = None,
    ax: style.Target = None,
) -> Any:
    """Learned values and greedy actions beside the optimal ones, on one colour scale. Returns the axes.

    `plot_values(result)` shows a result's best run, `plot_values(policy, env, gamma=0.95)` any policy, and
    `plot_values(env, gamma=0.95)` the optimum alone. A policy with no values of its own, such as PPO's, shows
    the exact values of following it. A state in which all actions are valued alike has no arrow.
    """
    policy = learned if isinstance(learned, Policy) else None
    if isinstance(learned, BaseResult):
        policy, env = learned.policy(), learned.env() if env is None else env
        gamma = learned.agent().gamma if gamma is None else gamma
    elif policy is None:
        require(env is None, f"plot_values takes a result, a policy or a gridworld, not {type(learned).__name__}.")
        env = learned  # type: ignore[assignment]
    require(env is not None, "plot_values needs the policy's environment too.")
    require(policy is None or gamma is not None, "Give the gamma that the policy was trained with, or else its result.")
    env, world = _grid(env)  # type: ignore[arg-type]
    gamma = GAMMA if gamma is None else gamma

    shown = [] if policy is None else [_learned(policy, env, gamma)]
    optimal = solve(env, gamma)
    shown.append(_Panel(f"Optimal, γ = {gamma:g}", np.asarray(optimal.values), np.asarray(optimal.policy)))
    axes = _panels(world, len(shown), ax)
    norm = style.colour_scale([panel.values[_is_open(world)] for panel in shown])
    for one, panel in zip(axes, shown):
        _draw_map(one, world)
        _draw_values(one, world, panel, norm)
    style.colour_bar(axes, norm, "Value", VALUE_COLOURS)
    return style.returned(axes)


def animate_values(env: EnvLike, gamma: float = GAMMA, *, sweeps: int | None = None, fps: float = 3) -> Animation:
    """Value iteration from zero, in which value spreads back from the goal by one cell in each sweep.

    It runs for `sweeps`, or by default until the colours stop changing. Of more than 40 sweeps, some are skipped.
    """
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    env, world = _grid(env)
    require(isinstance(fps, int | float) and FPS.holds(fps), f"fps must be {FPS}, not {fps!r}.")
    limit = MAX_SWEEPS if sweeps is None else whole_number("sweeps", sweeps, 1, MAX_SWEEPS)
    shown = _sweeps(env, gamma, limit, stop_early=sweeps is None)

    canvas = FigureCanvasAgg(Figure(dpi=90))
    (ax,) = _panels(world, 1, canvas.figure)
    norm = style.colour_scale([panel.values[_is_open(world)] for panel in shown])
    _draw_map(ax, world)
    style.colour_bar([ax], norm, "Value", VALUE_COLOURS)
    style.set_title(ax, shown[-1].title)
    canvas.draw()
    canvas.figure.set_layout_engine("none")  # or the picture would shift as the title changes

    def draw(index: int) -> np.ndarray:
        artists = _draw_values(ax, world, shown[index], norm)
        canvas.draw()
        for artist in artists:
            artist.remove()
        return np.array(canvas.buffer_rgba())[..., :3]

    return Animation.of(draw, [1 / fps] * (len(shown) - 1) + [2 * PAUSE_SECONDS], colours=128)


def _grid(given: EnvLike) -> tuple[Env, GridWorld]:
    env = make(given)
    require(
        isinstance(env.unwrapped, GridWorld), f"Values are drawn on a GridWorld, not {type(env.unwrapped).__name__}."
    )
    return require_tables(env), env.unwrapped  # type: ignore[return-value]


def _is_open(world: GridWorld) -> np.ndarray:
    return np.isin(np.ravel(world.map.cells), [FLOOR, START])


def _greedy(title: str, q: np.ndarray, mask: Array | None) -> _Panel:
    """The best legal action of each state. One that offers a choice between equal values gets no arrow."""
    is_legal = np.ones(q.shape, bool) if mask is None else np.asarray(mask)
    q = np.where(is_legal, q, -np.inf)
    best, worst = q.max(axis=1), q.min(axis=1, where=is_legal, initial=np.inf)
    has_arrow = (best > worst) | (is_legal.sum(axis=1) == 1)
    return _Panel(title, np.where(is_legal.any(axis=1), best, 0), np.where(has_arrow, q.argmax(axis=1), -1))


def _learned(policy: Policy, env: Env, gamma: float) -> _Panel:
    policy.check(env)
    if isinstance(policy, ValuePolicy):
        observations = all_observations(env)
        return _greedy("Learned", np.asarray(policy.values(observations)), action_mask(observations))
    followed = policy_values(env, policy, gamma)
    return _Panel("Following the learned policy", np.asarray(followed.values), np.asarray(followed.policy))


def _sweeps(env: Env, gamma: float, limit: int, stop_early: bool) -> list[_Panel]:
    """Evenly spaced sweeps from the first to the last. Their number is not known ahead, so the spacing doubles."""
    target = np.asarray(solve(env, gamma).values)
    is_finite = np.isfinite(target)
    tolerance = SETTLED * np.ptp(target[is_finite]) + 1e-9 if stop_early else -1
    with in_64_bits():
        model, mask = _model(env, gamma), action_mask(all_observations(env))
        q, every = np.zeros(model.reward.shape[::-1]), 1
        kept = [_greedy("Sweep 0", q, mask)]
        for sweep in range(1, limit + 1):
            q = np.asarray(_backup(model, q.max(axis=1), gamma))
            is_last = sweep == limit or np.abs(q.max(axis=1) - target)[is_finite].max() <= tolerance
            if is_last or sweep % every == 0:
                kept.append(_greedy(f"Sweep {sweep:,}", q, mask))
            if is_last:
                break
            if len(kept) >= MAX_FRAMES:
                kept, every = kept[::2], 2 * every
    return kept


@jit
def _model(env: Any, gamma: Array) -> Model:
    return Model.of(env.for_training(gamma).tables())


@jax.jit
def _backup(model: Model, values: Array, gamma: Array) -> Array:
    return model.backup(values, gamma).T


def _cell_inches(world: GridWorld) -> float:
    height, width = world.map.cells.shape
    return min(CELL_INCHES, PANEL_INCHES / height, PANEL_INCHES * (1.6 if width > WIDE * height else 1) / width)


def _panels(world: GridWorld, count: int, ax: style.Target) -> list["Axes"]:
    height, width = np.array(world.map.cells.shape) * _cell_inches(world)
    columns = 1 if width > WIDE * height else count
    return style.panels(count, ax, (max(width, 1.8) + 0.2 + 0.8 / columns, max(height, 1) + 0.4), columns)


def _draw_map(ax: "Axes", world: GridWorld) -> None:
    from matplotlib.colors import to_rgba

    cells, inches = np.asarray(world.map.cells), _cell_inches(world)
    colours = np.array([to_rgba(CELL_COLOURS.get(code, "none")) for code in range(len(SYMBOLS))])
    ax.imshow(colours[cells], interpolation="nearest", zorder=1)
    if inches >= MIN_INCHES_FOR_ARROWS:
        height, width = cells.shape
        ax.hlines(np.arange(height + 1) - 0.5, -0.5, width - 0.5, "white", linewidth=2 * inches)
        ax.vlines(np.arange(width + 1) - 0.5, -0.5, height - 0.5, "white", linewidth=2 * inches)
        for y, x in np.argwhere(np.isin(cells, [CLIFF, GOAL, PIT])).tolist():
            look: dict[str, Any] = {"color": "white", "weight": "bold", "size": min(11, 40 * inches)}
            ax.text(x, y, SYMBOLS[cells[y, x]], ha="center", va="center_baseline", **look)
    for row, column in np.argwhere(cells == START):
        outline = np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]]) * 0.46 + [[column], [row]]
        ax.plot(*outline, color=style.COLOURS[4], linewidth=max(1, 3.5 * inches), scalex=False, scaley=False)
    ax.set_axis_off()


def _draw_values(ax: "Axes", world: GridWorld, panel: _Panel, norm: "Normalize") -> list[Any]:
    """Returns what it drew."""
    shape, inches, is_open = world.map.cells.shape, _cell_inches(world), _is_open(world)
    values = np.clip(np.where(is_open, panel.values, np.nan), norm.vmin, norm.vmax)  # infinities take the end colours
    drawn: list[Any] = [ax.imshow(values.reshape(shape), VALUE_COLOURS, norm, interpolation="nearest")]
    style.set_title(ax, panel.title)
    ink, has_text = np.where(norm(values) > 0.55, "white", style.INK), inches >= MIN_INCHES_FOR_TEXT

    states = np.flatnonzero(is_open & (panel.actions >= 0))
    if inches >= MIN_INCHES_FOR_ARROWS and len(states):
        row, column = np.divmod(states, shape[1])
        headings = HEADINGS[[COMPASS.index(letter) for letter in world.actions]][panel.actions[states]]
        look: dict[str, Any] = {
            "pivot": "middle",
            "units": "x",
            "width": 0.05,
            "headwidth": 4,
            "headlength": 4,
            "headaxislength": 3.6,
        }
        scale = 2.8 if has_text else 1.7
        drawn.append(ax.quiver(column, row - 0.13 * has_text, *headings.T, color=ink[states], scale=scale, **look))
    for state in np.flatnonzero(is_open) if has_text else ():
        row, column = divmod(state, shape[1])
        text = style.figure_within(panel.values[state], norm)
        drawn.append(ax.text(column, row + 0.26, text, ha="center", va="center", color=ink[state], size=7))
    return drawn
