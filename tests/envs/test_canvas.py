import io
import math

import jax
import numpy as np
import pytest
from PIL import Image

import jaxrl
from jaxrl.envs.base import EnvState
from tests import probes

WHITE, BLACK = (255, 255, 255), (0, 0, 0)


@pytest.fixture
def canvas():
    """100 x 50 pixels, ten to the unit."""
    canvas = jaxrl.Canvas(size=100)
    canvas.view(0, 10, 0, 5, background="black")
    return canvas


def coverage(canvas):
    return canvas.pixels()[..., 0] / 255


def test_x_runs_right_and_y_up(canvas):
    canvas.rectangle((3, 1), (1, 0), WHITE)
    expected = np.zeros((50, 100))
    expected[40:, 10:30] = 1
    np.testing.assert_array_equal(coverage(canvas), expected)


@pytest.mark.parametrize(
    ("shape", "arguments", "area"),
    [
        ("circle", {"center": (5, 2.5), "radius": 2}, 4 * math.pi),
        ("polygon", {"points": [(3, 0.5), (7, 4.5), (7, 0.5), (3, 4.5)]}, 8),
        ("line", {"points": [(3.5, 0.5), (6.5, 4.5)], "width": 1}, 5 + math.pi / 4),
        ("rectangle", {"corner": (2, 1), "opposite": (8, 4), "radius": 1}, 14 + math.pi),
    ],
)
def test_shapes_have_their_area_place_and_soft_edges(canvas, shape, arguments, area):
    getattr(canvas, shape)(**arguments, color=WHITE)
    covered = coverage(canvas)
    assert covered.sum() / 100 == pytest.approx(area, rel=0.04)
    centre = (np.indices(covered.shape) * covered).sum(axis=(1, 2)) / covered.sum() + 0.5
    np.testing.assert_allclose(centre, [25, 50], atol=0.4)
    assert ((covered > 0.1) & (covered < 0.9)).sum() > 15


def test_an_arrow_is_widest_at_its_head(canvas):
    canvas.arrow((1, 2), (9, 2), WHITE, width=0.4)
    canvas.arrow((5, 4), (5, 4), WHITE)
    widths = coverage(canvas).sum(axis=0)
    assert widths.argmax() > 70 and widths[50] == pytest.approx(4, abs=0.5) and widths[91:].sum() == 0


def test_text_is_centred(canvas):
    canvas.text((7, 2.5), 808, WHITE, height=2)
    rows, columns = np.nonzero(coverage(canvas))
    np.testing.assert_allclose([rows.mean(), columns.mean()], [25, 70], atol=2)


def test_a_diverged_state_still_draws(canvas):
    for bad in (math.nan, math.inf, 1e30):
        canvas.circle((bad, 1), 1, WHITE)
        canvas.line([(bad, 1), (bad, 2)], WHITE)
        canvas.polygon([(bad, 1), (bad, 2), (bad, 3)], WHITE)
        canvas.rectangle((bad, 1), (bad, 2), WHITE)
        canvas.text((bad, 1), "far", WHITE)
    assert coverage(canvas).sum() == 0


def test_a_grid_has_row_0_on_top_and_tokens_on_its_cells(canvas):
    canvas.grid([[0, 1, 0], [0, 0, 0]], [BLACK, (255, 0, 0)])
    canvas.token(1, 2, (0, 0, 255))
    centres = canvas.pixels()[np.ix_([17, 50], [17, 50, 83])]
    np.testing.assert_array_equal(centres, [[BLACK, (255, 0, 0), BLACK], [BLACK, BLACK, (0, 0, 255)]])


@pytest.mark.parametrize("shape", [(2000, 2000), (1, 100_000)])
def test_a_huge_grid_keeps_the_size_and_shows_its_token(shape):
    canvas = jaxrl.Canvas()
    canvas.grid(np.zeros(shape, np.int32), [WHITE])
    canvas.token(shape[0] // 2, shape[1] // 2, BLACK)
    assert max(canvas.pixels().shape) == 480
    assert (canvas.pixels() == 0).all(axis=-1).sum() > 40


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda canvas: jaxrl.Canvas(10**6), "size must be at most 4,096"),
        (lambda canvas: canvas.view(1, 0, 0, 1), "left below right"),
        (lambda canvas: canvas.line([1, 2, 3]), r"pair \(x, y\)"),
        (lambda canvas: canvas.circle((0, 0), 1, "bleu"), "did you mean 'blue'"),
        (lambda canvas: canvas.grid([0, 1], ["red", "blue"]), "rows and columns"),
        (lambda canvas: canvas.grid([[0, 1]], ["red"]), "must index"),
    ],
)
def test_bad_drawing_is_refused(canvas, call, message):
    with pytest.raises(jaxrl.InputError, match=message):
        call(canvas)


def test_render_names_what_is_missing():
    for env in (probes.Counter(), jaxrl.Wrapper(probes.Counter())):
        with pytest.raises(jaxrl.InputError, match="Counter cannot be rendered, since it has no draw"):
            env.render(env.reset(jax.random.key(0))[0])
    for state in (0, EnvState(np.zeros(2, int), np.zeros(2, int))):
        with pytest.raises(jaxrl.InputError, match="state of one copy"):
            jaxrl.make("Pits-v0").render(state)


def test_wrappers_show_the_picture_of_what_they_wrap():
    world, key = jaxrl.GridWorld("..\n.S"), jax.random.key(0)
    wrapped = jaxrl.Wrapper(jaxrl.FrameStack(jaxrl.GridImage(world)))
    np.testing.assert_array_equal(wrapped.render(wrapped.reset(key)[0], 80), world.render(world.reset(key)[0], 80))


def test_a_notebook_shows_a_gridworld_at_its_start():
    world = jaxrl.GridWorld("..\n.S")
    np.testing.assert_array_equal(Image.open(io.BytesIO(world._repr_png_())), world.render(EnvState(3, 0), 80))
