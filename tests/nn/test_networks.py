"""The plain, convolutional and recurrent networks."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl import nn
from jaxrl.nn import convolution, layer_norm, relu, tanh

KEY = jax.random.key(0)
Y = (nn.Head("y"),)


def layer(kernel, bias, **more):
    return jax.tree.map(np.float32, {"kernel": np.array(kernel), "bias": np.array(bias), **more})


def random_like(shapes):
    generator = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: generator.normal(size=leaf.shape).astype(np.float32), shapes)


def test_a_network_joins_a_dictionary_in_the_order_of_its_names():
    params = {"layers": [layer([[1, -1], [10, 0]], [0, 1]), layer([[2], [100]], [0.5])]}
    inputs = {"b": np.float32([[1], [0]]), "a": np.float32([[3], [-2]])}
    carry, outputs = nn.MLP(heads=Y, hidden=2, activation="relu")(params, (), inputs)
    assert carry == ()
    np.testing.assert_allclose(outputs["y"], [26.5, 300.5])
    np.testing.assert_allclose(outputs["features"]["layer_0"], [[13, 0], [0, 3]])


def test_swish_is_silu():
    params, inputs = {"layers": [layer([[1]], [0]), layer([[1]], [0])]}, np.float32([[2]])
    _, outputs = nn.MLP(heads=Y, hidden=1, activation=jaxrl.PPO(activation="swish").activation)(params, (), inputs)
    assert outputs["y"][0] == pytest.approx(2 / (1 + math.exp(-2)))


def test_an_extra_head_reads_the_same_torso_and_leaves_the_other_weights_as_they_were():
    mlp, inputs = nn.MLP(heads=Y, hidden=3), np.ones((4, 2), np.float32)
    plain = nn.Towers({"actor": mlp, "critic": mlp.replace(heads=[nn.Head("value")])})
    network = plain.with_head("extra", 5)
    before, params = (jax.jit(one.init_params)(KEY, inputs) for one in (plain, network))
    _, outputs = network(params, network.init_carry(), inputs)
    assert set(outputs["features"]) == {"actor_layer_0", "critic_layer_0"}
    extra = params["actor"]["layers"].pop()
    np.testing.assert_allclose(outputs["extra"], outputs["features"]["actor_layer_0"] @ extra["kernel"], atol=1e-6)
    jax.tree.map(np.testing.assert_array_equal, params, before)
    with pytest.raises(jaxrl.InputError, match="names of their own"):
        plain.with_head("y")


def test_dormant_units_are_those_far_quieter_than_their_layer():
    assert nn.dormant_fraction(np.float32([[0, 1, -3, 0.01], [0, 2, 0, 0]])) == 0.5


def test_layer_norm_comes_before_the_nonlinearity():
    first = layer([[1, 3]], [0, 0], scale=np.array([5, 2]), shift=np.array([0, 1]))
    network = nn.MLP(heads=Y, hidden=2, activation="relu", layer_norm=True)
    _, outputs = network({"layers": [first, layer([[1], [1]], [0])]}, (), np.float32([[1], [100], [-1], [0]]))
    np.testing.assert_allclose(outputs["y"], [3, 3, 5, 1], rtol=1e-5)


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
    network = nn.GRU(heads=Y, hidden=(), memory_size=1)
    memory, outputs = jax.jit(network)(params, np.float32([[0.4]]), np.float32([[1]]))
    expected = 0.75 * 0.4 + 0.25 * math.tanh(0.5)
    np.testing.assert_allclose([memory[0, 0], outputs["y"][0]], [expected, 10 * expected + 1], rtol=1e-5)


def test_unrolling_equals_stepping_with_memory_cleared_after_each_end():
    network = nn.GRU(heads=[nn.Head("y", 2)], hidden=3, memory_size=4)
    params, inputs, carry = random_like(
        (jax.eval_shape(network.init_params, KEY, np.zeros((1, 3))), np.zeros((5, 2, 3)), np.zeros((2, 4)))
    )
    done = np.array([[0, 1, 0, 0, 0], [0, 0, 0, 1, 0]], bool).T
    quick, general = (jax.jit(kind.unroll)(network, params, carry, inputs, done)["y"] for kind in (nn.GRU, nn.Network))
    step = jax.jit(network)
    for time in range(5):
        carry, outputs = step(params, carry, inputs[time])
        np.testing.assert_allclose([quick[time], general[time]], [outputs["y"]] * 2, atol=1e-5)
        carry = np.where(done[time, :, None], 0, carry)
