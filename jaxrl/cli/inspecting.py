"""`jaxrl report`, `eval` and `render`: looking at what was saved."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jaxrl
from jaxrl.cli import parsing, printing, runtime
from jaxrl.cli.parsing import Json, Like
from jaxrl.core.errors import InputError
from jaxrl.core.text import parse_value

Source = Annotated[Path, Argument(help="A saved sweep, or a policy file.")]
EnvName = Annotated[str | None, Argument(help="The environment; for a sweep, the run's own if unset.")]
Run = Annotated[int | None, Option(metavar="N", help="A run of the sweep; the best if unset.")]
Where = Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="The best run among those with this setting.")]
Sampled = Annotated[
    bool | None,
    Option("--sampled/--greedy", help="How to choose actions; as the run was ranked if unset, or greedily."),
]
Seed = Annotated[int, Option(metavar="N", help="Seed of the episodes.")]


def report(
    folder: Annotated[Path, Argument(help="A saved sweep, finished or not.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="The page; report.html in the folder if unset.")] = None,
    by: Annotated[str, Option(metavar="MEASURE", help="score, auc, greedy_score or sampled_score.")] = "score",
    like: Like = None,
    as_json: Json = False,
) -> None:
    """Print a sweep's ranking, and write it with its figures as one HTML page."""
    runtime.keep_compiled_programs()
    result, page = jaxrl.load(folder, parsing.own_objects(like)), out or folder / "report.html"
    result.summary(by)
    result.report(page, by)
    printing.print_result(result, by, as_json, report=page)
    if not as_json:
        print(f"Wrote {page}")


def evaluate(
    source: Source,
    env: EnvName = None,
    physics: Annotated[list[str] | None, Argument(help="A grid, such as env.length=0.25,0.5,1.")] = None,
    episodes: Annotated[str, Option(metavar="N", help="Episodes at each point.")] = "100",
    sampled: Sampled = None,
    seed: Seed = 0,
    run: Run = None,
    where: Where = None,
    save_policy: Annotated[Path | None, Option(metavar="FILE", help="Also write the policy to a file.")] = None,
    like: Like = None,
    as_json: Json = False,
) -> None:
    """Score a saved policy on fresh episodes, over a grid of physics if you give one."""
    from jaxrl.storage.policy_file import POLICY

    policy, world, words, greedy = _open(source, env, physics, run, where, like, sampled)
    if save_policy is not None:
        POLICY.require_replaceable(save_policy.expanduser())
    grid = parsing.assignments(words)
    table = jaxrl.evaluate(policy, world, grid, episodes=parse_value(episodes), seed=seed, greedy=greedy)
    if save_policy is not None:
        policy.save(save_policy)
    printing.print_json(scores=table) if as_json else printing.print_frame(table)


def render(
    source: Source,
    env: EnvName = None,
    physics: Annotated[list[str] | None, Argument(help="Changes to it, such as env.length=1.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="The GIF; in or beside the source if unset.")] = None,
    sampled: Sampled = None,
    seed: Seed = 0,
    run: Run = None,
    where: Where = None,
    like: Like = None,
) -> None:
    """Write a GIF of a saved policy playing one episode."""
    from jaxrl.storage.outputs import ANIMATION

    policy, world, words, greedy = _open(source, env, physics, run, where, like, sampled)
    changes = {name.removeprefix("env."): value for name, value in parsing.single_values(words).items()}
    out = out or (source / "policy.gif" if source.is_dir() else source.with_suffix(".gif"))
    ANIMATION.require_replaceable(out.expanduser())
    jaxrl.animate(policy, jaxrl.make(world, **changes), seed=seed, greedy=greedy).save(out)
    print(f"Wrote {out}")


def _open(
    source: Path,
    env: str | None,
    words: list[str] | None,
    run: int | None,
    where: list[str] | None,
    like: list[str] | None,
    sampled: bool | None,
) -> tuple["jaxrl.Policy", "jaxrl.Env", list[str], bool]:
    """The policy, its environment, the words that set that environment's physics, and whether to play greedily."""
    from jaxrl.figures.selection import plays_greedily

    runtime.keep_compiled_programs()
    if env is not None and "=" in env and not Path(env).is_file():
        words, env = [env, *(words or ())], None
    own, world = parsing.own_objects(like), None if env is None else jaxrl.make(parsing.resolve(env))
    if source.is_dir():
        result, chosen = jaxrl.load(source, [*own, world]), parsing.single_values(where) or None
        policy, world = result.policy(run, chosen), world or result.env(run, chosen)
        if sampled is None and (sampled := not plays_greedily(result, result.best_run(chosen) if run is None else run)):
            print("Sampling the actions, since that is how this run was ranked; see --greedy.", file=sys.stderr)
        return policy, world, words or [], not sampled
    policy = jaxrl.load_policy(source, own)
    if run is not None or where:
        raise InputError(f"--run and --where choose within a sweep, and {source} is one policy.")
    if world is None:
        raise InputError(f"A policy file holds no environment; name one after {source}.")
    return policy, world, words or [], not sampled
