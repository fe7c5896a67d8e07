"""The fused kernels beside the plain path: whether they agree, and how long each takes."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl import nn
from jaxrl.benchmarking.calibration import calibrated
from jaxrl.core.compiling import jit, on_cpu

TOLERANCE = 2**-11  # of an array's largest entry: the rounding of one TF32 number


class Case(NamedTuple):
    sizes: tuple[int, ...]  # of the inputs, the hidden layers and the outputs
    activation: str
    runs: int
    batch: int


CASES = (
    Case((4, 64, 64, 2), "tanh", 2048, 128),
    Case((4, 64, 64, 2), "tanh", 1, 65_536),
    Case((23, 256, 256, 1), "relu", 256, 256),
    Case((61, 100, 128, 50, 17), "relu", 64, 1000),
)
INTERPRETED_CASES = (Case((3, 8, 2), "relu", 1, 32),)


def kernel_jobs(seconds: float) -> Iterator[Callable[[], dict[str, Any]]]:
    for case in INTERPRETED_CASES if on_cpu() else CASES:
        yield functools.partial(_compare, case, seconds)


def _compare(case: Case, seconds: float) -> dict[str, Any]:
    heads = (nn.Head("y", case.sizes[-1]),)
    plain = nn.MLP(heads=heads, hidden=case.sizes[1:-1], activation=case.activation, precision="high")
    exact, fused = plain.replace(precision="highest"), plain.replace(fused=True)
    arguments = _draw(exact, case)
    pairs = zip(*(jax.tree.leaves(_passes(network, *arguments)) for network in (fused, exact)))
    error = float(jnp.max(jnp.array([jnp.abs(got - right).max() / jnp.abs(right).max() for got, right in pairs])))

    def timed(network: nn.MLP) -> float:
        steps, elapsed, _ = calibrated(lambda n: jax.block_until_ready(_descend(network, *arguments, n)), seconds)
        return elapsed / steps

    return case._asdict() | {
        "sizes": "-".join(map(str, case.sizes)),
        "error": error,
        "agrees": error <= TOLERANCE,
        "plain_seconds": timed(plain),
        "fused_seconds": timed(fused),
    }


@functools.partial(jit, static_argnums=1)
def _draw(network: nn.MLP, case: Case) -> tuple[Any, Array, Array]:
    """For each run: parameters, inputs, and a gradient to the outputs."""

    def draw(key: Array) -> tuple[Any, Array, Array]:
        inputs_key, outputs_key, *keys = jax.random.split(key, 1 + len(case.sizes))
        inputs = hidden = jax.random.normal(inputs_key, (case.batch, case.sizes[0]), jnp.float32)
        by_outputs = jax.random.normal(outputs_key, (case.batch, case.sizes[-1]), jnp.float32)
        layers = []
        for key, rows, columns in zip(keys, case.sizes, case.sizes[1:]):
            weights = jax.random.normal(key, (rows + 1, columns), jnp.float32) / rows**0.5
            layers.append({"kernel": weights[1:], "bias": weights[0]})
        for layer in layers[:-1] if case.activation == "relu" else ():  # at its kink, any rounding changes the slope
            sums = nn.dense(layer, hidden, network.precision)
            hidden, by_outputs = nn.relu(sums), by_outputs * (jnp.abs(sums).min(axis=1, keepdims=True) > 1e-4)
        return {"layers": layers}, inputs, by_outputs

    return jax.vmap(draw)(jax.random.split(jax.random.key(0), case.runs))


@jit
def _passes(network: nn.MLP, params: Any, inputs: Array, by_outputs: Array) -> tuple[Array, Any, Array]:
    """Each run's outputs, and its gradients to the parameters and to the inputs."""

    def both(params: Any, inputs: Array, by_outputs: Array) -> tuple[Array, Any, Array]:
        outputs, backward = jax.vjp(lambda params, inputs: network(params, (), inputs)[1]["y"], params, inputs)
        return outputs, *backward(by_outputs)

    return jax.vmap(both)(params, inputs, by_outputs)


@jit
def _descend(network: nn.MLP, params: Any, inputs: Array, targets: Array, steps: int) -> Any:
    """Steps of gradient descent on a squared error, each a forward and a backward pass."""

    def loss(params: Any, inputs: Array, targets: Array) -> Array:
        return jnp.mean((network(params, (), inputs)[1]["y"] - targets) ** 2)

    def step(_: Array, params: Any) -> Any:
        gradient = jax.vmap(jax.grad(loss))(params, inputs, targets)
        return jax.tree.map(lambda value, slope: value - 1e-3 * slope, params, gradient)

    return jax.lax.fori_loop(0, steps, step, params)
