"""Optuna's samplers over jaxrl's sweeps: ask for a batch of trials, train them together, tell the scores."""

import functools
import json
import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl.agents.base import Agent
from jaxrl.core.errors import InputError, unknown, whole_number
from jaxrl.core.settings import require
from jaxrl.engine.plan import ENV_PREFIX, Plan, available
from jaxrl.envs.registry import EnvLike
from jaxrl.interop.extras import needing
from jaxrl.results import ranking
from jaxrl.search.space import MAX_CONFIGURATIONS, Choice, Interval, as_distributions
from jaxrl.storage.descriptions import fingerprint
from jaxrl.storage.folder import Folder
from jaxrl.sweeps import requests
from jaxrl.sweeps.api import dry_run, sweep
from jaxrl.sweeps.result import Result

if TYPE_CHECKING:
    import optuna

Suggest = Callable[["optuna.Trial"], Mapping[str, Any]]
Known = dict[str, tuple[int, dict[str, Any]]]  # each configuration's number and settings, by its agent's fingerprint


def optimize(
    agent: Agent | str,
    env: EnvLike,
    space: Mapping[str, Any] | Suggest,
    *,
    trials: int = 64,
    batch: int = 16,
    seeds: int | Iterable[int] = 1,
    by: str = "score",
    study: "optuna.Study | None" = None,
    search_seed: int | None = None,
    out: str | os.PathLike[str] | None = None,
    like: Any = None,
    callback: Callable[[Any], None] | None = None,
    **arguments: Any,
) -> "optuna.Study":
    """Add `trials` trials to an Optuna study, `batch` at a time, and return the study.

    A trial's value is the interquartile mean of its seeds, and it fails if any of them diverges or is invalid. Each
    batch is judged as a sweep is, so the value may be the sampled score, or the value error negated. A trial's user
    attributes are `ranked_by`, which names that figure, `settings` and, with `out`, `configuration`: its number in
    the saved sweep.

    Args:
        space: For each agent setting `uniform`, `log_uniform`, `choice`, a list to choose from, or one value. Or a
            function that takes an `optuna.Trial` and returns the settings.
        by: What to maximise, as in `Result.summary`.
        study: A study that maximises, for your own sampler or storage. By default, a new one with the TPE sampler.
        search_seed: The seed of that default sampler; 0 if left out.
        out: A folder for one sweep, which each batch extends. Settings that it holds are not trained again.
        like: To resume `out`, any functions or networks that a `space` which is a function has chosen.
        callback: As in `sweep`, with the runs numbered on from one batch to the next.
        arguments: Others of `sweep`, such as `steps`.
    """
    with needing("optuna", "optimize"):
        from optuna.trial import TrialState

    trials, batch = whole_number("trials", trials, 1, MAX_CONFIGURATIONS), whole_number("batch", batch)
    ranking.require_measure(by)
    if stray := arguments.keys() & {"samples", "sampler", "strategy"}:
        raise InputError(f"{min(stray)} has no effect in optimize, where Optuna chooses the configurations.")
    base, *others = requests.read_bases(agent, env, arguments.get("steps"))
    require(not others, "optimize takes one agent and one environment.")
    assert isinstance(base.agent, Agent)
    seed_list = requests.read_seeds(seeds).tolist()
    suggest = space if callable(space) else _suggester(base.agent, space)
    # A mistake in the arguments must not cost a stored study a batch of failed trials.
    dry_run(agent, env, **{name: x for name, x in arguments.items() if name not in ("progress", "save_seconds")})
    study = _study(study, search_seed)
    out = None if out is None else Folder(out).path  # resolved once, in case a callback changes directory
    saved = {} if out is None else _saved_configurations(Folder(out), base.agent, [base.agent, space, like])

    for done in range(0, trials, batch):
        asked: list[optuna.Trial] = []
        try:
            asked.extend(study.ask() for _ in range(min(batch, trials - done)))
            known, first_run = ({}, asked[0].number * len(seed_list)) if out is None else (saved, 0)
            numbers = [_enter(base.agent, trial, suggest, known) for trial in asked]
            listed = [settings for _, settings in known.values()]
            numbered = callback and functools.partial(_renumbered, callback, first_run)
            result = sweep(agent, env, listed, seeds=seed_list, out=out, callback=numbered, **arguments)
            values, measure = _values(result, numbers, by)
            for number in numbers:
                trial = asked.pop(0)
                trial.set_user_attr("ranked_by", measure)
                if out is not None:
                    trial.set_user_attr("configuration", number)
                if math.isfinite(value := values[number]):
                    study.tell(trial, value)
                else:
                    study.tell(trial, state=TrialState.FAIL)
        finally:
            for trial in asked:  # after an error or Ctrl-C, a stored study would otherwise show them running for ever
                study.tell(trial, state=TrialState.FAIL)
    return study


def _study(given: Any, search_seed: int | None) -> "optuna.Study":
    import optuna

    if given is None:
        seed = whole_number("search_seed", search_seed or 0, 0, requests.MAX_SEED)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            # The "liar" counts trials under way as poor ones, so that a batch does not crowd onto one spot.
            sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        return optuna.create_study(direction="maximize", sampler=sampler)
    require(isinstance(given, optuna.Study), f"study must be an optuna.Study, not {given!r}.")
    require(search_seed is None, "search_seed has no effect on your own study; seed its sampler instead.")
    is_maximised = given.directions == [optuna.study.StudyDirection.MAXIMIZE]
    require(is_maximised, "The study must have the one direction 'maximize', since a higher score is better.")
    return given


def _suggester(agent: Agent, space: Any) -> Suggest:
    """A space as a function of a trial. Its choices and the ends of its ranges are checked before any is tried."""
    require(isinstance(space, Mapping), "The space is a dictionary of settings, or a function of an optuna.Trial.")
    _require_agent_settings(agent, space)
    parts = as_distributions(space)
    for name, values in parts.items():
        for value in values.values if isinstance(values, Choice) else values.at(np.array([0.0, 1.0])):
            agent.convert(name, value)
    is_open = any(isinstance(part, Interval) or len(part.values) > 1 for part in parts.values())
    require(is_open, "The space leaves Optuna nothing to choose; give a range or several values.")
    return lambda trial: {name: _suggest(trial, name, part) for name, part in parts.items()}


def _suggest(trial: "optuna.Trial", name: str, part: Interval | Choice) -> Any:
    if isinstance(part, Interval):
        low, high, is_log = part.span
        if part.is_whole:
            return trial.suggest_int(name, math.ceil(low), math.floor(high), log=is_log)
        return trial.suggest_float(name, low, high, log=is_log)
    # Optuna stores only plain values, so a tuple or a function goes by its text.
    by_label: dict[Any, Any] = {}
    for position, value in enumerate(part.values):
        text = value if isinstance(value, bool | int | float | str | None) else _text(value)
        by_label[f"{text} #{position}" if text in by_label else text] = value
    return by_label[trial.suggest_categorical(name, list(by_label))]


def _text(value: object) -> str:
    return getattr(value, "__name__", None) or " ".join(repr(value).split())


def _require_agent_settings(agent: Agent, names: Iterable[Any]) -> None:
    for name in names:
        if str(name).startswith(ENV_PREFIX):
            raise InputError(f"Optuna would choose the easiest {name}; set it in the environment instead.")
        if name not in agent.fields:
            raise unknown(f"{type(agent).__name__} setting", name, agent.fields)


def _saved_configurations(folder: Folder, agent: Agent, like: Any) -> Known:
    stored = Plan.from_json(folder.read_specification(), like).configurations if folder.specification.exists() else []
    return {fingerprint(available(agent, settings)): (number, settings) for number, (_, settings) in enumerate(stored)}


def _enter(agent: Agent, trial: "optuna.Trial", suggest: Suggest, known: Known) -> int:
    """The number of the trial's configuration, added to `known` if new. Trials that ask for the same share runs."""
    given = suggest(trial)
    require(isinstance(given, Mapping), f"The space must return a dictionary of settings, not {given!r}.")
    _require_agent_settings(agent, given)
    built = agent.replace(**given)
    settings = {name: getattr(built, name) for name in given}
    trial.set_user_attr("settings", json.loads(json.dumps(settings, default=_text)))
    return known.setdefault(fingerprint(built), (len(known), settings))[0]


def _values(result: Result, batch: list[int], by: str) -> tuple[list[float], str]:
    """Each configuration's value, NaN if any of its runs failed, and the name of that figure.

    The batch alone chooses the figure: a folder that is being resumed also holds the trials that come after it.
    """
    ranked = ranking.rank(result.plan, result.ledger, by, among=np.isin(np.arange(len(result.plan.task)), batch))
    return np.where(ranked.failed > 0, np.nan, ranked.typical).tolist(), str(ranked.measure[0])


def _renumbered(callback: Callable[[Any], None], first_run: int, rows: Any) -> None:
    callback(rows.assign(run=rows["run"] + first_run))
