"""Steps an AsyncVectorEnv of forked workers before JAX has run here, and again after. Prints what came of each."""

import functools

import gymnasium
import numpy as np

import jaxrl

make = functools.partial(jaxrl.to_gymnasium, "Catch-v0", max_steps=5)


def try_workers(context):
    envs = gymnasium.vector.AsyncVectorEnv([make], context=context)
    try:
        envs.reset(seed=0)
        print("stepped", envs.step(np.array([1]))[0].shape)
    except jaxrl.InputError as error:
        print(error)
    envs.close(terminate=True)


if __name__ == "__main__":
    try_workers("fork")
    env = make()
    env.reset(seed=0)
    env.step(0)
    try_workers("fork")
    try_workers("spawn")
