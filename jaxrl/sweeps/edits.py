"""Telling whether a folder's runs were trained by the code as it is now."""

import ast
import contextlib
import inspect
import itertools
import sys
import textwrap
import warnings
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl.core.errors import InputError
from jaxrl.engine import programs
from jaxrl.engine.placement import Machine
from jaxrl.engine.plan import Base, Code, Plan, installed_versions
from jaxrl.storage import descriptions
from jaxrl.storage.folder import Folder
from jaxrl.sweeps.cohorts import Cohort, form_cohorts

MAX_NAMED = 4


class Comparison(NamedTuple):
    """The present code beside that of a stored sweep. The marks have an entry for each configuration."""

    code: list[Code | None]
    changed_env: np.ndarray
    changed_agent: np.ndarray
    unknown: np.ndarray  # neither shown to be the same, nor to differ

    @property
    def changed(self) -> np.ndarray:
        return np.asarray(self.changed_env | self.changed_agent)


def toolchain() -> str:
    """All besides the code that shapes a trace. Only two traces from one toolchain can show an edit."""
    versions = installed_versions() | {"python": "{}.{}".format(*sys.version_info)}
    mode = "64-bit " * jax.config.values["jax_enable_x64"]
    return f"{', '.join(f'{name} {version}' for name, version in versions.items())}, {mode}{jax.default_backend()}"


def is_other_release(stored: Plan) -> bool:
    return stored.versions.get("jaxrl") != installed_versions()["jaxrl"]


def are_alike(old: Base, new: Base) -> bool:
    """Whether the two have the same agent's settings and budget."""
    agents = old.agent, descriptions.with_stored_defaults(new.agent, old.agent)
    return old.steps == new.steps and len({descriptions.portable(descriptions.describe(one)) for one in agents}) == 1


def compare(plan: Plan, cohorts: list[Cohort], stored: Plan | None) -> Comparison:
    """`plan` begins with the configurations of `stored`."""
    count, here = len(plan.configurations), toolchain()
    present = Comparison([None] * count, *np.zeros((3, count), bool))
    for cohort in cohorts:
        inputs, options = cohort.inputs(cohort.runs[:1]), plan.options
        env, run = programs.fingerprints(cohort.version, inputs, options.log_points, options.eval_episodes)
        code, members = Code(env.digest, run.digest), np.unique(plan.configuration[cohort.runs])
        for number in members.tolist():
            present.code[number] = code
        if stored is None or not len(members := members[members < len(stored.configurations)]):
            continue
        before = {name: [codes[number] for number in members.tolist()] for name, codes in stored.code.items()}
        is_same = np.any([[one == code for one in codes] for codes in before.values()], axis=0)
        comparable = before.get(here, [None] * len(members))
        is_known = is_same | np.array([one is not None for one in comparable])
        has_other_env = np.array([one is not None and one.env != code.env for one in comparable])
        # Where traces cannot tell, the source of the user's own classes may still show an edit.
        edited_agent, edited_env = (not is_known.all() and _is_edited(part, stored) for part in inputs[:2])
        present.changed_env[members] = np.where(is_known, has_other_env, edited_env)
        present.changed_agent[members] = np.where(is_known, ~is_same & ~has_other_env, edited_agent)
        present.unknown[members] = ~is_known | bool(run.callbacks)
    present.unknown[present.changed] = False
    return present


def _is_edited(part: Any, stored: Plan) -> bool:
    return any(stored.code_checksums.get(name, now) != now for name, now in source_checksums(part).items())


def source_checksums(objects: Any) -> dict[str, int]:
    """Of each of the user's own classes and their bases, without comments."""
    checksums: dict[str, int] = {}
    classes = (type(part) for part in descriptions.parts(objects) if hasattr(part, "__dataclass_fields__"))
    for cls in dict.fromkeys(base for one in classes for base in one.__mro__):
        package = cls.__module__.split(".")[0]
        if package not in ("jaxrl", "flax") and package not in sys.stdlib_module_names:
            with contextlib.suppress(OSError, TypeError, SyntaxError):  # a class typed at a prompt has no source
                source = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(cls))))
                checksums[cls.__qualname__] = zlib.crc32(source.encode(), checksums.get(cls.__qualname__, 0))
    return checksums


def recorded(plan: Plan, cohorts: list[Cohort]) -> Plan:
    """A new sweep's plan, with the fingerprints of its code."""
    return plan.replace(code={toolchain(): compare(plan, cohorts, None).code})


def review(
    plan: Plan, cohorts: list[Cohort], stored: Plan, redefined: np.ndarray, retrain: Collection[str], folder: Folder
) -> tuple[Plan, np.ndarray]:
    """`plan` with its fingerprints, and a mark on each configuration whose stored runs must go.

    Those are the ones that `retrain` names, and whose code has changed or may have; or that are `redefined` already.
    """
    found = compare(plan, cohorts, stored)
    is_named = np.array([base.is_among(retrain) for base in plan.bases])[plan.base]
    for role, is_changed in (("env", found.changed_env), ("agent", found.changed_agent)):
        if names := _names(plan, role, np.flatnonzero(is_changed & ~is_named)):
            raise InputError(
                f"The code of {_listed(names)} has changed since the sweep in {folder.path}; {advice(names, stored)}."
            )

    is_unknown = found.unknown.copy()
    is_unknown[stored.unverified] = True
    is_stale = redefined | found.changed | (is_unknown & is_named)
    if stored.strategy is not None:  # its runs were chosen against each other
        is_stale |= is_stale.any()
    unverified = np.flatnonzero(is_unknown & ~is_stale)
    notes = _doubts(plan, unverified)
    if (found.unknown & ~is_stale).any():
        warnings.warn(f"{folder.path}: {notes[0]}", stacklevel=2)

    kept = (~is_stale).tolist()
    code = {
        name: [one if is_kept else None for one, is_kept in itertools.zip_longest(codes, kept)]
        for name, codes in stored.code.items()
    }
    return plan.replace(code=code | {toolchain(): found.code}, unverified=unverified.tolist(), notes=notes), is_stale


def advice(names: list[str], stored: Plan) -> str:
    """How to train the runs of these agents or environments again."""
    given = repr(names[0] if len(names) == 1 else names)
    scope = "only those runs again and keep the rest" if stored.strategy is None else "the whole search again"
    return f"give retrain={given} (--retrain {','.join(names)}) to train {scope}, or use another folder"


def _doubts(plan: Plan, unverified: np.ndarray) -> list[str]:
    if not (names := _names(plan, "agent", unverified)):
        return []
    return [
        f"The code behind the stored runs of {_listed(names)} cannot be compared with the present code, since they "
        "come from other versions or another kind of device, or call back into Python. If you have edited it, give "
        "retrain= the name of the agent or environment."
    ]


def _names(plan: Plan, role: str, configurations: np.ndarray) -> list[str]:
    bases = np.unique(plan.base[configurations])
    return list(dict.fromkeys(getattr(plan.bases[base], f"{role}_name") for base in bases))


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MAX_NAMED]) + f" and {len(names) - MAX_NAMED:,} more" * (len(names) > MAX_NAMED)


def folder_for_this_code(first: Path, like: Iterable[Any], bases: Collection[Base] = ()) -> Path:
    """Of `first`, `first-2` and so on, the one whose sweep this code trained, or else the next that is free.

    `like` holds the user's own agents and environments. Code that cannot be compared resumes the latest sweep only.
    `bases` has the presets and defaults as they are now.
    """
    paths = itertools.chain([first], (first.with_name(f"{first.name}-{number}") for number in itertools.count(2)))
    taken: list[Path] = []
    while Folder(free := next(paths)).specification.exists():
        taken.append(free)
    for path in reversed(taken):
        stored = Plan.from_json(Folder(path).read_specification(), list(like))
        pairs = zip(stored.bases, bases)
        if not is_other_release(stored) and any(
            old.agent_name in stored.presets and not are_alike(old, new) for old, new in pairs
        ):
            continue
        with contextlib.suppress(InputError):  # the stored settings no longer make an agent, so the code has changed
            found = compare(*form_cohorts(stored, Machine.local(), lambda runs, _: runs, None), stored)
            if not found.changed.any() and (path == taken[-1] or not found.unknown.any()):
                return path
    return free
