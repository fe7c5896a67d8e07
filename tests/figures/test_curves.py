import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import jaxrl
from tests.results.staged import POINTS, RISE, key_of, staged

RATES = {"learning_rate": [0.1, 0.2, 0.3]}
RANDOM = {"learning_rate": jaxrl.log_uniform(1e-3, 1), "epsilon": jaxrl.uniform(0, 1)}


def thin_lines(ax):
    return [line for one in ax.collections if isinstance(one, LineCollection) for line in one.get_segments()]


def test_a_line_is_the_interquartile_mean_and_its_band_ends_at_the_summarys_interval():
    result = staged(RATES, lambda runs: 10 * runs.configuration + np.array([0, 1, 2, 100])[runs.seed])
    ax = result.plot()
    assert key_of(ax) == ["0.1", "0.2", "0.3"]
    summary = result.summary().set_index("configuration")
    for number, (line, band) in enumerate(zip(ax.lines, ax.collections, strict=True)):
        np.testing.assert_array_equal(line.get_xdata(), np.arange(100, 1001, 100))
        np.testing.assert_allclose(line.get_ydata(), (10 * number + 1.5) * RISE, rtol=1e-6)
        edge = band.get_paths()[0].vertices
        ends = edge[edge[:, 0] == 1000, 1]
        np.testing.assert_allclose([ends.min(), ends.max()], summary.loc[number, ["ci_low", "ci_high"]].tolist(), 1e-5)


def test_a_run_that_ends_no_episode_keeps_its_last_return():
    def curves(runs):
        rows = np.array([[1.0], [9.0]]).repeat(POINTS, axis=1)
        rows[1, 1:-1] = np.nan
        return rows

    np.testing.assert_array_equal(staged(curves=curves, seeds=2).plot().lines[0].get_ydata(), np.full(POINTS, 5))


def test_a_metric_logged_now_and_then_is_drawn_only_there():
    result = staged(curves=lambda runs: np.tile(np.where(np.arange(POINTS) % 5 == 4, RISE, np.nan), (len(runs), 1)))
    assert result.plot().lines[0].get_xdata().tolist() == [500, 1000]


def test_smoothing_averages_each_run_over_its_neighbouring_points_and_adds_none():
    result = staged(curves=lambda runs: np.tile([0, 6, 0, 3, 9, 99, 99, 99, 99, 99], (4, 1)), iteration=500)
    np.testing.assert_allclose(result.plot(smooth=3).lines[0].get_ydata(), [3, 2, 3, 4, 6])


def test_a_curve_stops_where_its_runs_did():
    ax = staged(RATES, iteration=lambda runs: np.array([1000, 300, 0])[runs.configuration]).plot()
    assert [len(line.get_xdata()) for line in ax.lines] == [10, 3, 0]


def test_of_many_configurations_the_best_are_named_over_a_sample_of_the_rest():
    result = staged(RANDOM, samples=1000, seeds=2)
    ax = result.plot()
    assert [line.get_ydata()[-1] for line in ax.lines] == pytest.approx(result.summary().iqm[:5].tolist())
    assert key_of(ax)[-1] == "300 of 995 others"
    heights = [line[-1, 1] for line in thin_lines(ax)]
    assert (len(heights), min(heights), max(heights)) == pytest.approx((300, 0.05, 994.05))
    assert len(result.plot(top=2).lines) == 2


def test_many_values_of_one_number_get_a_colour_bar():
    ax = staged({"learning_rate": np.geomspace(1e-3, 1, 30)}).plot()
    bar = ax.figure.axes[-1]
    assert (len(thin_lines(ax)), bar.get_ylabel(), bar.get_yscale()) == (30, "learning_rate", "log")


def test_color_groups_lines_by_one_setting():
    ax = staged(RATES | {"epsilon": [0.1, 0.5]}).plot(color="epsilon")
    assert key_of(ax) == ["0.1", "0.5"]
    assert [len(one.get_segments()) for one in ax.collections] == [3, 3]


def test_tasks_get_panels_in_which_a_configuration_keeps_its_colour():
    axes = staged(RATES | {"env.slip": [0.2, 0.0]}).plot()
    assert [ax.get_title() for ax in axes] == ["env.slip=0", "env.slip=0.2"]
    colours = [[line.get_color() for line in ax.lines] for ax in axes]
    assert colours[0] == colours[1] and len(set(colours[0])) == 3


def test_physics_alone_gives_lines_and_not_panels():
    assert key_of(staged({"env.slip": [0.0, 0.2]}).plot()) == ["0", "0.2"]


def test_where_metric_and_ax_take_effect():
    _, ax = plt.subplots(figsize=(3, 2))
    assert staged(RATES).plot("td_error", where={"learning_rate": 0.3}, ax=ax) is ax
    assert [line.get_ydata()[-1] for line in ax.lines] == pytest.approx([-2.15])
    assert ax.figure.get_size_inches().tolist() == [3, 2]


def test_an_empty_figure_is_filled_without_pyplot():
    figure = Figure()
    assert staged(RATES).plot(ax=figure).figure is figure
    assert plt.get_fignums() == []


def test_divergence_is_named():
    result = staged(RATES, lambda runs: np.where((runs.configuration == 1) & (runs.seed < 2), np.nan, 1))
    assert key_of(result.plot()) == ["0.1", "0.2 (2 diverged)", "0.3"]


def test_a_sweep_with_nothing_logged_says_so():
    assert [text.get_text() for text in staged(RATES, iteration=0).plot().texts] == ["Nothing has been logged yet"]


def test_names_are_neither_formulas_nor_hidden_and_never_squeeze_the_plot():
    ax = staged(agent=dict.fromkeys([r"$\frac$", "_first", "long " * 100], jaxrl.QLearning())).plot()
    ax.figure.savefig(io.BytesIO())
    assert [label.lstrip("\N{ZERO WIDTH SPACE}") for label in key_of(ax)[:2]] == [r"\$\frac\$", "_first"]
    assert ax.get_position().width * ax.figure.get_figwidth() > 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "td_eror"}, "did you mean 'td_error'"),
        ({"color": "gamma"}, "Unknown swept setting 'gamma'"),
        ({"color": "learning_rate", "top": 2}, "not both"),
        ({"smooth": 0}, "smooth must be"),
        ({"top": 9}, "top must be at most 8"),
        ({"by": "best"}, "Unknown measure"),
        ({"ax": []}, "ax= holds 0"),
        ({"ax": "left"}, "ax= takes matplotlib axes"),
    ],
)
def test_bad_arguments_are_refused_before_a_figure_opens(arguments, message):
    with pytest.raises(jaxrl.InputError, match=message):
        staged(RATES).plot(**arguments)
    assert plt.get_fignums() == []
