"""Does searching cleverly pay? PPO on Pendulum, with every winner judged on numbers that had no part in choosing it.

python benchmarks/search.py halving        # against the full search, and random search on the same budget
python benchmarks/search.py halving-wide   # the same with wider ranges and shorter runs, so that few do well
python benchmarks/search.py population     # against the same population left alone
"""

import argparse
import functools
import sys
from typing import Any

import pandas as pd

import jaxrl

ENV = "Pendulum-v1"
AGENT = jaxrl.PPO(hidden=(32, 32), normalize_rewards=True)
STEPS = 196_608
SPACE = {
    "learning_rate": jaxrl.log_uniform(1e-5, 3e-2),
    "gamma": jaxrl.uniform(0.8, 0.999),
    "gae_lambda": jaxrl.uniform(0.5, 1.0),
    "clip_eps": jaxrl.uniform(0.05, 0.5),
    "entropy_coef": jaxrl.log_uniform(1e-4, 0.3),
}
WIDE_SPACE = {
    "learning_rate": jaxrl.log_uniform(1e-6, 1e-1),
    "gamma": jaxrl.uniform(0.5, 0.999),
    "gae_lambda": jaxrl.uniform(0.0, 1.0),
    "clip_eps": jaxrl.log_uniform(0.01, 1.0),
    "entropy_coef": jaxrl.log_uniform(1e-4, 1.0),
}
CONFIGURATIONS = 64
MEMBERS = 16
FRESH_SEEDS = range(1_000, 1_008)
FRESH_EPISODES = 256


def halving(repeat: int, space: dict[str, Any] = SPACE, steps: int = STEPS) -> dict[str, float]:
    """Each search's winner, trained again on fresh seeds."""

    def search(samples: int, strategy: str | None = None) -> jaxrl.Result:
        draws = {"samples": samples, "sampler": "random", "search_seed": repeat}
        return jaxrl.sweep(AGENT, ENV, space, steps=steps, seeds=[repeat], strategy=strategy, **draws)

    full, halved = search(CONFIGURATIONS), search(CONFIGURATIONS, "halving")
    # Fewer samples are the first of the same draws, so the full search has trained them already.
    affordable = -(-halved.runs.steps.sum() // steps)
    ranked = full.summary().configuration
    winners = {
        "full": ranked.iloc[0],
        "halving": halved.summary().configuration.iloc[0],
        "random": ranked[ranked < affordable].iloc[0],
    }
    fresh = {
        number: jaxrl.train(full.agent(number), ENV, steps=steps, seeds=FRESH_SEEDS).summary().iqm.iloc[0]
        for number in set(winners.values())
    }
    share = halved.runs.steps.sum() / full.runs.steps.sum()
    return {name: fresh[number] for name, number in winners.items()} | {"halving's % of steps": 100 * share}


def population(repeat: int, steps: int = STEPS) -> dict[str, float]:
    """Each population's best policy, on fresh episodes."""

    def best(strategy: str | None) -> float:
        draws = {"samples": MEMBERS, "search_seed": repeat}
        result = jaxrl.sweep(AGENT, ENV, SPACE, steps=steps, seeds=[repeat], strategy=strategy, **draws)
        return jaxrl.evaluate(result.policy(), ENV, episodes=FRESH_EPISODES, seed=FRESH_SEEDS[0]).mean()

    return {"population": best("population"), "left alone": best(None)}


def main() -> None:
    wide = functools.partial(halving, space=WIDE_SPACE, steps=STEPS // 2)
    experiments = {"halving": halving, "halving-wide": wide, "population": population}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--repeats", type=int, default=6, help="searches, each with its own draws and seed")
    parser.add_argument("--steps", type=int, help="another budget for each run")
    arguments = parser.parse_args()
    budget = {"steps": arguments.steps} if arguments.steps else {}

    rows = []
    for repeat in range(arguments.repeats):
        rows.append(experiments[arguments.experiment](repeat, **budget))
        print(f"Repeat {repeat}:", {name: round(float(value)) for name, value in rows[-1].items()}, file=sys.stderr)
    table = pd.DataFrame(rows)
    print(pd.concat([table, table.agg(["mean", "median"])]).to_string(float_format="%.0f"))


if __name__ == "__main__":
    main()
