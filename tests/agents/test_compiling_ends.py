"""Programs that can stall the compiler. Each compiles in a process of its own, since only that can be stopped."""

import subprocess
import sys

PRELUDE = """
import jax, jax.numpy as jnp, jaxrl
jax.config.update("jax_enable_compilation_cache", False)
"""


def output_of(code):
    command = [sys.executable, "-c", PRELUDE + code]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=200).stdout.strip()


def test_a_draw_from_a_key_that_was_split_many_times_compiles_inside_a_stack():
    code = """
from jaxrl.core import keys

def shifted(key, rows, splits):
    for _ in range(splits):
        key = keys.split(key)[1]
    return jnp.stack([2 * rows[:, 0], rows[:, 1], rows[:, 2]], axis=1) + jax.random.normal(key, (67,))[64:]

for splits in range(3, 9):  # which of these XLA fuses into one loop varies
    arguments = keys.seed_key(0), jnp.ones((128, 64)), splits
    print(jnp.allclose(jax.jit(shifted, static_argnums=2)(*arguments), shifted(*arguments), atol=1e-5))
"""
    assert output_of(code).split() == ["True"] * 6


def test_a_noisy_dueling_network_trains():
    code = """
agent = jaxrl.DQN(noisy=True, dueling=True, learning_starts=10)
state, _ = jaxrl.fit(agent, "CartPole-v1", jax.random.key(0), steps=30)
print(state.optimizer.updates)
"""
    assert output_of(code) == "3"
