"""Joining a request to the sweep that a folder already holds."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.core.errors import InputError
from jaxrl.results.plan import ENV_PREFIX, Base, Configuration, Plan
from jaxrl.storage.descriptions import describe, fingerprint
from jaxrl.sweeps.planning import identify


def extend(stored: Plan, request: Plan, folder: Path, presets: set[str], steps_given: bool) -> Plan:
    """The stored plan, with the request's new configurations and seeds after its own. Anything else is refused."""

    def refuse(name: str, old: Any, new: Any) -> InputError:
        return InputError(f"{folder} holds a sweep with {name} {old}, not {new}; use that, or another folder.")

    def require_same(name: str, old: Any, new: Any) -> None:
        if difference := _difference(name, describe(old), describe(new)):
            raise refuse(*difference)

    require_same("the agents and environments", *([base[:2] for base in plan.bases] for plan in (stored, request)))
    bases = []
    for old, new in zip(stored.bases, request.bases):
        if old.agent_name in presets:  # the preset may have changed since, and the stored one stands
            new = new._replace(agent=old.agent, steps=new.steps if steps_given else old.steps)
        require_same("steps", old.steps, new.steps)
        require_same("", old.agent, new.agent)
        require_same(ENV_PREFIX.rstrip("."), old.env, new.env)
        bases.append(Base(*new))
    require_same("", stored.options, request.options)
    require_same("strategy", stored.strategy, request.strategy)
    if stored.init_checksum != request.init_checksum:
        raise InputError(f"{folder} holds a sweep that began from another init; use that, or another folder.")
    for name, checksum in stored.code_checksums.items():
        if request.code_checksums.get(name, checksum) != checksum:
            raise InputError(f"The code of {name} has changed since the sweep in {folder}; use another folder.")

    asked = {_identity(configuration): number for number, configuration in enumerate(request.configurations)}
    if lost := next((one for one in stored.configurations if _identity(one) not in asked), None):
        raise refuse(*_lost_setting(lost, request.configurations))
    if len(lost_seeds := np.setdiff1d(stored.seed, request.seed)):
        raise refuse("seeds", f"that include {lost_seeds[0]}", "fewer")
    if stored.strategy is not None and len(request.seed) > len(stored.seed):
        raise InputError(
            f"The runs in {folder} were chosen against each other, so none can be added; use another folder."
        )

    # Stored configurations and runs keep their numbers, and the new ones follow.
    kept = [asked[_identity(configuration)] for configuration in stored.configurations]
    order = np.concatenate([kept, np.setdiff1d(np.arange(len(asked)), kept)]).astype(int)
    configuration = np.argsort(order)[request.configuration]
    is_new = ~np.isin((configuration << 32) + request.seed, (stored.configuration << 32) + stored.seed)
    return dataclasses.replace(
        request,
        bases=bases,
        configurations=[request.configurations[number] for number in order],
        configuration=np.concatenate([stored.configuration, configuration[is_new]]),
        seed=np.concatenate([stored.seed, request.seed[is_new]]),
        tile_width=np.concatenate([stored.tile_width, request.tile_width[is_new]]),
        versions=stored.versions,
    )


def _identity(configuration: Configuration) -> Any:
    return configuration.base, frozenset((name, identify(value)) for name, value in configuration.settings.items())


def _lost_setting(lost: Configuration, asked: list[Configuration]) -> tuple[str, str, str]:
    for name in dict.fromkeys([*lost.settings, *asked[0].settings]):
        values = {fingerprint(one.settings[name]) if name in one.settings else "unset": None for one in asked}
        old = fingerprint(lost.settings[name]) if name in lost.settings else "unset"
        if old not in values:
            return name, _short(old), _short(" or ".join(values))
    return "the configuration", _short(str(lost.settings)), "a list without it"


def _difference(name: str, old: Any, new: Any) -> tuple[str, str, str] | None:
    """The innermost named setting in which two descriptions differ, with its two values."""
    if old == new:
        return None
    if isinstance(old, dict) and isinstance(new, dict) and "fields" in old and "fields" in new:
        if old["class"].split(":")[-1] != new["class"].split(":")[-1]:
            return name or "the agent", old["class"], new["class"]
        inner = (
            _difference(f"{name}.{field}".lstrip("."), value, new["fields"].get(field))
            for field, value in old["fields"].items()
        )
        return next(filter(None, inner), None)
    return name, _short(str(old)), _short(str(new))


def _short(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."
