"""Population-based training (Jaderberg et al., 2017)."""

import functools
import time
from collections.abc import Iterator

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
from jaxrl.results import labels, measures, ranking
from jaxrl.results.measures import Scores
from jaxrl.storage.files import read_arrays
from jaxrl.storage.records import Record
from jaxrl.storage.states import by_name
from jaxrl.sweeps.cohorts import Cohort
from jaxrl.sweeps.runner import Runner, Stopped
from jaxrl.sweeps.strategy import Strategy, warmup_iterations

MUTATION_STREAM = 0x504254  # apart from the streams of the runs that share the seed
POPULATIONS_HELD = 3  # the last generation, this one's tiles, and those tiles joined


class Population(Strategy):
    """After each generation, the worst members become copies of the best, with their swept settings nudged.

    The configurations are the members, and each seed is a population of its own. The first generation includes
    the warm-up, and a member is never replaced while another with the same score is kept.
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
        _longest_warmup(plan)  # builds the agent at both ends of each range, which a mutation may reach
        machine.require_room(POPULATIONS_HELD * size * cohorts[0].workload.run_bytes, "The population")

    def runs_at_once(self, plan: Plan, runs: int, hosts: int, num_envs: int) -> int:
        return len(plan.configurations)

    def run(self, runner: Runner) -> None:
        plan, (cohort,) = runner.plan, runner.cohorts
        warmup, is_format_1 = _longest_warmup(plan), _began_in_format_1(runner.ledger.records)
        start = 0 if is_format_1 else min(warmup, cohort.iterations - self.generations)
        ends = (start + loop.log_edges(cohort.iterations - start, self.generations)).tolist()
        is_scored = np.zeros((len(ends), len(plan.seed)), bool)
        generations: list[list[Record]] = [[] for _ in ends]
        for record in runner.ledger.records:
            for generation in np.unique(record.lineage["generation"]).tolist():
                generations[generation].append(record)
                is_scored[generation, record.runs[record.is_judged & (record.iteration == ends[generation])]] = True
        # Members draw their parents and nudges in this order, so that of the search space has no say.
        lots = labels.lots(labels.configuration_table(plan))
        by_lot = np.arange(len(lots)) if is_format_1 else np.argsort(lots, kind="stable")
        populations = np.argsort(plan.seed, kind="stable").reshape(-1, len(plan.configurations))
        for position, members in enumerate(populations):
            scored = int(np.cumprod(is_scored[:, members].all(axis=1)).sum())
            if runner.hosts.owns(position) and scored < len(ends):
                _Evolution(self, runner, members, by_lot, ends).run(scored, generations, warmup)
            runner.count_steps(members, cohort.iterations, trained=False)
        runner.meet()


def _began_in_format_1(records: list[Record]) -> bool:
    """Such a population goes on as it began: in even generations, and with its members in the order of their list."""
    paths = (one.path for one in records if not one.lineage["generation"].any() and not len(one.state_runs))
    return any(path and read_arrays(path, "results", lambda _: False)[0]["format"] == 1 for path in paths)


def _longest_warmup(plan: Plan) -> int:
    """Of any member, and of any that a mutation to the end of a range might make."""
    agent, _ = plan.build(0)
    mutants = (agent.replace(**{name: end}) for name, span in _mutable(plan).items() for end in (span.low, span.high))
    return int(max([warmup_iterations(plan).max(), *(mutant.warmup_iterations for mutant in mutants)]))


def _mutable(plan: Plan) -> dict[str, Span]:
    fields = getattr(plan.bases[0].agent, "fields", {})
    return {name: span for name, span in sorted(plan.spans.items()) if name in fields and not fields[name].is_static}


class _Evolution:
    """One population on its way. Between generations its states stay on the device."""

    def __init__(
        self, strategy: Population, runner: Runner, members: np.ndarray, by_lot: np.ndarray, ends: list[int]
    ) -> None:
        self.by_lot = by_lot
        self.strategy, self.runner, self.members, self.ends = strategy, runner, members, ends
        (self.cohort,), self.spans = runner.cohorts, _mutable(runner.plan)
        self.key = jax.random.fold_in(keys.seed_key(np.uint32(runner.plan.seed[members[0]])), MUTATION_STREAM)
        self.groups = np.split(np.arange(len(members)), range(self.cohort.width, len(members), self.cohort.width))
        agents = self.cohort.inputs(members).agent
        self.settings = {name: np.array(getattr(agents, name)) for name in self.spans}
        self.parents = np.arange(len(members))
        self.next_save = time.monotonic() + runner.save_seconds

    def run(self, scored: int, stored: list[list[Record]], warmup: int) -> None:
        """Train to the end. The selections in the `stored` records of each generation stand."""
        done, snapshot = self._restore(scored)
        scores = None
        if done:
            self._recall(stored[done - 1])
            plan = self.runner.plan
            earlier = self.runner.ledger.at(np.full(len(plan.seed), self.ends[done - 1]))
            scores = Scores.of(earlier, plan.configuration).take(self.members)
        for generation in range(done, len(self.ends)):
            self.parents = np.arange(len(self.members))
            if scores is not None and self.ends[generation - 1] > warmup:
                self._select(generation - 1, scores)
            self._recall(stored[generation])
            scores, snapshot = self._train(generation, snapshot)

    def _select(self, generation: int, scores: Scores) -> None:
        """Choose the parents and the settings that follow a generation."""
        merit = scores.merit(measures.choose(self.runner.plan, scores))[self.by_lot]
        level = ranking.levels(merit, np.zeros(len(merit), int)).astype(np.int32)
        key, spans = jax.random.fold_in(self.key, generation), tuple(self.spans.items())
        chosen = _select(self.strategy, spans, key, level, np.isnan(merit), trees.take(self.settings, self.by_lot))
        parents, settings = jax.device_get(chosen)
        self.parents[self.by_lot] = self.by_lot[parents]
        self.settings = trees.take(settings, np.argsort(self.by_lot))

    def _recall(self, records: list[Record]) -> None:
        """Take up the parents and the settings with which members are known to have trained in one generation."""
        for record in records:
            is_ours = np.isin(record.runs, self.members)
            rows = np.searchsorted(self.members, record.runs[is_ours])
            self.parents[rows] = np.searchsorted(self.members, record.lineage["parent"][is_ours])
            for name, values in self.settings.items():
                values[rows] = record.lineage[name][is_ours]

    def _restore(self, scored: int) -> tuple[int, Snapshot | None]:
        """The generations that need not be trained again, and the population after the last of them."""
        for done in range(scored, 0, -1):
            end = self.ends[done - 1]
            if stored := self.runner.checkpoints.latest(self.members.tolist(), end - 1, end, self.runner.lanes[0]):
                (programs, *_) = next(self._tiles(0)).programs.values()
                self.runner.count_steps(self.members, end, trained=False)
                snapshot = Snapshot.restore(stored[1], programs.run_shapes)
                return done, jax.device_put(snapshot, self.runner.lanes[0])
        return 0, None

    def _tiles(self, generation: int) -> Iterator[Tile]:
        return self.runner.tiles(self.cohort, [self.members[group] for group in self.groups], self.ends[generation])

    def _train(self, generation: int, before: Snapshot | None) -> tuple[Scores, Snapshot]:
        runner = self.runner
        scores: dict[int, Scores] = {}
        finished: dict[int, tuple[np.ndarray, Snapshot]] = {}
        has_folder, is_last = runner.ledger.folder is not None, generation == len(self.ends) - 1

        def prepared(tile: Tile, group: np.ndarray) -> Tile:
            rows = group[padded(len(group), self.cohort.width)]
            agent = tile.inputs.agent.replace(**trees.take(self.settings, rows))
            tile.inputs, tile.hand_back = tile.inputs._replace(agent=agent), True
            if before is not None:
                tile.begin = self.ends[generation - 1], _descend(before, rows, self.parents[rows])
            return tile

        def take(tile: Tile, record: Record, snapshot: Snapshot | None) -> None:
            rows = np.searchsorted(self.members, tile.runs)
            lineage = {"generation": np.full(len(rows), generation), "parent": self.members[self.parents[rows]]}
            record.lineage = lineage | trees.take(self.settings, rows)
            scores[rows[0]] = Scores.of(record, runner.plan.configuration[tile.runs])
            if record.iteration == tile.until:
                finished[rows[0]] = tile.runs, jax.device_put(snapshot, runner.lanes[0])
                record.keep_states(np.full(len(rows), is_last))
            runner.ledger.add(record)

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
        firsts = [int(group[0]) for group in self.groups]
        joined = Scores._make(map(np.concatenate, zip(*(scores[first] for first in firsts))))
        return joined, _join([finished[first][1] for first in firsts], len(self.members))

    def _save(self, runs: np.ndarray, generation: int, snapshot: Snapshot) -> None:
        began = time.monotonic()
        self.runner.checkpoints.save(runs.tolist(), self.ends[generation], by_name(snapshot), is_pause=True)
        self.next_save = next_save_time(began, self.runner.save_seconds)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _select(
    strategy: Population,
    spans: tuple[tuple[str, Span], ...],
    key: Array,
    level: Array,
    has_failed: Array,
    settings: dict[str, Array],
) -> tuple[Array, dict[str, Array]]:
    """Each member's parent, which is itself unless it is replaced, and its settings for the next generation.

    Members come in the order of their lots. A `level` is lower the better the score, and equal for equal scores.
    """
    size = len(level)
    replaced = max(1, int(size * strategy.replace_fraction))
    parent_key, *nudge_keys = keys.split(key, len(spans) + 1)
    order = jnp.argsort(level, stable=True)
    is_replaced = has_failed | (level > level[order[-replaced - 1]])  # worse than all that stay
    eligible = jnp.minimum((~has_failed).sum(), replaced)
    drawn = order[keys.index_below(parent_key, jnp.maximum(eligible, 1), (replaced,))]
    # The worst take a draw each. Where more than those have failed, the draws go round again.
    offered = drawn[(jnp.argsort(order) - size) % replaced]
    parents = jnp.where(is_replaced & (eligible > 0), offered, jnp.arange(size))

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
def _join(tiles: list[Snapshot], size: int) -> Snapshot:
    joined: Snapshot = jax.tree.map(lambda *parts: jnp.concatenate(parts)[:size], *tiles)
    return joined
