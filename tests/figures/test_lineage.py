import numpy as np
import pytest

import jaxrl
from jaxrl.storage.records import Record
from tests.results.staged import POINTS, key_of, staged


def evolved(last=(7, 9, 8), measure="score"):
    """Member 0 copies member 2 after the first generation, and member 1 copies member 0 after the second."""
    result = staged({"epsilon": [0.1, 0.2, 0.3]}, iteration=0, seeds=1, strategy=jaxrl.Population(generations=3))
    runs, curves = np.arange(3), {"episode_return": np.ones((3, POINTS), np.float32)}
    generations = [
        (300, [0, 1, 2], [0.1, 0.2, 0.3], [1, 2, 3]),
        (600, [2, 1, 2], [0.4, 0.2, 0.3], [6, 4, 5]),
        (1000, [0, 0, 2], [0.4, 0.5, 0.3], last),
    ]
    for number, (step, parents, epsilon, score) in enumerate(generations):
        lineage = {"generation": np.full(3, number), "parent": np.array(parents), "epsilon": np.array(epsilon)}
        figures = {"score": np.zeros(3), "sampled_noise": np.zeros(3)} | {measure: np.array(score, float)}
        rest = {"diverged": np.zeros(3, bool), "curves": curves, "state_runs": runs[:0], "states": {}}
        result.ledger.add(Record(runs, step, lineage=lineage, **figures, **rest))
    result.ledger.flush()
    return result


@pytest.fixture(scope="module")
def population():
    return evolved()


def traced(ax):
    return [line.get_ydata().tolist() for line in ax.lines[1:]]


def test_every_best_member_is_traced_unless_all_tie():
    assert traced(evolved([9, 7, 9]).plot_lineage("score")) == [[9, 6, 3], [9, 5, 3]]
    assert traced(evolved([9, 9, 9]).plot_lineage("score")) == []


@pytest.mark.parametrize(
    ("measure", "label", "line"),
    [("sampled_score", "Sampled score", [9, 6, 3]), ("value_error", "Value error (lower is better)", [7, 6, 3])],
)
def test_the_figure_that_members_are_ranked_by_is_the_one_drawn(measure, label, line):
    ax = evolved(measure=measure).plot_lineage("score")
    assert (ax.get_ylabel(), traced(ax)) == (label, [line])


def test_the_best_member_is_traced_through_its_parents(population):
    score, epsilon = population.plot_lineage()
    assert score.lines[-1].get_xydata().tolist() == [[1000, 9], [600, 6], [300, 3]]
    assert epsilon.lines[-1].get_ydata().tolist() == [0.5, 0.4, 0.3]
    kept, copied = ([link[:, 1].tolist() for link in links.get_segments()] for links in score.collections)
    assert (kept, copied) == ([[2, 4], [3, 5], [6, 7], [5, 8]], [[3, 6], [6, 9]])


def test_members_are_never_shown_by_their_first_settings(population, tmp_path):
    ax = population.plot()
    assert (ax.get_legend().get_title().get_text(), key_of(ax)) == ("member", ["0", "1", "2"])
    assert "epsilon" not in population._repr_html_()
    assert "<h2>Lineage</h2><img" in population.report(tmp_path / "report.html").read_text()
    with pytest.raises(jaxrl.InputError, match="plot_lineage shows them"):
        population.plot_settings()


def test_a_members_agent_has_its_last_settings(population):
    assert (population.best_run(), population.agent().epsilon, population.agent(0).epsilon) == (1, 0.5, 0.4)


def test_bad_arguments_are_refused(population):
    with pytest.raises(jaxrl.InputError, match="did you mean 'epsilon'"):
        population.plot_lineage("epsilom")
    with pytest.raises(jaxrl.InputError, match="seed 4"):
        population.plot_lineage(seed=4)
    with pytest.raises(jaxrl.InputError, match="no lineage"):
        staged().plot_lineage()
