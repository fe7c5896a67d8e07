"""Grouping a plan's runs by the program that they can share."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl.core import trees
from jaxrl.core.errors import InputError
from jaxrl.core.settings import require
from jaxrl.engine import batching, loop, workload
from jaxrl.engine.placement import Machine, gigabytes, host_memory
from jaxrl.engine.programs import Inputs
from jaxrl.engine.tiles import Pace
from jaxrl.results.plan import Plan, available, split_settings


@dataclass
class Cohort:
    """Runs with the same shapes, budget and tile width."""

    runs: np.ndarray
    agents: Any  # stacked, with a row for each distinct agent
    envs: Any
    rows: np.ndarray  # [run of this cohort, (agent row, env row, seed)]
    edges: np.ndarray
    workload: workload.Workload
    width: int
    pace: Pace = field(default_factory=Pace)

    @property
    def iterations(self) -> int:
        return int(self.edges[-1])

    def inputs(self, runs: np.ndarray) -> Inputs:
        agent, env, seed = self.rows[np.searchsorted(self.runs, runs)].T
        return Inputs(trees.take(self.agents, agent), trees.take(self.envs, env), seed.astype(np.uint32))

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
        numbers: dict[Any, int] = {}
        self.objects: list[Any] = []

        def number(base: int, settings: dict[str, Any]) -> int:
            own = split_settings(settings)[side]
            identity = (base, *own, *map(id, own.values()))
            if identity not in numbers:
                numbers[identity] = len(self.objects)
                self.objects.append(available(plan.bases[base].env if side else plan.bases[base].agent, own))
            return numbers[identity]

        self.of_configuration = np.array([number(*configuration) for configuration in plan.configurations])
        groups = batching.group_by_signature(self.objects)
        self.stacks = [batching.stack([self.objects[member] for member in group]) for group in groups]
        place = np.zeros((len(self.objects), 2), int)
        for index, group in enumerate(groups):
            place[group] = np.column_stack([np.full(len(group), index), np.arange(len(group))])
        self.group, self.row = place[self.of_configuration].T


def form_cohorts(plan: Plan, machine: Machine, hosts: int, learned: Any) -> list[Cohort]:
    """The plan's cohorts. This checks every configuration, and fills in the plan's sizes and new tile widths."""
    agents, envs = _Distinct(plan, 0), _Distinct(plan, 1)
    budgets = np.array([plan.bases[base].steps for base, _ in plan.configurations], object)
    _, shape = np.unique(
        np.column_stack([agents.group, envs.group, budgets.astype(float)]), axis=0, return_inverse=True
    )
    shape_of_run = shape.ravel()[plan.configuration]

    members = [np.flatnonzero(shape_of_run == one) for one in dict.fromkeys(shape.ravel())]
    for runs in members:  # every refusal comes before any tracing
        first = plan.configuration[runs[0]]
        agent, env = plan.build(first)
        agent.check(env)
        plan.steps_per_iteration[plan.configuration[runs]] = agent.steps_per_iteration
        plan.iterations[plan.configuration[runs]] = loop.count_iterations(agent, budgets[first])
        if plan.options.spread_envs and agent.num_envs % jax.local_device_count():
            raise InputError(
                f"{agent.num_envs} num_envs cannot be spread evenly on {jax.local_device_count()} devices."
            )

    cohorts = []
    for runs in members:
        configuration = plan.configuration[runs]
        stacks = agents.stacks[agents.group[configuration[0]]], envs.stacks[envs.group[configuration[0]]]
        agent, env = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), stacks)
        load = workload.measure(agent, env, plan.options.log_points, learned)
        machine.require_room(max(load.run_bytes, load.working_bytes // workload.LIVE_INTERMEDIATES), "One run")
        if len(new := runs[plan.tile_width[runs] == 0]):
            chosen = machine.tile_width(load, agent.num_envs, -(-len(new) // hosts))
            plan.tile_width[new] = plan.options.tile_width or chosen
        rows = np.column_stack([agents.row[configuration], envs.row[configuration], plan.seed[runs]])
        for width in np.unique(plan.tile_width[runs]):
            has_width = plan.tile_width[runs] == width
            cohorts.append(
                Cohort(runs[has_width], *stacks, rows[has_width], plan.edges(configuration[0]), load, int(width))
            )
    return cohorts


def kept_bytes(plan: Plan, cohorts: list[Cohort], with_states: bool = True) -> int:
    keep = plan.options.keep
    share = (1 if keep is None else min(1, keep / len(plan.configurations))) * with_states
    return int(sum(len(one.runs) * (one.workload.result_bytes + share * one.workload.learned_bytes) for one in cohorts))


def require_host_room(plan: Plan, cohorts: list[Cohort], has_folder: bool) -> None:
    size = kept_bytes(plan, cohorts, with_states=not has_folder)
    advice = "lower log_points" if has_folder else "give out= or keep=, or lower log_points"
    require(size <= host_memory(), f"The results would take {gigabytes(size)} of memory; {advice}.")
