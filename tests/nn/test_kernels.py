"""The fused kernels against the plain path, in Pallas's interpreter with race detection, or on a Hopper card."""

import functools
import itertools
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl.nn.kernels import coverage, fused_mlp, layout
from jaxrl.nn.kernels.layout import Layout
from tests.nn.fused import assert_close, needs_kernels, plain_mlp


def draw(sizes, batch, runs=()):
    generator = np.random.default_rng(0)

    def normal(*shape):
        return generator.standard_normal((*runs, *shape), np.float32)

    layers = [{"kernel": normal(a, b) / a**0.5, "bias": normal(b) / 2} for a, b in itertools.pairwise(sizes)]
    return layers, normal(batch, sizes[0]), normal(batch, sizes[-1])


def outputs_and_gradients(mlp, activation, argnums=(0, 1)):
    def run(layers, inputs, by_outputs):
        if activation == "relu":  # at its kink, any rounding changes the derivative
            sums = [plain_mlp(layers[:depth], inputs, activation) for depth in range(1, len(layers))]
            by_outputs *= jnp.abs(jnp.concatenate(sums, axis=1)).min(axis=1, keepdims=True) > 1e-4

        def loss(layers, inputs):
            outputs = mlp(layers, inputs, activation)
            return jnp.sum(outputs * by_outputs), outputs

        return jax.grad(loss, argnums, has_aux=True)(layers, inputs)

    return run


@pytest.mark.parametrize(
    ("sizes", "batch", "activation", "argnums"),
    [
        ((5, 40, 70, 3), 140, "tanh", (0, 1)),  # every size padded, and two blocks
        ((1, 7, 1), 1, "relu", (0,)),
        ((11, 20, 30, 9, 17), 65, "relu", (1,)),  # as for an actor's gradient through a critic
        pytest.param((64, 128, 128, 128, 64), 70, "tanh", (0, 1), marks=pytest.mark.slow),
        pytest.param((17, 256, 200, 6), 70, "relu", (0, 1), marks=pytest.mark.slow),
    ],
)
@needs_kernels
def test_outputs_and_gradients_are_those_of_the_plain_path(sizes, batch, activation, argnums):
    got, expected = (
        jax.jit(outputs_and_gradients(mlp, activation, argnums))(*draw(sizes, batch)) for mlp in (fused_mlp, plain_mlp)
    )
    assert_close(got, expected)


@needs_kernels
def test_nested_vmaps_with_shared_layers_and_several_tiles_for_each_block(monkeypatch):
    monkeypatch.setattr(layout, "MULTIPROCESSORS", 4)
    sizes, batch = (3, 20, 20, 2), 270
    assert Layout.of(sizes, batch, runs=4)[-2:] == (2, 3)  # of five tiles, and one that is all padding
    layers, inputs, by_outputs = draw(sizes, batch, runs=(2, 2))
    layers = jax.tree.map(lambda leaf: leaf[0], layers)
    got, expected = (
        jax.jit(jax.vmap(jax.vmap(outputs_and_gradients(mlp, "tanh"), (None, 0, 0))))(layers, inputs, by_outputs)
        for mlp in (fused_mlp, plain_mlp)
    )
    assert_close(got, expected)


@needs_kernels
def test_products_beat_tf32_at_any_scale_and_a_diverged_run_stays_apart():
    layers, inputs, _ = draw((9, 64, 64, 9), 40, runs=(4,))
    layers = [layer | {"bias": 0 * layer["bias"]} for layer in layers]
    inputs *= np.float32([1e-20, 1, 1e20, np.nan])[:, None, None]

    def run(mlp, *options):
        return np.asarray(jax.jit(jax.vmap(lambda *given: mlp(*given, "relu", *options)))(layers, inputs))

    exact, fused = run(plain_mlp), run(fused_mlp)
    tf32 = run(plain_mlp, lambda operand: jax.lax.reduce_precision(operand, 8, 10))
    assert np.all(np.abs(fused - exact).max(axis=(1, 2))[:3] < np.abs(tf32 - exact).max(axis=(1, 2))[:3] / 4)
    assert np.isnan(fused[3]).all()


@needs_kernels
def test_the_kernels_lower_for_the_card(monkeypatch):
    """Lowering chooses every register's layout, which the interpreter never does."""
    monkeypatch.delenv(coverage.INTERPRET, raising=False)
    monkeypatch.setattr(coverage, "unsupported_reason", lambda: None)
    monkeypatch.setattr(layout, "MULTIPROCESSORS", 1)
    traced = jax.jit(jax.vmap(outputs_and_gradients(fused_mlp, "tanh"))).trace(*draw((3, 8, 8, 2), 200, runs=(2,)))
    assert traced.lower(lowering_platforms=("cuda",)).as_text().count("custom_call @mosaic_gpu") == 2


@pytest.mark.parametrize("batch", [1, 64, 65, 129, 1000, 2**20])
@pytest.mark.parametrize("runs", [1, 7, 2048])
def test_a_run_is_split_among_blocks_only_to_fill_the_card(batch, runs):
    split = Layout.of((4, 64, 64, 2), batch, runs)
    tiles = -(-batch // split.tile)
    assert batch <= split.padded_batch < batch + split.steps * split.tile
    assert split.blocks * runs >= min(tiles * runs, layout.MULTIPROCESSORS)
    assert split.blocks == 1 or (split.blocks - 1) * runs < 2 * layout.MULTIPROCESSORS


@pytest.mark.parametrize(
    ("sizes", "activation", "reason"),
    [
        ((4, 8, 2), "gelu", "tanh and relu, not gelu"),
        ((4, 2), "tanh", "1 to 3 hidden layers, not 0"),
        ((4, 8, 8, 8, 8, 2), "tanh", "1 to 3 hidden layers, not 4"),
        ((4, 257, 2), "tanh", "up to 256 wide, not 257"),
        ((65, 8, 2), "tanh", "64 inputs, not 65"),
        ((4, 8, 65), "tanh", "64 outputs, not 65"),
        ((4, 256, 256, 8, 2), "tanh", "512 hidden units in all, not 520"),
        ((64, 256, 256, 64), "tanh", "shared memory.* takes 224 kB"),
    ],
)
def test_a_network_that_is_not_covered_is_refused_with_the_reason(sizes, activation, reason):
    with pytest.raises(jaxrl.InputError, match=reason):
        fused_mlp(*draw(sizes, 2)[:2], activation)


@needs_kernels
def test_inputs_of_the_wrong_width_are_refused_and_not_padded():
    layers, inputs, _ = draw((4, 8, 2), 2)
    with pytest.raises(jaxrl.InputError, match=r"Inputs shaped \(2, 3\) do not fit"):
        fused_mlp(layers, inputs[:, :3], "tanh")


@needs_kernels
def test_a_second_derivative_is_refused_with_the_reason():
    layers, inputs, _ = draw((4, 8, 2), 2)
    slope = jax.grad(lambda inputs: fused_mlp(layers, inputs, "tanh").sum())
    with pytest.raises(jaxrl.InputError, match="first derivatives"):
        jax.eval_shape(jax.grad(lambda inputs: slope(inputs).sum()), inputs)


def watch_products(patch):
    """The race detector overlooks what a product reads, so an asynchronous copy, which it follows, reads it too."""
    patch.setenv(coverage.INTERPRET, "1")
    if reason := coverage.unsupported_reason():
        pytest.skip(f"the kernels need {reason}")
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import mosaic_gpu as plgpu

    def read(ref, sink):
        plgpu.copy_smem_to_gmem(ref, sink)
        plgpu.wait_smem_to_gmem(0)

    def watched(total, *operands, wgmma=plgpu.wgmma):
        for ref in (operand for operand in operands if not isinstance(operand, jax.Array)):
            pl.run_scoped(functools.partial(read, ref), plgpu.GMEM(ref.shape, ref.dtype))
        wgmma(total, *operands)

    patch.setattr(plgpu, "wgmma", watched)
    return plgpu


@needs_kernels
def test_no_product_races_with_a_copy_or_a_store(monkeypatch):
    watch_products(monkeypatch)
    monkeypatch.setattr(layout, "MULTIPROCESSORS", 0.5)  # so that one block takes both tiles
    with jax.default_device(jax.devices("cpu")[0]):
        arguments = draw((3, 70, 8, 2), 100)
        assert_close(*(jax.jit(outputs_and_gradients(mlp, "tanh"))(*arguments) for mlp in (fused_mlp, plain_mlp)))


@pytest.mark.slow
@pytest.mark.parametrize("omitted", ["barrier_wait", "commit_smem"])
def test_a_missing_wait_or_fence_would_be_noticed(monkeypatch, omitted):
    """In a process of its own, since a race leaves the interpreter unusable."""
    watch_products(monkeypatch)  # skips where that process could not run
    code = (
        "import jax, pytest; from tests.nn.test_kernels import draw, fused_mlp, watch_products\n"
        f"watch_products(pytest.MonkeyPatch()).{omitted} = lambda *_: None\n"
        "print(jax.jit(lambda *given: fused_mlp(*given, 'tanh'))(*draw((3, 8, 2), 8)[:2]))"
    )
    options = {"cwd": Path(__file__).parents[2], "env": os.environ | {"JAX_PLATFORMS": "cpu"}, "timeout": 200}
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert "RACE DETECTED" in finished.stdout + finished.stderr
