"""How the archives in this folder were written. It needs jaxrl 0.1.0, and never replaces an archive.

    PYTHONPATH=CHECKOUT_OF_0.1.0 taskset -c 0 python write.py

On one core the runs train in turn, so the interruption leaves the first finished and the last half done. Each archive
holds `finished/`, `interrupted/`, `policy.safetensors` (of the last finished run) and `expected.npz`.
"""

import importlib.metadata
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from cases import CASES, play

import jaxrl
from jaxrl.envs.registry import ENVIRONMENTS
from tests.sweeps.common import assert_same_runs, chunks_of, interrupted

TIMES, BATCH = 3, 24


def draw_observations(space, generator):
    if isinstance(space, jaxrl.Dict):
        return {name: draw_observations(part, generator) for name, part in space.spaces.items()}
    if isinstance(space, jaxrl.Discrete):
        return generator.integers(space.n, size=(TIMES, BATCH), dtype=np.int32)
    drawn = generator.normal(0, 1, (TIMES, BATCH, *space.shape))
    return np.clip(drawn.round(1), space.low, space.high).astype(space.dtype)


def write_case(case, folder):
    chunks = []
    with chunks_of(1, lambda number, _: chunks.append(number)):
        finished = case.sweep(folder / "finished")
    interrupted(lambda: case.sweep(folder / "interrupted"), at_chunk=int(0.8 * len(chunks)), iterations=1)
    resumed = case.sweep(shutil.copytree(folder / "interrupted", folder / "resumed"))
    assert_same_runs(resumed, finished)
    assert 0 < resumed.timing.steps < finished.timing.steps / 3
    shutil.rmtree(folder / "resumed")
    if case.init_from is not None:
        shutil.rmtree(folder / case.init_from)

    run = finished.runs.query("status == 'finished'").run.iloc[-1]
    policy = finished.policy(run)
    policy.save(folder / "policy.safetensors")
    observations = draw_observations(policy.observation_space, np.random.default_rng(0))
    named = observations if isinstance(observations, dict) else {"": observations}
    np.savez(
        folder / "expected.npz",
        run=run,
        remaining_steps=resumed.timing.steps,
        greedy=play(policy, observations, is_sampled=False),
        sampled=play(policy, observations, is_sampled=True),
        **{f"obs/{name}": array for name, array in named.items()},
    )


def write_environments(folder):
    """A sweep over every built-in environment that was killed before it had trained."""
    with mock.patch("jaxrl.sweeps.execution._train", side_effect=SystemExit):
        try:
            jaxrl.train(jaxrl.A2C(hidden=()), list(ENVIRONMENTS), steps=256, out=folder, progress=False)
        except SystemExit:
            return


def write_outputs(folder):
    """What is written for people to look at. Later releases must know it for their own."""
    result = CASES["sarsa"].sweep(folder / "sweep")
    result.report(folder / "report.html")
    jaxrl.animate(result.policy(), result.env()).save(folder / "policy.gif")
    jaxrl.animate(None, "CartPole-v1", max_steps=3).save(folder / "cartpole.gif")
    jaxrl.animate_values(result.env(), gamma=0.5).save(folder / "values.gif")
    jaxrl.bench([], ["Pits-v0"], copies=[4], seconds=0.02).save(folder)
    shutil.rmtree(folder / "sweep")


def archive(name, write):
    path = Path(__file__).with_name(f"{name}.zip")
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder))
            shutil.make_archive(str(path.with_suffix("")), "zip", folder)
        print(f"Wrote {path.name}", flush=True)


if __name__ == "__main__":
    assert importlib.metadata.version("jaxrl") == "0.1.0"
    for name, case in CASES.items():
        archive(name, lambda folder, case=case: write_case(case, folder))
    archive("environments", write_environments)
    archive("outputs", write_outputs)
