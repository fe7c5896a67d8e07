"""Stable-Baselines3's PPO on CartPole-v1, with the settings and budget of RL Baselines3 Zoo.

    python benchmarks/stable_baselines.py zoo        Gymnasium's CartPole; nothing of jaxrl is imported
    python benchmarks/stable_baselines.py adapter    jaxrl's CartPole, through jaxrl.to_gymnasium

The last line printed is JSON: the mean return of 100 greedy episodes, and the seconds that each phase took.
Needs `pip install stable-baselines3`.
"""

import argparse
import functools
import json
import time
from collections.abc import Callable
from typing import Any

ENV = "CartPole-v1"
EPISODES = 100
# From the Zoo's hyperparams/ppo.yml. Its "lin_" schedules fall to 0 with the share of training that is left.
STEPS = 100_000
NUM_ENVS = 8
SETTINGS: dict[str, Any] = {
    "n_steps": 32,
    "batch_size": 256,
    "gae_lambda": 0.8,
    "gamma": 0.98,
    "n_epochs": 20,
    "ent_coef": 0.0,
    "learning_rate": lambda left: 0.001 * left,
    "clip_range": lambda left: 0.2 * left,
}


def env_factory(use: str) -> Callable[[], Any]:
    if use == "adapter":
        from jaxrl import to_gymnasium

        return functools.partial(to_gymnasium, ENV)
    import gymnasium

    return functools.partial(gymnasium.make, ENV)


def run(use: str, seed: int, threads: int | None) -> dict[str, Any]:
    began = time.perf_counter()
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    make_env = env_factory(use)
    if threads is not None:
        torch.set_num_threads(threads)
    imported = time.perf_counter()

    envs = make_vec_env(make_env, NUM_ENVS, seed=seed)
    model = stable_baselines3.PPO("MlpPolicy", envs, seed=seed, device="cpu", **SETTINGS).learn(STEPS)
    trained = time.perf_counter()

    # A copy for each episode, as jaxrl evaluates, on seeds that training did not use.
    fresh = make_vec_env(make_env, EPISODES, seed=seed + NUM_ENVS)
    score, _ = evaluate_policy(model, fresh, n_eval_episodes=EPISODES, deterministic=True)
    evaluated = time.perf_counter()

    return {
        "use": use,
        "score": float(score),
        "episodes": EPISODES,
        "steps": model.num_timesteps,
        "import_seconds": round(imported - began, 3),
        "training_seconds": round(trained - imported, 3),
        "evaluation_seconds": round(evaluated - trained, 3),
        "threads": torch.get_num_threads(),
        "stable_baselines3": stable_baselines3.__version__,
        "torch": torch.__version__,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("use", choices=["zoo", "adapter"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, help="for PyTorch; its own choice if left out")
    print(json.dumps(run(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
