"""Population-based training (Jaderberg et al., 2017)."""

import functools
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import keys, trees
from jaxrl.core.settings import POSITIVE_FRACTION, Range, require, static
from jaxrl.engine import loop
from jaxrl.engine.tiles import Snapshot, Tile, padded
from jaxrl.results import ranking
from jaxrl.results.plan import Plan, Span
from jaxrl.storage.files import from_arrays, to_arrays
from jaxrl.storage.outcomes import Outcome
from jaxrl.sweeps.cohorts import Cohort
from jaxrl.sweeps.runner import Runner, Stopped
from jaxrl.sweeps.strategy import Strategy

MUTATION_STREAM = 0x504254  # apart from the streams of the runs that share the seed


class Population(Strategy):
    """After each generation, the worst members become copies of the best, with their swept settings nudged.

    The configurations are the members, and each seed is a population of its own.
    """

    generations: int = static(10, "Stretches of training, with a selection between each two.", Range(2, 10_000))
    replace_fraction: float = static(0.25, "Share of the members that each selection replaces.", Range(0, 0.5, True))
    mutation: float = static(0.15, "Size of a nudge, as a share of the setting's searched range.", POSITIVE_FRACTION)

    def check(self, plan: Plan, cohorts: list[Cohort]) -> None:
        require(len(plan.configurations) > 1, "A population needs several members; give a search space.")
        require(ranking.tasks(plan).max() == 0, "A population's members must share one environment and physics.")
        require(len(cohorts) == 1, "A population's members must share their shapes, so no static setting may vary.")
        require(plan.iterations[0] >= self.generations, f"{self.generations} generations need that many iterations.")

    def run(self, runner: Runner) -> None:
        for position, seed in enumerate(np.unique(runner.plan.seed)):
            members = np.flatnonzero(runner.plan.seed == seed)
            is_finished = runner.ledger.iteration[members] == runner.cohorts[0].iterations
            if runner.hosts.owns(position) and not is_finished.all():
                _Evolution(self, runner, members, int(seed)).run()
            runner.count_steps(members, runner.cohorts[0].iterations, trained=False)
        runner.meet()


class _Evolution:
    """One population on its way. Between generations its states stay on the device."""

    def __init__(self, strategy: Population, runner: Runner, members: np.ndarray, seed: int) -> None:
        self.strategy, self.runner, self.members, (self.cohort,) = strategy, runner, members, runner.cohorts
        self.key = jax.random.fold_in(keys.seed_key(seed), MUTATION_STREAM)
        self.ends = loop.log_edges(self.cohort.iterations, strategy.generations).tolist()
        self.width = min(self.cohort.width, len(members))
        self.groups = [
            np.arange(len(members))[first : first + self.width] for first in range(0, len(members), self.width)
        ]
        self.spans = {name: span for name, span in runner.plan.spans.items() if name in self.cohort.agents.fields}
        agents = self.cohort.inputs(members).agent
        self.settings = {name: getattr(agents, name) for name in self.spans}
        self.parents = np.arange(len(members))
        self.next_save = time.monotonic() + runner.save_seconds

    def run(self) -> None:
        done, snapshot = self._restore()
        for generation, end in enumerate(self.ends):
            if generation >= done:
                snapshot = self._train(generation, snapshot)
            if end < self.cohort.iterations:
                key = jax.random.fold_in(self.key, generation)
                parents, settings = _select(
                    self.strategy, tuple(self.spans.items()), key, self._scores(end), self.settings
                )
                self.parents, self.settings = np.asarray(parents), jax.device_get(settings)

    def _scores(self, iteration: int) -> np.ndarray:
        ledger = self.runner.ledger
        return ledger.at(np.full(len(ledger.score), iteration)).score[self.members].astype(np.float32)

    def _restore(self) -> tuple[int, Snapshot | None]:
        """The generations that need not be trained again, and the population after the last of them."""
        ledger, scored = self.runner.ledger, 0
        while (ledger.at(np.full(len(ledger.score), self.ends[scored])).iteration[self.members] > 0).all():
            scored += 1
        for done in range(scored, 0, -1):
            if stored := self.runner.checkpoints.latest(
                self.members.tolist(), self.ends[done - 1] - 1, self.ends[done - 1]
            ):
                (programs, *_) = next(self._tiles(0)).programs.values()
                self.runner.count_steps(self.members, stored[0], trained=False)
                return done, from_arrays(stored[1], Snapshot(programs.run_shapes, 0))
        return 0, None

    def _tiles(self, generation: int) -> Any:
        groups = [self.members[group] for group in self.groups]
        return self.runner.tiles(self.cohort, groups, self.width, self.ends[generation])

    def _train(self, generation: int, before: Snapshot | None) -> Snapshot:
        runner, finished = self.runner, {}

        def prepared(tile: Tile, group: np.ndarray) -> Tile:
            rows = group[padded(len(group), self.width)]
            agent = tile.inputs.agent.replace(**trees.take(self.settings, rows))
            tile.inputs, tile.hand_back = tile.inputs._replace(agent=agent), True
            if before is not None:
                tile.begin = self.ends[generation - 1], _descend(before, rows, self.parents[rows])
            return tile

        def take(tile: Tile, outcome: Outcome, snapshot: Snapshot | None) -> None:
            rows = np.searchsorted(self.members, tile.runs)
            lineage = {"generation": np.full(len(rows), generation), "parent": self.members[self.parents[rows]]}
            outcome.lineage = lineage | trees.take(self.settings, rows)
            if outcome.iteration == tile.until < self.cohort.iterations:
                outcome.keep_states(np.zeros(len(rows), bool))
            runner.ledger.add(outcome)
            finished[rows[0]] = jax.device_put(snapshot, runner.lanes[0])

        if before is not None and runner.ledger.folder is not None and time.monotonic() >= self.next_save:
            self._save(generation - 1, before)
        try:
            runner.train(map(prepared, self._tiles(generation), self.groups), take)
        except Stopped:
            if before is not None and runner.ledger.folder is not None:
                self._save(generation - 1, before)
            raise
        runner.flush()
        return _join([finished[group[0]] for group in self.groups], len(self.members))

    def _save(self, generation: int, snapshot: Snapshot) -> None:
        self.runner.checkpoints.save(self.members.tolist(), self.ends[generation], to_arrays(snapshot), is_pause=True)
        self.next_save = time.monotonic() + self.runner.save_seconds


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
        moved = jnp.clip(moved, low, high)
        moved = moved if jnp.issubdtype(values.dtype, jnp.floating) else jnp.round(moved)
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
