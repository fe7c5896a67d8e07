"""Times what surrounds training, at three sizes, to show that none grows faster than its job.

python benchmarks/features.py
"""

import functools
import io
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import jaxrl
from compare import seconds

Timings = Iterator[tuple[str, float]]
CARTPOLE = "CartPole-v1"


def compiled_seconds(work: Callable[[], Any]) -> float:
    work()
    return seconds(work)


def command(*words: Any) -> float:
    line = [sys.executable, "-m", "jaxrl", *map(str, words)]
    return seconds(lambda: subprocess.run(line, capture_output=True, check=True))


def drawn(plot: Callable[..., Any]) -> None:
    figure = Figure()
    plot(ax=figure.subplots())
    figure.savefig(io.BytesIO(), format="png")


def around_a_sweep(runs: int, folder: Path) -> Timings:
    def grid(configurations: int) -> dict[str, Any]:
        return {"learning_rate": np.linspace(0.01, 1, configurations // 10), "epsilon": np.linspace(0.05, 0.5, 10)}

    task = "q-learning", "FrozenLake-v1"
    jaxrl.dry_run(*task, grid(20), steps=1)
    yield "Planning a grid of N configurations", seconds(lambda: jaxrl.dry_run(*task, grid(runs), steps=2_000))
    sweep = functools.partial(jaxrl.sweep, *task, grid(runs // 10), steps=2_000, seeds=10, progress=False)
    yield "Training N runs of 2,000 steps", compiled_seconds(sweep)
    yield "The same with out=", seconds(lambda: sweep(out=folder))
    yield "Resuming it, finished", seconds(lambda: sweep(out=folder))
    yield "load(folder).runs", seconds(lambda: jaxrl.load(folder).runs)
    result = jaxrl.load(folder)
    yield "summary()", seconds(result.summary)
    yield "curves", seconds(lambda: result.curves)
    yield "plot()", seconds(lambda: drawn(result.plot))
    yield "heatmap()", seconds(lambda: drawn(functools.partial(result.heatmap, "learning_rate", "epsilon")))
    yield "exact()", seconds(result.exact)
    yield "jaxrl report", command("report", folder)


def around_a_policy(count: int, folder: Path) -> Timings:
    policy, obs = jaxrl.train("ppo", CARTPOLE, progress=False).policy(), np.zeros(4, np.float32)
    yield "evaluate, N / 10 episodes", compiled_seconds(lambda: jaxrl.evaluate(policy, CARTPOLE, episodes=count // 10))
    policy.save(file := folder / "policy.safetensors")
    yield "jaxrl eval, N / 10 episodes", command("eval", file, CARTPOLE, "--episodes", count // 10)
    policy(obs)
    yield "policy(obs), N calls", count * seconds(lambda: policy(obs), count)

    env = jaxrl.to_gymnasium("Pendulum-v1")
    env.reset(seed=0)
    env.step(push := np.ones(1, np.float32))
    yield "The Gymnasium adapter, N steps", count * seconds(lambda: env.step(push), count)

    side = round(count**0.5)
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    (map_file := folder / "map.txt").write_text("\n".join(rows))
    yield "solve, N slippery cells", compiled_seconds(lambda: np.asarray(jaxrl.solve(jaxrl.make(map_file, slip=0.2)).q))
    yield "jaxrl solve, the same", command("solve", map_file, "slip=0.2")
    endless = jaxrl.make(CARTPOLE, max_steps=count // 100)
    yield "A GIF of N / 100 steps", compiled_seconds(lambda: jaxrl.animate(policy, endless).save(folder / "play.gif"))


def saving() -> None:
    sweep = functools.partial(jaxrl.train, jaxrl.PPO(), CARTPOLE, steps=131_072, seeds=64, progress=False)
    sweep(steps=1)
    with tempfile.TemporaryDirectory() as folder:
        turns = [(seconds(sweep), seconds(functools.partial(sweep, out=Path(folder, str(turn))))) for turn in range(3)]
    print("\n64 PPO runs take {:.2f} s, and {:.2f} s with out=.".format(*np.median(turns, axis=0)))


def main() -> None:
    sizes, table = (1_000, 10_000, 100_000), {}
    for size in sizes:
        for timings in (around_a_sweep, around_a_policy):
            with tempfile.TemporaryDirectory() as folder:
                for name, taken in timings(size, Path(folder)):
                    table.setdefault(name, []).append(f"{taken:.2f}")
    print(f"| Seconds, for N = | {' | '.join(f'{size:,}' for size in sizes)} |\n|---|---|---|---|")
    for name, cells in table.items():
        print(f"| {name} | {' | '.join(cells)} |")
    saving()


if __name__ == "__main__":
    main()
