"""The common sweep as a process of its own, which prints a line after each chunk. It takes one JSON argument."""

import itertools
import json
import os
import resource
import signal
import sys
import time

import jax

import jaxrl

PPO = {"agent": jaxrl.PPO(num_envs=8, rollout_steps=8, epochs=1, minibatches=2, hidden=(8,), normalize_obs=True)}
DQN = {"agent": jaxrl.DQN(num_envs=2, buffer_size=64, batch_size=8, learning_starts=16, hidden=(8,))}
NETWORKS = {"space": None, "env": "CartPole-v1", "tile_width": 1, "eval_episodes": 4}


def arguments(name):
    from tests.sweeps.common import STRATEGIES

    if name in STRATEGIES:
        return {"strategy": STRATEGIES[name]}
    return NETWORKS | {"ppo": PPO | {"steps": 6_400}, "dqn": DQN | {"steps": 1_000}}[name]


def main(out, name="plain", chunk=50, hold_at=None, die_in_save=None, file_limit=None, host=None, **changes):
    if host is not None:
        address, processes, index = host
        jax.distributed.initialize(
            address,
            processes,
            index,
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
            heartbeat_timeout_seconds=10,
        )
    from tests.sweeps import common

    def after_chunk(number, runner):
        os.write(1, b"chunk\n")
        time.sleep(0.005)  # so that a signal finds it at work
        if hold_at is not None and number >= hold_at:
            runner.trainer.stop.wait()

    saves, fsync = itertools.count(1), os.fsync

    def fsync_or_die(descriptor):
        if next(saves) == die_in_save:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
            os.kill(os.getpid(), signal.SIGKILL)
        fsync(descriptor)

    os.fsync = fsync_or_die
    if file_limit is not None:
        jax.config.update("jax_enable_compilation_cache", False)
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    with common.chunks_of(chunk, after_chunk):
        result = common.sweep(out=out, **arguments(name) | changes)
    best = result.policy()(result.env().observation_space.example()) if host else None
    print(json.dumps({"steps": result.timing.steps, "scores": result.runs.score.tolist(), "best": str(best)}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
