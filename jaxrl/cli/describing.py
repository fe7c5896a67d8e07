"""`jaxrl list` and `jaxrl solve`."""

import inspect
from typing import Annotated, Any

from typer import Argument

import jaxrl
from jaxrl.cli import parsing, printing, runtime
from jaxrl.cli.parsing import Json
from jaxrl.core.errors import unknown
from jaxrl.core.showing import cell

ARROWS = dict(zip("URDL", "↑→↓←"))
MAX_SHOWN_WIDTH, MAX_SHOWN_VALUES = 24, 1_000


def list_names(
    name: Annotated[str | None, Argument(help="An agent or environment, to show its settings.")] = None,
    as_json: Json = False,
) -> None:
    """List the agents and environments, or the settings of one with their meanings."""
    from jaxrl.agents.registry import AGENTS, presets
    from jaxrl.envs.registry import ENVIRONMENTS

    if name is None:
        agents = [{"agent": name, "about": _about(build())} for name, build in AGENTS.items()]
        envs = [{"env": name, "about": _about(build())} for name, build in ENVIRONMENTS.items()]
        if as_json:
            printing.print_json(agents=agents, envs=envs)
            return
        for rows in (agents, envs):
            _print_rows(rows)
            print()
        print("`jaxrl list NAME` shows the settings of one.")
        return

    owner = parsing.resolve(name)
    if isinstance(owner, str):
        if name not in AGENTS and name not in ENVIRONMENTS and "." not in name:
            raise unknown("agent or environment", name, [*AGENTS, *ENVIRONMENTS])
        owner = AGENTS[name]() if name in AGENTS else jaxrl.make(name)
    tuned, settings = presets().get(name, {}), _settings(owner)
    if as_json:
        printing.print_json(about=inspect.getdoc(owner), settings=settings, presets=tuned)
        return
    print(inspect.getdoc(owner), end="\n\n")
    _print_rows(settings)
    for env, chosen in tuned.items():
        typed = (f"{key}={cell(tuple(x) if isinstance(x, list) else x)}" for key, x in chosen.items())
        print(f"\nPreset for {env}: {' '.join(typed).replace(',', '_')}")


def _about(owner: Any) -> str:
    if isinstance(owner, jaxrl.GridWorld) and type(owner) is jaxrl.GridWorld:
        return "A gridworld of {} x {} cells{}.".format(*owner.map.cells.shape, ", slippery" * (owner.slip > 0))
    return (inspect.getdoc(owner) or "").partition("\n")[0]


def _settings(owner: Any) -> list[dict[str, Any]]:
    prefix, rows = "env." * isinstance(owner, jaxrl.Env), []
    for name, field in owner.fields.items():
        value = getattr(owner, name)
        if isinstance(value, jaxrl.Env):
            rows += _settings(value)
        elif not (isinstance(owner, jaxrl.Wrapper) and name == "max_steps"):
            is_plain = value is None or isinstance(value, bool | int | float | str | tuple)
            choices = "" if isinstance(field.within, jaxrl.Range) else f" One of: {', '.join(field.within)}."
            default = value if is_plain else f"a {type(value).__name__}"
            row = {"setting": prefix + name, "default": default, "static": field.is_static}
            rows.append(row | {"meaning": field.doc + choices})
    return rows


def _print_rows(rows: list[dict[str, Any]]) -> None:
    printing.print_table(list(rows[0]), (list(row.values()) for row in rows), text_columns=list(rows[0]))


def solve(
    env: Annotated[str, Argument(help="A finite environment's name, a map file, or file.py:Class.")],
    settings: Annotated[list[str] | None, Argument(help="Such as gamma=0.95 method=policy-iteration slip=0.1.")] = None,
    as_json: Json = False,
) -> None:
    """Solve a finite environment exactly, and print its best actions and values."""
    runtime.keep_compiled_programs()
    given = parsing.single_values(settings)
    options: dict[str, Any] = {"gamma": 0.99}
    options |= {name: given.pop(name) for name in ("gamma", "method", "max_sweeps") if name in given}
    world = jaxrl.make(parsing.resolve(env), **{name.removeprefix("env."): value for name, value in given.items()})
    solution = jaxrl.solve(world, **options)
    values, actions = solution.values.tolist(), solution.policy.tolist()
    if as_json:
        printing.print_json(start_value=solution.start_value, values=values, policy=actions, q=solution.q)
        return
    if isinstance(world, jaxrl.GridWorld):
        _print_grid(world, values, actions)
    else:
        rows = zip(range(MAX_SHOWN_VALUES), actions, values)
        printing.print_table(("state", "action", "value"), rows)
    print(f"\nThe start is worth {float(solution.start_value):.5f} at gamma {options['gamma']}.")


def _print_grid(world: Any, values: list[float], actions: list[int]) -> None:
    symbols, width = str(world.map).replace("\n", ""), world.map.cells.shape[1]
    is_shown = width <= MAX_SHOWN_WIDTH and len(values) <= MAX_SHOWN_VALUES
    arrows = [ARROWS[world.actions[action]] if symbol in "S." else symbol for symbol, action in zip(symbols, actions)]
    numbers = [f"{value:.3f}" if symbol in "S." else symbol for symbol, value in zip(symbols, values)]
    size = max(map(len, numbers)) + 1
    for first in range(0, len(symbols), width):
        shown = "  " + "".join(number.rjust(size) for number in numbers[first : first + width]) if is_shown else ""
        print(" ".join(arrows[first : first + width]) + shown)
    if not is_shown:
        print("\nThe grid is too large to print its values; --json has them.")
