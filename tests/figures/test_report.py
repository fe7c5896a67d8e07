import shutil
import subprocess
import sys
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import pytest

import jaxrl
from tests.results.staged import staged

GRID = {"learning_rate": [0.1, 0.5], "epsilon": [0.1, 0.3]}
MARKUP = "</td><script>document.title=1</script><img src=x>&amp; $a^$ $title 日本"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value.partition(";")[0] for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        if text.strip():
            self.texts.setdefault(self.tags[-1], []).append(text)


class OwnAgent(jaxrl.QLearning):
    pass


def page(result, folder, **arguments):
    return Page(result.report(folder / "report.html", **arguments).read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    jaxrl.sweep(OwnAgent(), "Pits-v0", GRID, steps=3_000, seeds=2, out=out, command="jaxrl sweep 'a <b>'")
    return out


def test_the_page_holds_everything_and_links_to_nothing(folder, tmp_path):
    result, open_figures = jaxrl.load(folder, like=OwnAgent()), plt.get_fignums()
    shown = page(result, tmp_path)
    headings = ["Ranking", "Learning curves", "Heat map", "Each setting", "The best policy", "Run it again"]
    assert shown.texts["h2"] == headings
    assert shown.links == ["data:image/png"] * 3 + ["data:image/gif"]
    assert shown.texts["td"][:3] == ["1", *(f"{result.summary()[name][0]:g}" for name in GRID)]
    assert shown.texts["pre"] == ["jaxrl sweep 'a <b>'"]
    assert any(text.startswith(f"Run {result.best_run()},") for text in shown.texts["p"])
    assert plt.get_fignums() == open_figures


def test_without_the_users_code_only_the_policy_is_missing(folder, tmp_path):
    shown = page(jaxrl.load(folder), tmp_path)
    assert shown.links == ["data:image/png"] * 3
    assert any("OwnAgent" in text and text.startswith("Not shown") for text in shown.texts["p"])


def test_a_sweep_that_has_saved_nothing_yet_has_a_page(folder, tmp_path):
    shutil.copy(folder / "sweep.json", tmp_path)
    shown = page(jaxrl.load(tmp_path), tmp_path)
    assert "8 runs: 8 unfinished" in shown.texts["p"][0]
    assert "has not finished" in shown.texts["p"][1]
    assert "pre" in shown.tags


def test_a_sweep_half_done_ranks_what_it_has(tmp_path):
    shown = page(staged(GRID, iteration=lambda runs: 1000 * (runs.configuration < 2)), tmp_path)
    assert "has not finished" in shown.texts["p"][1]
    assert shown.texts["td"][:4] == ["1", "0.1", "0.3", "1.15"]
    assert shown.links == ["data:image/png"] * 3


def test_by_chooses_the_ranking(tmp_path):
    result = staged({"gamma": [0.5, 0.9]}, lambda runs: runs.gamma, curves=lambda runs: [[-x] * 10 for x in runs.gamma])
    assert [page(result, tmp_path, by=by).texts["td"][1] for by in ("score", "auc")] == ["0.9", "0.5"]
    with pytest.raises(jaxrl.InputError, match="Unknown measure"):
        result.report(tmp_path / "other.html", by="best")


def test_the_table_names_what_it_ranks_by_and_counts_what_went_wrong():
    figures = {"sampled_score": lambda runs: 9 + runs.gamma, "cut_episodes": 3, "invalid": lambda runs: runs.run == 0}
    shown = Page(staged({"gamma": [0.5, 0.9]}, **figures)._repr_html_())
    assert shown.texts["th"][2:5] == ["sampled score", "95% interval", "greedy score"]
    assert shown.texts["th"][-2:] == ["cut episodes", "invalid"]
    assert shown.texts["td"][:3] == ["1", "0.9", "9.9"] and shown.texts["td"][-2:] == ["12", "1"]
    assert "value error (lower is better)" in Page(staged(value_error=1.0)._repr_html_()).texts["th"]


def test_tasks_that_are_ranked_by_different_figures_say_so_in_each_row():
    result = staged({"env.slip": [0.0, 0.1]}, lambda runs: 0 * runs.seed, sampled_score=lambda runs: runs["env.slip"])
    shown = Page(result._repr_html_())
    assert shown.texts["th"][2] == "ranked by"
    assert [text for text in shown.texts["td"] if text.endswith("score")] == ["score", "sampled score"]
    assert "unbounded" in shown.texts["td"]


def test_a_task_in_which_all_tie_does_not_fill_the_table_or_name_a_best_policy(tmp_path):
    result = staged({"gamma": [n / 20 for n in range(20)], "env.slip": [0.0, 0.7]}, lambda runs: 0 * runs.seed)
    assert Page(result._repr_html_()).texts["td"].count("1") == 10
    assert len({text for text in page(result, tmp_path).texts["h2"] if text.startswith("A policy from 20 equal")}) == 2


class Hesitant(jaxrl.Policy):
    """Its best action walks into the wall, and its samples walk to the goal."""

    def act(self, carry, obs, key):
        return carry, 0 * obs + (3 if key is None else 1)


@pytest.mark.parametrize(
    ("by", "told"),
    [
        ("score", "with a sampled score of -2. This sampled episode returns -2."),
        ("auc", "with a sampled score of -2. This sampled episode returns -2."),
        ("greedy_score", "with a score of -40. This episode returns -40."),
    ],
)
def test_the_animation_plays_the_way_that_was_scored(by, told, tmp_path):
    world = jaxrl.GridWorld("S.G", step_reward=-1, goal_reward=-1, max_steps=None)
    result = staged(None, lambda runs: 0 * runs.seed - 40, sampled_score=-2.0, env=world, eval_max_steps=40)
    result.policy = lambda run: Hesitant(observation_space=world.observation_space, action_space=world.action_space)
    assert any(text.endswith(told) for text in page(result, tmp_path, by=by).texts["p"])


def test_names_stay_text_in_the_page_and_in_a_notebook(tmp_path):
    result = staged(agent={MARKUP: jaxrl.QLearning()}, env={MARKUP: "Pits-v0", "other": "Traps-v0"})
    for shown in (page(result, tmp_path), Page(result._repr_html_())):
        assert "script" not in shown.tags and "x" not in shown.links
        assert MARKUP in shown.texts["td"]


def test_a_notebook_shows_the_leaders_of_every_task():
    shown = Page(staged({"gamma": [n / 100 for n in range(100)], "env.slip": [0.0, 0.1]})._repr_html_())
    assert shown.tags.count("tr") == 11
    assert shown.texts["td"].count("0.99") == 2
    assert any("10 of 200 configurations" in text for text in shown.texts["p"])


def test_results_load_no_drawing_library():
    code = "import sys, jaxrl; jaxrl.Result; sys.exit(any(name in sys.modules for name in ('matplotlib', 'PIL')))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_report_replaces_only_a_report(tmp_path):
    notes = tmp_path / "notes.md"
    notes.write_text("Mine")
    with pytest.raises(jaxrl.InputError, match="left alone"):
        staged().report(notes)
    assert notes.read_text() == "Mine"
    assert [page(staged(seeds=seeds), tmp_path).texts["p"][0].count("2 runs") for seeds in (1, 2)] == [0, 1]
