"""Population-based training (Jaderberg et al., 2017)."""

import functools
import time
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import keys, trees
from jaxrl.core.settings import POSITIVE_FRACTION, Range, require, static
from jaxrl.engine import loop
from jaxrl.engine.hosts import PeerError
from jaxrl.engine.placement import Machine
from jaxrl.engine.plan import Plan, Span
from jaxrl.engine.tiles import Snapshot, Tile, next_save_time, padded
from jaxrl.storage.outcomes import Outcome
from jaxrl.storage.states import to_arrays
from jaxrl.sweeps.cohorts import Cohort
from jaxrl.sweeps.runner import Runner, Stopped
from jaxrl.sweeps.strategy import Strategy

MUTATION_STREAM = 0x504254  # apart from the streams of the runs that share the seed
POPULATIONS_HELD = 3  # the last generation, this one's tiles, and those tiles joined


class Population(Strategy):
    """After each generation, the worst members become copies of the best, with their swept settings nudged.

    The configurations are the members, and each seed is a population of its own.
    """

    generations: int = static(10, "Stretches of training, with a selection between each two.", Range(2, 10_000))
    replace_fraction: float = static(0.25, "Share of the members that each selection replaces.", Range(0, 0.5, True))
    mutation: float = static(0.15, "Size of a nudge, as a share of the setting's searched range.", POSITIVE_FRACTION)

    def check(self, plan: Plan, cohorts: list[Cohort], machine: Machine) -> None:
        size = len(plan.configurations)
        require(plan.task.max() == 0, "A population's members must share one environment and physics.")
        require(len(plan.bases) == 1, "A population's members must be one agent, with different settings.")
        require(size > 1, "A population needs several members; give a search space.")
        require(len(cohorts) == 1, "A population's members must share their shapes, so no static setting may vary.")
        require(plan.iterations[0] >= self.generations, f"{self.generations} generations need that many iterations.")
        agent, _ = plan.build(0)
        for name, span in _mutable(plan).items():  # a mutation may reach either end
            for end in (span.low, span.high):
                agent.replace(**{name: end})
        machine.require_room(POPULATIONS_HELD * size * cohorts[0].workload.run_bytes, "The population")

    def runs_at_once(self, plan: Plan, runs: int, hosts: int, num_envs: int) -> int:
        return len(plan.configurations)

    def run(self, runner: Runner) -> None:
        plan, (cohort,) = runner.plan, runner.cohorts
        ends = loop.log_edges(cohort.iterations, self.generations).tolist()
        is_scored, scores = np.zeros((len(ends), len(plan.seed)), bool), np.empty((len(ends), len(plan.seed)))
        for outcome in runner.ledger.outcomes:
            if outcome.iteration in ends:
                place = ends.index(outcome.iteration), outcome.runs[outcome.is_judged]
                is_scored[place], scores[place] = True, outcome.score[outcome.is_judged]
        populations = np.argsort(plan.seed, kind="stable").reshape(-1, len(plan.configurations))
        for position, members in enumerate(populations):
            scored = int(np.cumprod(is_scored[:, members].all(axis=1)).sum())
            if runner.hosts.owns(position) and scored < len(ends):
                _Evolution(self, runner, members, ends).run(scores[:scored, members])
            runner.count_steps(members, cohort.iterations, trained=False)
        runner.meet()


def _mutable(plan: Plan) -> dict[str, Span]:
    fields = getattr(plan.bases[0].agent, "fields", {})
    return {name: span for name, span in sorted(plan.spans.items()) if name in fields and not fields[name].is_static}


class _Evolution:
    """One population on its way. Between generations its states stay on the device."""

    def __init__(self, strategy: Population, runner: Runner, members: np.ndarray, ends: list[int]) -> None:
        self.strategy, self.runner, self.members, self.ends = strategy, runner, members, ends
        (self.cohort,), self.spans = runner.cohorts, _mutable(runner.plan)
        self.key = jax.random.fold_in(keys.seed_key(np.uint32(runner.plan.seed[members[0]])), MUTATION_STREAM)
        self.groups = np.split(np.arange(len(members)), range(self.cohort.width, len(members), self.cohort.width))
        agents = self.cohort.inputs(members).agent
        self.settings = {name: getattr(agents, name) for name in self.spans}
        self.parents = np.arange(len(members))
        self.next_save = time.monotonic() + runner.save_seconds

    def run(self, known_scores: np.ndarray) -> None:
        """Train to the end. Stored scores, [generation, member], repeat the selections of an earlier process."""
        done, snapshot = self._restore(len(known_scores))
        for generation in range(len(self.ends)):
            if generation < done:
                scores = known_scores[generation]
            else:
                scores, snapshot = self._train(generation, snapshot)
            key, spans = jax.random.fold_in(self.key, generation), tuple(self.spans.items())
            chosen = _select(self.strategy, spans, key, scores.astype(np.float32), self.settings)
            self.parents, self.settings = jax.device_get(chosen)

    def _restore(self, scored: int) -> tuple[int, Snapshot | None]:
        """The generations that need not be trained again, and the population after the last of them."""
        for done in range(scored, 0, -1):
            end = self.ends[done - 1]
            if stored := self.runner.checkpoints.latest(self.members.tolist(), end - 1, end):
                (programs, *_) = next(self._tiles(0)).programs.values()
                self.runner.count_steps(self.members, end, trained=False)
                snapshot = Snapshot.restore(stored[1], programs.run_shapes)
                return done, jax.device_put(snapshot, self.runner.lanes[0])
        return 0, None

    def _tiles(self, generation: int) -> Iterator[Tile]:
        return self.runner.tiles(self.cohort, [self.members[group] for group in self.groups], self.ends[generation])

    def _train(self, generation: int, before: Snapshot | None) -> tuple[np.ndarray, Snapshot]:
        runner, scores = self.runner, np.full(len(self.members), np.nan)
        finished: dict[int, tuple[np.ndarray, Snapshot]] = {}
        has_folder, is_last = runner.ledger.folder is not None, generation == len(self.ends) - 1

        def prepared(tile: Tile, group: np.ndarray) -> Tile:
            rows = group[padded(len(group), self.cohort.width)]
            agent = tile.inputs.agent.replace(**trees.take(self.settings, rows))
            tile.inputs, tile.hand_back = tile.inputs._replace(agent=agent), True
            if before is not None:
                tile.begin = self.ends[generation - 1], _descend(before, rows, self.parents[rows])
            return tile

        def take(tile: Tile, outcome: Outcome, snapshot: Snapshot | None) -> None:
            rows = np.searchsorted(self.members, tile.runs)
            lineage = {"generation": np.full(len(rows), generation), "parent": self.members[self.parents[rows]]}
            outcome.lineage, scores[rows] = lineage | trees.take(self.settings, rows), outcome.score
            if outcome.iteration == tile.until:
                finished[rows[0]] = tile.runs, jax.device_put(snapshot, runner.lanes[0])
                outcome.keep_states(np.full(len(rows), is_last))
            runner.ledger.add(outcome)

        if before is not None and has_folder and time.monotonic() >= self.next_save:
            runner.flush()  # a checkpoint is of no use without the scores that led to it
            self._save(self.members, generation - 1, before)
        try:
            runner.train(map(prepared, self._tiles(generation), self.groups), take)
        except (Stopped, PeerError):
            if has_folder and before is not None:
                self._save(self.members, generation - 1, before)
            for runs, snapshot in finished.values() if has_folder else ():
                self._save(runs, generation, snapshot)
            raise
        return scores, _join([finished[int(group[0])][1] for group in self.groups], len(self.members))

    def _save(self, runs: np.ndarray, generation: int, snapshot: Snapshot) -> None:
        began, rows = time.monotonic(), {name: array[: len(runs)] for name, array in to_arrays(snapshot).items()}
        self.runner.checkpoints.save(runs.tolist(), self.ends[generation], rows, is_pause=True)
        self.next_save = next_save_time(began, self.runner.save_seconds)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _select(
    strategy: Population, spans: tuple[tuple[str, Span], ...], key: Array, scores: Array, settings: dict[str, Array]
) -> tuple[Array, dict[str, Array]]:
    """Each member's parent, which is itself unless it is replaced, and its settings for the next generation."""
    size = len(scores)
    replaced = max(1, int(size * strategy.replace_fraction))
    parent_key, *nudge_keys = keys.split(key, len(spans) + 1)
    order = jnp.argsort(jnp.where(jnp.isnan(scores), jnp.inf, -scores), stable=True)
    # A parent is never one that diverged, while any has not.
    eligible = jnp.clip(jnp.isfinite(scores).sum(), 1, replaced)
    parents = jnp.arange(size).at[order[-replaced:]].set(order[keys.index_below(parent_key, eligible, (replaced,))])

    def mutate(values: Array, span: Span, key: Array) -> Array:
        nudge = strategy.mutation * jax.random.rademacher(key, (size,), jnp.float32)
        low, high = span.low, span.high
        moved = values[parents] * (high / low) ** nudge if span.is_log else values[parents] + (high - low) * nudge
        if not jnp.issubdtype(values.dtype, jnp.floating):  # away from the parent's, so that a small nudge counts
            moved = jnp.where(nudge > 0, jnp.ceil(moved), jnp.floor(moved))
        moved = jnp.clip(moved, low, high)
        return jnp.where(parents == jnp.arange(size), values, moved.astype(values.dtype))

    return parents, {name: mutate(settings[name], span, key) for (name, span), key in zip(spans, nudge_keys)}


@jax.jit
def _descend(population: Snapshot, rows: Array, parents: Array) -> Snapshot:
    """Some members with their parents' states. Their curves stay their own."""
    own = trees.take(population, rows)
    return own._replace(run=own.run._replace(state=trees.take(population.run.state, parents)))


@functools.partial(jax.jit, static_argnums=1)
def _join(tiles: list[Any], size: int) -> Snapshot:
    joined: Snapshot = jax.tree.map(lambda *parts: jnp.concatenate(parts)[:size], *tiles)
    return joined
