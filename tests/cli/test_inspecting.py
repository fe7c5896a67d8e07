import json
from pathlib import Path

import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def saved(command):
    assert command("sweep q-learning Pits-v0 learning_rate=0,0.5 --seeds 4 --out saved").status == 0


def scores(finished):
    return [row["score"] for row in json.loads(finished.out)["scores"]]


def test_eval_takes_a_folder_or_a_policy_file_and_a_grid_of_physics(command):
    assert scores(command("eval saved --save-policy best.safetensors --json")) == pytest.approx([0.9])
    assert scores(command("eval saved --where learning_rate=0 --json")) == pytest.approx([-2], abs=1e-4)
    grid = command("eval best.safetensors Pits-v0 env.goal_reward=1,2 --json")
    assert scores(grid) == scores(command("eval saved env.goal_reward=1,2 --json")) == pytest.approx([0.9, 1.9])
    assert "name one" in command("eval best.safetensors").err
    assert "observations" in command("eval best.safetensors CartPole-v1").err


def test_render_writes_the_episode_as_a_gif(command):
    assert "policy.gif" in command("render saved").out
    with Image.open("saved/policy.gif") as gif:
        assert gif.n_frames == 7


def test_report_prints_the_ranking_and_writes_the_page(command):
    assert "learning_rate" in command("report saved").out
    assert "jaxrl sweep q-learning Pits-v0" in Path("saved/report.html").read_text(encoding="utf-8")


def test_eval_samples_actions_if_asked(command):
    assert scores(command("eval saved --sampled --json")) < scores(command("eval saved --json"))


def test_no_command_writes_over_a_users_file(command):
    for line, name in (
        ("report saved --out notes.md", "notes.md"),
        ("eval saved --save-policy my.py", "my.py"),
        ("render saved --out cat.gif", "cat.gif"),
        ("bench Pits-v0 --out .", "bench.json"),
    ):
        Path(name).write_text("mine")
        finished = command(line)
        assert finished.status == 2 and f"{name} exists" in finished.err and Path(name).read_text() == "mine"


def test_a_run_that_was_ranked_by_sampled_play_is_shown_so(command, monkeypatch):
    monkeypatch.setattr("jaxrl.figures.selection.plays_greedily", lambda result, run: False)
    shown = command("eval saved --json")
    assert "Sampling" in shown.err and scores(shown) == scores(command("eval saved --sampled --json"))
    assert scores(command("eval saved --greedy --json")) == pytest.approx([0.9])
