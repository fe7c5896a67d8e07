import numpy as np
import pandas as pd
import pytest

import jaxrl
from tests.results.staged import key_of


def table(score, **physics):
    columns = pd.DataFrame({f"env.{name}": values for name, values in physics.items()})
    return columns.assign(score=score, ci_low=np.subtract(score, 1), ci_high=np.add(score, 1))


def test_it_draws_the_table_from_evaluate():
    world = jaxrl.GridWorld("SG")
    spaces = {"observation_space": world.observation_space, "action_space": world.action_space}
    policy = jaxrl.TablePolicy(q=np.eye(4, dtype=np.float32)[[1, 1]], **spaces)
    ax = jaxrl.plot_robustness(jaxrl.evaluate(policy, world, {"env.goal_reward": [3, 1, 2]}), trained_at=1)
    assert ax.lines[0].get_xydata().tolist() == [[1, 1], [2, 2], [3, 3]]
    assert (ax.get_xlabel(), key_of(ax), ax.lines[1].get_xdata()[0]) == ("env.goal_reward", ["trained here"], 1)


def test_policies_and_other_settings_get_lines_with_bands():
    scores = table([1, 2, 3, 4, 5, 6], length=[1, 2, 3] * 2, gravity=[5, 5, 5, 9, 9, 9])
    ax = jaxrl.plot_robustness({"a": scores, "b": scores})
    assert key_of(ax) == ["a, 5", "a, 9", "b, 5", "b, 9"]
    assert ax.lines[1].get_ydata().tolist() == [4, 5, 6]
    assert set(ax.collections[1].get_paths()[0].vertices[:, 1]) == {3, 4, 5, 6, 7}
    assert key_of(jaxrl.plot_robustness(scores, "gravity")) == ["1", "2", "3"]


def test_the_axis_suits_the_values():
    assert jaxrl.plot_robustness(table([1, 2, 3, 4], length=[0.1, 0.3, 1, 3])).get_xscale() == "log"
    assert jaxrl.plot_robustness(table([1, 2, 3, 4], length=[0.1, 1, 2, 3])).get_xscale() == "linear"
    ax = jaxrl.plot_robustness(table([1, 2], integrator=["rk4", "euler"]))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["rk4", "euler"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones(3),), "the table from jaxrl.evaluate"),
        (({},), "the table from"),
        ((table([1], mass=[1]), "mas"), "mean"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.plot_robustness(*arguments)
