import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import jaxrl
from jaxrl.envs.registry import ENVIRONMENTS
from tests import probes
from tests.compiles import counting_compiles
from tests.masked import Dials

QUICK = ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1", "Catch-v0"]


class Walk(jaxrl.Env):
    """Deterministic, with dictionaries for observations, actions and info. It ends at 3, or is truncated."""

    max_steps: int | None = jaxrl.setting(4)

    @property
    def observation_space(self):
        return jaxrl.Dict({"cell": jaxrl.Discrete(4), "image": jaxrl.Box(0, 255, (6, 6), "uint8")})

    @property
    def action_space(self):
        return jaxrl.Dict({"move": jaxrl.Discrete(2), "tip": jaxrl.Box(-1, 1, (1,))})

    def reset(self, key):
        return 0, self.observe(jnp.int32(0))

    def step(self, key, state, action):
        state = state + action["move"]
        info = {"cell": state, "more": {"tip": action["tip"]}}
        return state, jaxrl.Step(self.observe(state), 1 + action["tip"][0], state == 3, info=info)

    def observe(self, state):
        return {"cell": state, "image": jnp.full((6, 6), 80 * state, jnp.uint8)}

    def draw(self, canvas, state):
        canvas.circle((state / 4, 0), 0.1)


# Gymnasium gives its own CartPole and Pendulum the same advice.
@pytest.mark.filterwarnings("error", "ignore:.*infinity", "ignore:.*symmetric and normalized")
@pytest.mark.parametrize(
    "env", [Walk(), *QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in ENVIRONMENTS if name not in QUICK)]
)
def test_passes_gymnasiums_checker_with_rendering(env):
    check_env(jaxrl.to_gymnasium(env, render_mode="rgb_array"))


def test_steps_as_gymnasiums_own_cartpole_does():
    ours, theirs = jaxrl.to_gymnasium("CartPole-v1"), gymnasium.make("CartPole-v1")
    theirs.reset()
    theirs.unwrapped.state = ours.reset(seed=0)[0].astype(float)
    terminated = False
    while not terminated:
        (obs, reward, terminated, truncated, _), expected = ours.step(1), theirs.step(1)
        np.testing.assert_allclose(obs, expected[0], atol=1e-5)
        assert (reward, terminated, truncated) == expected[1:4]


def test_a_time_limit_truncates_and_shows_the_last_observation():
    env = jaxrl.to_gymnasium(probes.Counter(), max_steps=2)
    assert env.reset() == (0, {})
    assert [env.step(0), env.step(0)] == [(1, 1, False, False, {}), (2, 1, False, True, {})]
    assert env.spec.max_episode_steps == 2


def test_a_seed_fixes_a_sequence_of_different_starts():
    env = jaxrl.to_gymnasium("CartPole-v1")

    def starts(seed):
        return [tuple(env.reset(seed=None if episode else seed)[0]) for episode in range(100)]

    assert starts(1) == starts(1)
    assert len({*starts(1), *starts(2)}) == 200


def test_every_step_draws_fresh_randomness():
    class Noise(probes.Probe):
        def step(self, key, state, action):
            return state, jaxrl.Step(state, jax.random.normal(key))

    env = jaxrl.to_gymnasium(Noise())
    env.reset(seed=0)
    rewards = [env.step(0)[1] for _ in range(400)]
    assert len(set(rewards)) > 395 and abs(np.mean(rewards)) < 0.2 and abs(np.std(rewards) - 1) < 0.2


def test_equal_environments_and_all_forms_of_an_action_share_one_compilation():
    compiled = []
    for action in (1, True, np.int64(1), np.array(1, np.uint8), jnp.int32(1)):
        with counting_compiles() as names:
            env = jaxrl.to_gymnasium(probes.Endless(max_steps=123))
            env.reset()
            env.step(action)
        compiled.append(bool(names))
    assert compiled == [True, False, False, False, False]


def test_environments_that_differ_in_a_setting_are_told_apart():
    envs = [jaxrl.to_gymnasium(probes.Counter(max_steps=limit)) for limit in (1, 2)]
    for env in envs:
        env.reset()
    assert [env.step(0)[3] for env in envs] == [True, False]


def test_a_pickled_copy_goes_on_where_the_original_was():
    env = jaxrl.to_gymnasium("CartPole-v1")
    env.reset(seed=0)
    assert data_equivalence(pickle.loads(pickle.dumps(env)).step(1), env.step(1), exact=True)


def test_a_frame_shows_the_current_state():
    env = jaxrl.to_gymnasium(Walk(), render_mode="rgb_array")
    env.reset()
    before = env.render()
    env.step({"move": 1, "tip": [0.0]})
    np.testing.assert_array_equal(env.render(), Walk().render(jaxrl.EnvState(np.int32(1), np.int32(1))))
    assert (before != env.render()).any()


@pytest.mark.parametrize(
    ("env", "action", "message"),
    [
        ("CartPole-v1", 2, "integer from 0 to 1"),
        ("CartPole-v1", -1, "integer from 0 to 1"),
        ("CartPole-v1", 0.5, "integer from 0 to 1"),
        ("CartPole-v1", [0, 1], "shape"),
        ("CartPole-v1", "left", "numbers"),
        ("Pendulum-v1", 0.5, r"shape \(1,\)"),
        (Walk(), {"move": 1}, "dictionary"),
    ],
)
def test_a_wrong_action_is_refused(env, action, message):
    env = jaxrl.to_gymnasium(env)
    env.reset()
    with pytest.raises(jaxrl.InputError, match=message):
        env.step(action)


def test_other_misuse_is_refused():
    with pytest.raises(gymnasium.error.ResetNeeded):
        jaxrl.to_gymnasium("CartPole-v1").step(0)
    with pytest.raises(jaxrl.InputError, match="no options"):
        jaxrl.to_gymnasium("CartPole-v1").reset(options={"low": -0.1})
    with pytest.raises(jaxrl.InputError, match="render_mode 'human'"):
        jaxrl.to_gymnasium("CartPole-v1", render_mode="human")
    with pytest.raises(jaxrl.InputError, match="did you mean 'SameStep'"):
        jaxrl.to_gymnasium_vector("CartPole-v1", 2, autoreset_mode="same_step")
    with pytest.raises(jaxrl.InputError, match="num_envs must be at least 1"):
        jaxrl.to_gymnasium_vector("CartPole-v1", 0)


def marked(info):
    """The entries of a vector info that its masks say exist."""
    masks = {name: info[f"_{name}"] for name in info if f"_{name}" in info and info[f"_{name}"].any()}
    return {
        name: (mask, marked(info[name]) if isinstance(info[name], dict) else list(info[name][mask]))
        for name, mask in masks.items()
    }


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_vector_form_matches_gymnasiums_own_in_each_mode(mode):
    ours = jaxrl.to_gymnasium_vector(Walk(), 3, autoreset_mode=mode)
    theirs = SyncVectorEnv([lambda: jaxrl.to_gymnasium(Walk())] * 3, autoreset_mode=mode)
    assert ours.metadata["autoreset_mode"] is mode
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert data_equivalence(ours.reset(), theirs.reset(), exact=True)

    ours.action_space.seed(0)
    endings = np.zeros(2)
    for _ in range(30):
        action = ours.action_space.sample()
        (*step, info), (*expected, expected_info) = ours.step(action), theirs.step(action)
        assert data_equivalence(step, expected, exact=True)
        np.testing.assert_equal(marked(info), marked(expected_info))
        endings += np.sum(step[2:], axis=1)
        if mode is AutoresetMode.DISABLED and (done := step[2] | step[3]).any():
            with pytest.raises(gymnasium.error.ResetNeeded):
                ours.step(action)
            resets = (env.reset(options={"reset_mask": done}) for env in (ours, theirs))
            assert data_equivalence(*resets, exact=True)
    assert endings.all()


def test_the_vector_form_resets_on_the_next_step_by_default_and_never_replays_a_start():
    env = jaxrl.to_gymnasium_vector("CartPole-v1", 64, max_steps=1)
    assert env.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    first = env.reset(seed=0)[0]
    observations = [env.step(np.zeros(64, int))[0] for _ in range(4)]
    starts = np.concatenate([first, *observations[1::2]])
    assert np.abs(starts).max() <= 0.05 and len(np.unique(starts, axis=0)) == 3 * 64
    np.testing.assert_array_equal(env.reset(seed=0)[0], first)

    listed = env.reset(seed=list(range(64)))[0]
    np.testing.assert_array_equal(listed[7], jaxrl.to_gymnasium("CartPole-v1").reset(seed=7)[0])


def test_gymnasiums_vector_wrappers_count_episodes_rightly():
    env = jaxrl.to_gymnasium_vector(probes.Counter(max_steps=4), 2)
    env = gymnasium.wrappers.vector.RecordEpisodeStatistics(env)
    env.reset()
    for _ in range(14):
        env.step([0, 0])
    assert list(env.return_queue) == list(env.length_queue) == [4] * 6


def test_the_vector_form_draws_each_copy_and_refuses_bad_input():
    env = jaxrl.to_gymnasium_vector(Walk(), 3, render_mode="rgb_array")
    env.reset()
    env.step({"move": [0, 1, 0], "tip": np.zeros((3, 1))})
    still, moved, also_still = env.render()
    assert (still == also_still).all() and (still != moved).any()

    for misuse, message in [
        (lambda: env.step({"move": [0, 1], "tip": np.zeros((3, 1))}), r"shape \(3,\)"),
        (lambda: env.step({"move": [0, 2, 0], "tip": np.zeros((3, 1))}), "from 0 to 1"),
        (lambda: env.reset(seed=[1, 2]), "one for each of the 3"),
        (lambda: env.reset(options={"reset_mask": [0, 1, 0]}), "3 booleans"),
        (lambda: env.reset(options={"mask": [True] * 3}), "did you mean 'reset_mask'"),
    ]:
        with pytest.raises(jaxrl.InputError, match=message):
            misuse()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks safely.")
def test_a_fork_after_a_step_names_spawn_instead_of_hanging():
    worker = [sys.executable, Path(__file__).with_name("forking_worker.py")]
    before, after, spawned = subprocess.run(worker, capture_output=True, text=True, timeout=300).stdout.splitlines()
    assert before == spawned == "stepped (1, 10, 5, 1)"
    assert 'context="spawn"' in after


def test_multi_discrete_spaces_and_masks_come_through():
    env = jaxrl.to_gymnasium(Dials())
    assert env.reset(seed=0)[0] in env.observation_space
    assert env.action_space == env.observation_space["dials"] == gymnasium.spaces.MultiDiscrete([2, 3])
    obs = env.step([1, 2])[0]
    assert obs["dials"].tolist() == [1, 2]
    assert obs["action_mask"].dtype == bool and obs["action_mask"].tolist() == [True, False, True, True, False]
    for action in ([2, 0], [0, -1], [0.5, 1.0], [1]):
        with pytest.raises(jaxrl.InputError, match="An action must be"):
            env.step(action)

    envs = jaxrl.to_gymnasium_vector(Dials(), 2)
    envs.reset(seed=0)
    obs = envs.step(np.array([[1, 2], [1, 1]]))[0]
    assert obs in envs.observation_space and obs["action_mask"][:, 3].tolist() == [True, False]
