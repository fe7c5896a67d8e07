"""Joining a request to the sweep that a folder already holds."""

import contextlib
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.core.errors import InputError
from jaxrl.engine.plan import ENV_PREFIX, Base, Plan, identify
from jaxrl.storage.descriptions import describe, portable, with_stored_defaults
from jaxrl.storage.files import read_arrays
from jaxrl.storage.folder import Folder
from jaxrl.storage.states import from_arrays
from jaxrl.sweeps import edits
from jaxrl.sweeps.requests import state_checksum


def stored_plan(folder: Folder, request: Plan, init: Any) -> Plan:
    """The folder's plan, with the request's own functions and classes wherever they are the ones that it names."""
    specification = folder.read_specification()
    try:
        stored = Plan.from_json(specification, request.objects)
    except InputError:  # an edited class no longer takes its stored settings
        stored = Plan.from_json(specification)
    if init is not None and stored.init_checksum != request.init_checksum and folder.init.exists():
        with contextlib.suppress(InputError):  # an earlier format may hold the same state in another form
            return stored.replace(init_checksum=state_checksum(from_arrays(read_arrays(folder.init, "init")[1], init)))
    return stored


def extend(request: Plan, stored: Plan, retrain: Collection[str], folder: Path) -> tuple[Plan, np.ndarray]:
    """The stored plan, with the request's new configurations and seeds after its own. Anything else is refused.

    Only an agent or environment that `retrain` names may differ. Its configurations come back marked.
    """

    def refuse(name: str, old: Any, new: Any) -> InputError:
        return InputError(f"{folder} holds a sweep with {name} {old}, not {new}; use that, or another folder.")

    def require_same(name: str, old: Any, new: Any) -> None:
        if difference := _compared(name, old, new):
            raise refuse(*difference)

    pairs = (", ".join(f"{base.agent_name} on {base.env_name}" for base in plan.bases) for plan in (stored, request))
    require_same("the agents and environments", *pairs)
    bases, is_redefined = [], []
    for old, new in zip(stored.bases, request.bases):
        # A new release may have another preset. Within one release, another preset is an edit.
        as_stored = _with_stored_preset(new, old, request, stored)
        if edits.is_other_release(stored) and not new.is_among(retrain) and not edits.are_alike(as_stored, new):
            warnings.warn(
                f"The preset of {new.agent_name} has changed since {folder} was begun; its stored settings are used.",
                stacklevel=2,
            )
            new = as_stored
        new = new._replace(agent=with_stored_defaults(new.agent, old.agent))
        if not (stored.has_preset_steps and request.has_preset_steps):
            require_same("steps", old.steps, new.steps)
        sides = (new.env_name, ENV_PREFIX.rstrip("."), old.env, new.env), (new.agent_name, "", old.agent, new.agent)
        differences = {name: found for name, *side in sides if (found := _compared(*side))}
        if budget := _compared("steps", old.steps, new.steps):
            differences[new.agent_name] = budget
        if differences and not new.is_among(retrain):
            name, (setting, before, now) = differences.popitem()
            raise InputError(
                f"{folder} holds a sweep with {setting} {before}, not {now}, so {name} has changed; "
                f"{edits.advice([name], stored)}."
            )
        is_redefined.append(bool(differences))
        bases.append(new)
    require_same("", stored.options, request.options)
    require_same("strategy", stored.strategy, request.strategy)
    if stored.init_checksum != request.init_checksum:
        raise InputError(f"{folder} holds a sweep that began from another init; use that, or another folder.")

    request = request.replace(bases=bases)
    names = list(dict.fromkeys([*stored.names, *request.names]))
    asked: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for number, identity in enumerate(_identities(request, names)):
        asked[identity].append(number)
    kept = []
    for identity in _identities(stored.replace(bases=bases), names):
        if not asked.get(identity):
            raise refuse(*_lost_setting(names, identity, list(asked)))
        kept.append(asked[identity].pop(0))
    if len(lost_seeds := np.setdiff1d(stored.seed, request.seed)):
        raise refuse("seeds", f"that include {lost_seeds[0]}", "fewer")
    if stored.strategy is not None and len(request.seed) > len(stored.seed):
        raise InputError(
            f"The runs in {folder} were chosen against each other, so none can be added; use another folder."
        )

    for package in ("jaxrl", "jaxlib", "optax", "flax"):
        if (before := stored.versions.get(package, "unknown")) != (now := request.versions[package]):
            warnings.warn(f"{folder} was begun with {package} {before}, and {now} may train differently.", stacklevel=2)

    # Stored configurations and runs keep their numbers, and the new ones follow.
    order = np.concatenate([kept, np.setdiff1d(np.arange(len(request.configurations)), kept)]).astype(int)
    configuration = np.argsort(order)[request.configuration]
    is_new = ~np.isin((configuration << 32) + request.seed, (stored.configuration << 32) + stored.seed)
    plan = request.replace(
        configurations=[request.configurations[number] for number in order],
        configuration=np.concatenate([stored.configuration, configuration[is_new]]),
        seed=np.concatenate([stored.seed, request.seed[is_new]]),
        tile_width=np.concatenate([stored.tile_width, request.tile_width[is_new]]),
        presets=stored.presets,
        has_preset_steps=stored.has_preset_steps,
        versions=stored.versions,
    )
    return plan, np.array(is_redefined)[plan.base]


def _with_stored_preset(new: Base, old: Base, request: Plan, stored: Plan) -> Base:
    """`new` with the stored agent and budget, wherever both calls left those to a preset."""
    if old.agent_name in stored.presets and new.agent_name in request.presets and type(old.agent) is type(new.agent):
        new = new._replace(agent=old.agent)
    return new._replace(steps=old.steps) if stored.has_preset_steps and request.has_preset_steps else new


def _identities(plan: Plan, names: list[str]) -> Iterator[tuple[Any, ...]]:
    """Something to recognise each configuration by. A setting that it leaves alone counts as that of its base."""
    columns = []
    for name in names:
        values, index = plan.column(name)
        known = [identify(_as_trained(value), lambda value: portable(describe(value))) for value in values]
        columns.append([known[position] for position in index.tolist()])
    return zip(plan.base.tolist(), *columns)


def _lost_setting(names: list[str], lost: tuple[Any, ...], asked: list[tuple[Any, ...]]) -> tuple[str, str, str]:
    """The setting whose stored value is no longer asked for, with that value and those that are."""
    for column, name in enumerate(names, start=1):
        values = dict.fromkeys(identity[column] for identity in asked if identity[0] == lost[0])
        if lost[column] not in values:
            return name, _short(str(lost[column])), _short(" or ".join(map(str, values)))
    return "the configuration", _short(str(dict(zip(names, lost[1:])))), "a list without it"


def _as_trained(value: Any) -> Any:
    """A number as the float32 that a run sees, in its shortest digits."""
    return float(str(np.float32(value))) if type(value) is float else value


def _compared(name: str, old: Any, new: Any) -> tuple[str, str, str] | None:
    return _difference(name, describe(old), describe(new))


def _difference(name: str, old: Any, new: Any) -> tuple[str, str, str] | None:
    """The innermost named setting in which two descriptions differ, with its two values."""
    if portable(_as_trained(old)) == portable(_as_trained(new)):
        return None
    if isinstance(old, dict) and isinstance(new, dict) and "fields" in old and "fields" in new:
        if old["class"].split(":")[-1] != new["class"].split(":")[-1]:
            return name or "the agent", old["class"], new["class"]
        inner = (
            _difference(f"{name}.{field}".lstrip("."), value, new["fields"].get(field))
            for field, value in old["fields"].items()
        )
        return next(filter(None, inner), None)
    before, now = (_shown(old), _shown(new)) if _shown(old) != _shown(new) else (str(old), str(new))
    return name, _short(before), _short(now)


def _shown(description: Any) -> str:
    names = (description.get(key) for key in ("class", "source", "code")) if isinstance(description, dict) else ()
    return str(next(filter(None, names), description))


def _short(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."
