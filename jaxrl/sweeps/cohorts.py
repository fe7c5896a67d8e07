"""Grouping a plan's runs by the program that they can share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl.core import trees
from jaxrl.core.errors import InputError
from jaxrl.core.settings import require
from jaxrl.core.tracing import Version, version_of
from jaxrl.engine import batching, loop, workload
from jaxrl.engine.placement import Lane, Machine, gigabytes, host_memory, stride
from jaxrl.engine.plan import ENV_PREFIX, Options, Plan, available, number_in_order, number_rows, split_settings
from jaxrl.engine.programs import Inputs, Programs
from jaxrl.engine.tiles import Pace
from jaxrl.engine.workload import require_learning

MAX_SHAPES = 1_000


@dataclass
class Cohort:
    """Runs with the same shapes, budget and tile width."""

    runs: np.ndarray
    agents: Any  # stacked, with a row for each distinct agent
    envs: Any
    rows: np.ndarray  # [run of this cohort, (agent row, env row, seed)]
    edges: np.ndarray
    workload: workload.Workload
    width: int  # it narrows if a tile does not fit
    version: Version
    pace: Pace = field(default_factory=Pace)
    lanes: list[Lane] = field(default_factory=list)  # those that its programs are compiled for

    @property
    def iterations(self) -> int:
        return int(self.edges[-1])

    @property
    def tiles(self) -> int:
        return -(-len(self.runs) // self.width)

    def inputs(self, runs: np.ndarray) -> Inputs:
        agent, env, seed = self.rows[np.searchsorted(self.runs, runs)].T
        return Inputs(trees.take(self.agents, agent), trees.take(self.envs, env), seed.astype(np.uint32))

    def programs(self, lane: Lane, learned: Any, options: Options) -> Programs:
        inputs, sizes = self.inputs(self.runs[[0] * self.width]), (options.log_points, options.eval_episodes)
        return Programs.build(lane, self.version, inputs, learned, *sizes, stride(self.workload, self.width))

    def evaluation_points(self, evaluations: int) -> np.ndarray:
        points = min(len(self.edges), self.iterations)
        return np.unique(-(-np.arange(1, evaluations + 1) * points // max(evaluations, 1)) - 1)


class Estimate(NamedTuple):
    """What a sweep would take, from `jaxrl.dry_run`. Bytes are estimated from shapes."""

    runs: int
    configurations: int
    compiles: int
    steps: int
    device_bytes: int
    kept_bytes: int

    def __str__(self) -> str:
        return (
            f"{self.runs:,} runs in {self.configurations:,} configurations, {self.compiles:,} to compile, "
            f"{self.steps:,} steps in all; about {gigabytes(self.device_bytes)} in flight on a device, "
            f"and {gigabytes(self.kept_bytes)} of results."
        )


class _Distinct:
    """The distinct agents, or environments, of a plan, each built once and stacked with those of its shape."""

    def __init__(self, plan: Plan, side: int) -> None:
        owners = [base.env if side else base.agent for base in plan.bases]
        names = [name for name in plan.names if name.startswith(ENV_PREFIX) == bool(side)]
        codes, fields = {name: plan.codes(name) for name in names}, getattr(owners[0], "fields", {})
        self.of_configuration = number_rows([plan.base, *codes.values()])
        firsts = np.unique(self.of_configuration, return_index=True)[1]
        # Signatures that differ only in static values share a hash, so those values part the objects first.
        static = [codes[name] for name in names if getattr(fields.get(name.removeprefix(ENV_PREFIX)), "is_static", 0)]
        alike = _members(number_rows([0 * plan.base, *static])[firsts])
        chosen = (plan.configurations[first] for first in firsts.tolist())
        self.objects = [available(owners[base], split_settings(settings)[side]) for base, settings in chosen]
        groups = [some[group] for some in alike for group in batching.group_by_signature(self._take(some))]
        self.stacks = [batching.stack(self._take(group)) for group in groups]
        place = np.zeros((len(self.objects), 2), int)
        for index, group in enumerate(groups):
            place[group] = np.column_stack([np.full(len(group), index), np.arange(len(group))])
        self.group, self.row = place[self.of_configuration].T

    def stack_of(self, configuration: int) -> Any:
        return self.stacks[self.group[configuration]]

    def _take(self, members: np.ndarray) -> list[Any]:
        return [self.objects[member] for member in members.tolist()]


def _members(shape: np.ndarray) -> list[np.ndarray]:
    """The positions at which each shape's number stands."""
    if shape.max() >= MAX_SHAPES:
        raise InputError(
            f"This sweep has {shape.max() + 1:,} shapes or more to compile, and the limit is {MAX_SHAPES:,}."
        )
    return np.split(np.argsort(shape, kind="stable"), np.cumsum(np.bincount(shape))[:-1])


def form_cohorts(
    plan: Plan, machine: Machine, runs_at_once: Callable[[int, int], int], learned: Any, has_one_width: bool = False
) -> tuple[Plan, list[Cohort]]:
    """The plan with its sizes, and its cohorts. This checks every configuration.

    `runs_at_once(runs, num_envs)` says for how many of a shape's new runs to size its tiles. With
    `has_one_width`, all the runs of a shape take the narrowest width that any of them has stored.
    """
    agents, envs = _Distinct(plan, 0), _Distinct(plan, 1)
    budget = number_in_order(base.steps for base in plan.bases)[plan.base]
    members = _members(number_rows([agents.group, envs.group, budget])[plan.configuration])
    iterations, each, widths = plan.iterations.copy(), plan.steps_per_iteration.copy(), plan.tile_width.copy()
    for runs in members:  # every refusal comes before any tracing
        first = plan.configuration[runs[0]]
        agent, env = plan.build(first)
        agent.check(env)
        configuration = plan.configuration[runs]
        count = loop.count_iterations(agent, plan.bases[plan.base[first]].steps)
        iterations[configuration], each[configuration] = count, agent.steps_per_iteration
        warmups = np.ravel(agents.stack_of(first).warmup_iterations)  # one for all, or one for each row
        slowest = configuration[warmups.take(agents.row[configuration], mode="clip").argmax()]
        require_learning(plan.build(slowest)[0], count)
        if plan.options.spread_envs and agent.num_envs % jax.local_device_count():
            raise InputError(
                f"{agent.num_envs} num_envs cannot be spread evenly on {jax.local_device_count()} devices."
            )

    cohorts = []
    for runs in members:
        configuration = plan.configuration[runs]
        stacks = agents.stack_of(configuration[0]), envs.stack_of(configuration[0])
        agent, env = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), stacks)
        version = version_of((agent, env))
        load = workload.measure(version, agent, env, plan.options.log_points, learned)
        machine.require_room(max(load.run_bytes, load.working_bytes // workload.LIVE_INTERMEDIATES), "One run")
        if has_one_width and widths[runs].any():
            widths[runs] = widths[runs][widths[runs] > 0].min()
        if len(new := runs[widths[runs] == 0]):
            chosen = machine.tile_width(load, agent.num_envs, runs_at_once(len(new), agent.num_envs))
            widths[new] = plan.options.tile_width or chosen
        rows = np.column_stack([agents.row[configuration], envs.row[configuration], plan.seed[runs]])
        edges = loop.log_edges(int(iterations[configuration[0]]), plan.options.log_points)
        for width in np.unique(widths[runs]):
            has_width = widths[runs] == width
            cohorts.append(Cohort(runs[has_width], *stacks, rows[has_width], edges, load, int(width), version))
    known = np.where(widths == 1, 1, plan.tile_width)  # a wider tile has yet to show that it fits
    return plan.replace(iterations=iterations, steps_per_iteration=each, tile_width=known), cohorts


def kept_bytes(plan: Plan, cohorts: list[Cohort], with_states: bool = True) -> int:
    keep = plan.options.keep
    share = (1 if keep is None else min(1, keep / len(plan.configurations))) * with_states
    return int(sum(len(one.runs) * (one.workload.result_bytes + share * one.workload.learned_bytes) for one in cohorts))


def require_host_room(plan: Plan, cohorts: list[Cohort], has_folder: bool) -> None:
    size = kept_bytes(plan, cohorts, with_states=not has_folder)
    advice = "lower log_points" if has_folder else "give out= or keep=, or lower log_points"
    require(size <= host_memory(), f"The results would take {gigabytes(size)} of memory; {advice}.")
