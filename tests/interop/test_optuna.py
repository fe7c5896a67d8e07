import jax
import jax.numpy as jnp
import numpy as np
import optax
import optuna
import pytest
from optuna.trial import TrialState

import jaxrl
from jaxrl.interop import optuna as bridge
from tests import probes
from tests.sweeps.scripted import Lever, Scripted


class Constant(jaxrl.Policy):
    action: jax.Array

    def act(self, carry, obs, key):
        return carry, jnp.full((len(obs), 1), self.action)


class Dial(jaxrl.Agent):
    """Learns nothing: it plays `position`, plus `noise` times a number from 0 to 1 that its seed draws."""

    position: float = jaxrl.setting(0.0, within=jaxrl.Range(-1, 1))
    noise: float = 0.0
    breaks_above: float = 2.0
    count: int = 1
    hidden: tuple[int, ...] = jaxrl.static((1,))
    optimizer: object = jaxrl.static(None)

    def init(self, env, key):
        action = self.position + self.noise * jax.random.uniform(key)
        return jnp.where(action > self.breaks_above, jnp.nan, action)

    def iterate(self, env, state, key, clock):
        return state, {"episode_return": state}

    def policy(self, state):
        return Constant(observation_space=jaxrl.Discrete(2), action_space=jaxrl.Box(-1, 1, (1,)), action=state)


class Target(probes.Probe):
    continuous: bool = True
    best: float = 0.3

    def step(self, key, state, action):
        return state, jaxrl.Step(state, -jnp.abs(action[0] - self.best), True)


POSITIONS = {"position": jaxrl.uniform(-1, 1)}


def optimize(space=POSITIONS, agent=Dial(), env=Target(), **arguments):  # noqa: B008
    defaults = {"trials": 8, "batch": 8, "steps": 2, "log_points": 2, "tile_width": 4, "progress": False}
    return jaxrl.optimize(agent, env, space, **defaults | arguments)


def positions(study):
    return np.array([trial.params["position"] for trial in study.trials])


def values(study):
    return [trial.value for trial in study.trials]


def test_batches_close_in_on_the_best_setting(monkeypatch):
    sizes = []

    def sweep(agent, env, configurations, **arguments):
        sizes.append(len(configurations))
        return jaxrl.sweep(agent, env, configurations, **arguments)

    monkeypatch.setattr(bridge, "sweep", sweep)
    study = optimize(trials=60)
    assert sizes == [8] * 7 + [4]
    misses = np.abs(positions(study) - 0.3)
    np.testing.assert_allclose(values(study), -misses, atol=1e-6)
    assert misses.min() < 0.03
    assert np.median(misses[30:]) < 0.25  # that of uniform draws is 0.5


def test_trials_with_the_same_settings_each_get_their_own_score():
    study = optimize({"position": [0, 0.5, -1], "noise": 0.0}, trials=16, batch=16)
    assert set(positions(study)) == {0, 0.5, -1}
    np.testing.assert_allclose(values(study), -np.abs(positions(study) - 0.3), atol=1e-6)


def test_a_trial_fails_if_any_of_its_seeds_diverges():
    agent = Dial(noise=0.5, breaks_above=0.25)
    study = optimize({"position": [-0.5, 0, 0.5]}, agent, trials=16, batch=16, seeds=16)
    states = {(trial.params["position"], trial.state) for trial in study.trials}
    assert states == {(-0.5, TrialState.COMPLETE), (0, TrialState.FAIL), (0.5, TrialState.FAIL)}


def test_ranking_by_area_under_the_curve():
    study = optimize(by="auc")
    np.testing.assert_allclose(values(study), positions(study), atol=1e-6)


def test_sampled_play_gives_the_value_where_it_is_clearly_the_better():
    study = optimize({"pace": jaxrl.uniform(1, 2)}, Scripted(greedy_share=-1.0), Lever())
    np.testing.assert_allclose(values(study), [2 * trial.params["pace"] for trial in study.trials], rtol=1e-5)
    assert {trial.user_attrs["ranked_by"] for trial in study.trials} == {"sampled_score"}


def test_the_search_follows_from_its_seed():
    first, again, other = (positions(optimize(search_seed=seed)) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()


def test_a_stored_study_goes_on_with_whole_numbers_tuples_and_functions(tmp_path):
    space = {
        "count": jaxrl.log_uniform(1, 100, integer=True),
        "learning_rate": jaxrl.log_uniform(1e-6, 1),
        "hidden": [(4, 4)],
        "optimizer": jaxrl.choice(optax.sgd),
    }
    for _ in range(2):
        storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(tmp_path / "log")))
        study = optuna.create_study(study_name="dial", storage=storage, direction="maximize", load_if_exists=True)
        optimize(space, study=study, trials=4)
    assert [trial.state for trial in study.trials] == [TrialState.COMPLETE] * 8
    best = study.best_trial
    assert best.distributions["count"] == optuna.distributions.IntDistribution(1, 100, log=True)
    assert best.distributions["learning_rate"].log
    assert best.user_attrs["settings"] == best.params | {"hidden": [4, 4], "optimizer": "sgd"}


def test_a_function_can_define_the_space():
    def space(trial):
        return {"position": trial.suggest_float("half", 0, 0.5) * 2} if trial.number % 2 else {}

    study = optimize(space)
    expected = [-abs(2 * trial.params.get("half", 0) - 0.3) for trial in study.trials]
    np.testing.assert_allclose(values(study), expected, atol=1e-6)


def test_the_batches_are_saved_as_one_sweep_and_the_same_call_trains_nothing_again(tmp_path):
    rows = []
    study = optimize(trials=8, batch=4, seeds=2, out=tmp_path, callback=rows.append)
    assert sorted({run for chunk in rows for run in chunk.run}) == list(range(16))
    saved = jaxrl.load(tmp_path, like=[Dial(), Target()])
    assert saved.configurations.position.tolist() == positions(study).tolist()
    assert saved.summary().configuration[0] == study.best_trial.user_attrs["configuration"]
    assert saved.policy().action == pytest.approx(study.best_params["position"])

    rows.clear()
    assert values(optimize(trials=8, batch=4, seeds=2, out=tmp_path, callback=rows.append)) == values(study)
    assert not rows
    assert values(optimize(trials=12, batch=4, seeds=2, out=tmp_path, callback=rows.append))[:8] == values(study)
    assert sorted({run for chunk in rows for run in chunk.run}) == list(range(16, 24))


def test_an_interrupted_search_goes_on_to_the_same_trials(tmp_path):
    space = POSITIONS | {"optimizer": optax.sgd}

    def fail_in_the_fourth_batch(rows):  # by when the sampler has left its random start
        if rows.run.max() >= 12:
            raise RuntimeError("The logger is down.")

    with pytest.raises(RuntimeError, match="logger"):
        optimize(space, trials=20, batch=4, out=tmp_path, callback=fail_in_the_fourth_batch)
    resumed = optimize(space, trials=20, batch=4, out=tmp_path)
    assert values(resumed) == values(optimize(space, trials=20, batch=4))
    assert len(jaxrl.load(tmp_path).runs) == 20


def test_an_error_leaves_no_trial_running():
    study = optuna.create_study(direction="maximize")
    with pytest.raises(jaxrl.InputError, match="position must be"):
        optimize(lambda trial: {"position": trial.number}, study=study)
    assert [trial.state for trial in study.trials] == [TrialState.FAIL] * 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"space": {"positon": [0, 1]}}, "did you mean 'position'"),
        ({"space": {"position": jaxrl.uniform(0, 1.01)}}, "position must be"),
        ({"space": {"env.best": [0, 1]}}, "easiest env.best"),
        ({"space": {"position": 0.5}}, "nothing to choose"),
        ({"space": [{"position": 0.5}]}, "dictionary of settings"),
        ({"agent": {"one": Dial(), "two": Dial()}}, "one agent and one environment"),
        ({"trials": 0}, "trials must be at least 1"),
        ({"batch": 0}, "batch must be at least 1"),
        ({"by": "loss"}, "measure 'loss'"),
        ({"strategy": "halving"}, "strategy has no effect"),
        ({"stepz": 1}, "did you mean 'steps'"),
        ({"search_seed": 1}, "search_seed has no effect"),
        ({"study": "name"}, "optuna.Study"),
        ({"study": optuna.create_study(direction="minimize")}, "maximize"),
    ],
)
def test_bad_input_is_refused_before_any_trial(arguments, message):
    study = optuna.create_study(direction="maximize")
    with pytest.raises(jaxrl.InputError, match=message):
        optimize(**{"study": study} | arguments)
    assert not study.trials
