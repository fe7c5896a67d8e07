"""The plain, convolutional and recurrent networks."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl.nn import convolution
from jaxrl.nn.networks import Network, layer_norm, relu, tanh
from jaxrl.nn.recurrent import RecurrentNetwork

KEY = jax.random.key(0)


def layer(kernel, bias, **more):
    return jax.tree.map(np.float32, {"kernel": np.array(kernel), "bias": np.array(bias), **more})


def random_like(shapes):
    generator = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: generator.normal(size=leaf.shape).astype(np.float32), shapes)


def test_a_network_joins_a_dictionary_in_the_order_of_its_names():
    params = {"layers": [layer([[1, -1], [10, 0]], [0, 1]), layer([[2], [100]], [0.5])]}
    inputs = {"b": np.float32([[1], [0]]), "a": np.float32([[3], [-2]])}
    np.testing.assert_allclose(Network(outputs=1, hidden=2, activation="relu")(params, inputs), [[26.5], [300.5]])


def test_layer_norm_comes_before_the_nonlinearity():
    first = layer([[1, 3]], [0, 0], scale=np.array([5, 2]), shift=np.array([0, 1]))
    network = Network(outputs=1, hidden=2, activation="relu", layer_norm=True)
    outputs = network({"layers": [first, layer([[1], [1]], [0])]}, np.float32([[1], [100], [-1], [0]]))
    np.testing.assert_allclose(outputs[:, 0], [3, 3, 5, 1], rtol=1e-5)


def plain_layer_norm(features, scale, shift):
    return jax.nn.standardize(features, epsilon=1e-6) * scale + shift


@pytest.mark.parametrize(
    ("ours", "reference", "shapes"),
    [(tanh, jnp.tanh, [(5,)]), (relu, jax.nn.relu, [(5,)]), (layer_norm, plain_layer_norm, [(5, 12), (12,), (12,)])],
)
def test_gradients_equal_those_of_the_plain_functions(ours, reference, shapes):
    arguments = random_like([np.zeros(shape) for shape in shapes])
    gradients = [jax.jit(jax.grad(lambda x, f=f: jnp.sin(f(*x)).sum()))(arguments) for f in (ours, reference)]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), *gradients)


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (4, 3), (8, 2)])
def test_the_convolution_of_a_cpu_equals_that_of_an_accelerator(monkeypatch, side, stride):
    maps, weights = random_like((np.zeros((2, 7, 5, 3)), layer(np.zeros((side * side * 3, 4)), np.zeros(4))))

    def outputs_and_gradients(is_cpu):
        monkeypatch.setattr(convolution, "on_cpu", lambda: is_cpu)

        def both(maps, weights):
            outputs, backward = jax.vjp(lambda *x: convolution.convolve(*x, side, stride), maps, weights)
            return outputs, backward(jnp.cos(outputs))

        with jax.default_matmul_precision("highest"):
            return jax.jit(both)(maps, weights)

    ours, expected = outputs_and_gradients(True), outputs_and_gradients(False)
    assert ours[0].shape == (2, math.ceil(7 / stride), math.ceil(5 / stride), 4)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-4), ours, expected)


def test_a_torso_convolves_each_image_and_passes_the_rest_on():
    inputs = {"grey": np.zeros((2, 9, 6)), "frames": np.zeros((2, 4, 4, 3, 2)), "speed": np.zeros((2, 3))}
    torso = jaxrl.ConvTorso(channels=(4, 5), kernels=(3, 2), strides=(2, 1))
    params = jax.eval_shape(torso.init, KEY, inputs)
    assert [[one["kernel"].shape for one in layers] for layers in params] == [[(54, 4), (16, 5)], [(9, 4), (16, 5)]]
    shapes = {name: part.shape for name, part in jax.eval_shape(torso.apply, params, inputs).items()}
    assert shapes == {"grey": (2, 5, 3, 5), "frames": (2, 2, 2, 5), "speed": (2, 3)}


def test_a_torso_refuses_what_it_cannot_use():
    with pytest.raises(jaxrl.InputError, match="strides must have one entry, or one for each of the 2"):
        jaxrl.ConvTorso(strides=(1, 2, 2))
    with pytest.raises(jaxrl.InputError, match="at least one layer"):
        jaxrl.ConvTorso(channels=())
    with pytest.raises(jaxrl.InputError, match="a height and a width"):
        jaxrl.fit(jaxrl.PPO(network=jaxrl.ConvTorso()), "CartPole-v1", KEY, steps=1)


def test_one_step_of_the_recurrent_unit():
    # The reset gate is 1/2, the keep gate 3/4, and the candidate tanh(0.1 + 2 * 0.4 / 2).
    params = {
        "from_input": layer([[0, math.log(3), 0.1]], [0, 0, 0]),
        "from_memory": layer([[0, 0, 2]], [0, 0, 0]),
        "layers": [layer([[10], [1]], [0])],
    }
    network = RecurrentNetwork(outputs=1, hidden=(), memory_size=1)
    memory, outputs = jax.jit(network.step)(params, np.float32([[0.4]]), np.float32([[1]]))
    expected = 0.75 * 0.4 + 0.25 * math.tanh(0.5)
    np.testing.assert_allclose([memory[0, 0], outputs[0, 0]], [expected, 10 * expected + 1], rtol=1e-5)


def test_unrolling_equals_stepping_with_memory_cleared_after_each_end():
    network = RecurrentNetwork(outputs=2, hidden=3, memory_size=4)
    params, inputs, memory = random_like(
        (jax.eval_shape(network.init, KEY, np.zeros((1, 3))), np.zeros((5, 2, 3)), np.zeros((2, 4)))
    )
    done = np.array([[0, 1, 0, 0, 0], [0, 0, 0, 1, 0]], bool).T
    unrolled = jax.jit(network.unroll)(params, memory, inputs.reshape(10, 3), done).reshape(5, 2, 2)
    step = jax.jit(network.step)
    for time in range(5):
        memory, outputs = step(params, memory, inputs[time])
        np.testing.assert_allclose(unrolled[time], outputs, atol=1e-5)
        memory = np.where(done[time, :, None], 0, memory)
