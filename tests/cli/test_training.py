import json
import os
import pty
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import pytest

import jaxrl
from jaxrl.cli import printing
from tests.sweeps.common import chunks_of

SWEEP = "sweep q-learning Pits-v0 learning_rate=0,0.5 --seeds 4"
OWN_CODE = """
import jaxrl

class Timid(jaxrl.QLearning):
    epsilon = 0.25
"""


def test_a_sweep_prints_a_ranking_saves_and_resumes(command):
    first = command(SWEEP)
    _, _, best, worst, *_ = first.out.splitlines()
    assert (first.status, first.err) == (0, "")
    assert best.split()[:3] == ["1", "0.5", "0.9"]
    assert worst.split()[:2] == ["2", "0"]
    (folder,) = Path("runs").iterdir()
    assert "Trained 160k steps" in first.out
    assert f"Saved in {folder}" in first.out
    assert jaxrl.load(folder).plan.command == f"jaxrl {SWEEP}"

    again = json.loads(command(f"{SWEEP} --json").out)
    assert (again["folder"], again["timing"]["steps"], len(again["runs"])) == (str(folder), 0, 8)
    assert again["summary"][0]["iqm"] == pytest.approx(0.9)


def test_another_command_or_an_edited_map_gets_another_folder(command):
    for text, seeds in (("S..\n..G", 2), ("S..\n.G.", 2), ("S..\n.G.", 1)):
        Path("my mäp.txt").write_text(text)
        assert command(f"train q-learning 'my mäp.txt' --steps 1e3 --seeds {seeds} --tile-width 1").status == 0
    assert len(list(Path("runs").iterdir())) == 3


def test_step_counts_may_be_written_either_way(command):
    lines = (f"train q-learning Pits-v0 --steps {steps} --dry-run --json" for steps in ("1e5", "100_000"))
    assert [json.loads(command(line).out)["steps"] for line in lines] == [100_000, 100_000]
    assert not Path("runs").exists()


def test_search_then_confirm_then_continue(command):
    search = "q-learning Pits-v0 'learning_rate=log_uniform(0.01,1)' --samples 4 --seeds 2 --out a --json"
    runs = json.loads(command(f"sweep {search} --strategy halving strategy.factor=2 strategy.rungs=2").out)["runs"]
    assert sorted(run["steps"] for run in runs) == [10_000] * 4 + [20_000] * 4
    confirmed = json.loads(command("confirm a --seeds 4 --top 2 --json").out)
    assert {run["seed"] for run in confirmed["runs"]} == {2, 3, 4, 5}
    continued = command("train q-learning Pits-v0 learning_rate=0 --init a --seeds 8 --out b --exact --json")
    assert json.loads(continued.out)["summary"][0]["mean_gap"] == pytest.approx(0, abs=1e-5)
    # It learns nothing, so only the stored init can give this score.
    assert json.loads(command("confirm b --seeds 8 --json").out)["summary"][0]["iqm"] == pytest.approx(0.9)


def test_a_search_with_optuna_is_saved_as_one_sweep_that_resumes(command):
    search = "sweep q-learning Pits-v0 'learning_rate=uniform(0.2,1)' epsilon=0.2,0.3 env.goal_reward=2 --seeds 2"
    search += " --sampler optuna --samples 4 --batch 2 --json"
    assert json.loads(command(f"{search} --dry-run").out)["runs"] == 8
    first, again = (json.loads(command(search).out) for _ in range(2))
    assert len(first["runs"]) == 8 and first["summary"][0]["iqm"] == pytest.approx(1.9)
    assert (again["runs"], again["summary"]) == (first["runs"], first["summary"])
    assert [one["timing"]["reused_runs"] for one in (first, again)] == [0, 8]

    Path("e.toml").write_text(
        'agent = "q-learning"\nenv = "Pits-v0"\nseeds = 2\nsampler = "optuna"\nsamples = 4\nbatch = 2\n'
        "[space]\nlearning_rate = { uniform = [0.2, 1] }\nepsilon = [0.2, 0.3]\nenv.goal_reward = 2\n"
    )
    assert json.loads(command("sweep e.toml --json").out)["runs"] == first["runs"]


def test_without_optuna_the_command_says_what_to_install(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    monkeypatch.delitem(sys.modules, "optuna.trial", raising=False)
    status, _, err = command("sweep q-learning Pits-v0 epsilon=0.1,0.2 --sampler optuna --samples 2")
    assert status == 2 and "pip install optuna" in err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_sets_the_exit_status(command, number):
    def send(chunk, runner):
        if chunk == 3:
            signal.pthread_kill(threading.main_thread().ident, number)
        assert chunk < 3 or runner.trainer.stop.wait(60)

    with chunks_of(100, send):
        status, _, err = command(f"{SWEEP} --out a")
    assert (status, err) == (128 + number, "Stopped early. Saved in a; the same command resumes.\n")
    done = jaxrl.load("a").runs.steps.sum()
    assert json.loads(command(f"{SWEEP} --out a --json").out)["timing"]["steps"] == 160_000 - done < 160_000


def test_a_damaged_file_is_one_line_of_warning(command):
    command(f"{SWEEP} --out a")
    next(Path("a/results/host-0").iterdir()).write_bytes(b"")
    status, _, err = command(f"{SWEEP} --out a")
    assert status == 0 and re.match(r"Warning: \S*a/results", err) and err.count("\n") == 1


def test_an_own_agent_that_holds_a_function_finds_its_folder_again(command):
    Path("holder.py").write_text(
        "import jaxrl\n\nclass Holder(jaxrl.QLearning):\n    rule: object = jaxrl.static(None)\n\n"
        "agent = Holder(rule=lambda x: x)\n"
    )
    loaded = []  # kept, so that the second function cannot take the address of the first
    for _ in range(2):
        assert command("train holder.py:agent Pits-v0 --steps 10").status == 0
        loaded.append(sys.modules.pop("holder"))
    assert len(list(Path("runs").iterdir())) == 1


def test_distributed_outside_a_cluster_says_how_to_launch(command, monkeypatch):
    monkeypatch.setattr("jax.distributed.initialize", mock.Mock(side_effect=ValueError("No coordinator.")))
    status, _, err = command(f"{SWEEP} --distributed")
    assert status == 2 and "found no cluster" in err and "srun" in err


def test_an_experiment_file_says_what_the_command_line_does(command):
    Path("e.toml").write_text('agent = "q-learning"\nenv = "Pits-v0"\nseeds = 1\n[space]\nlearning_rate = [0, 0.5]\n')
    from_file, typed = (json.loads(command(f"{line} --json").out) for line in ("sweep e.toml --seeds 4", SWEEP))
    assert from_file["runs"] == typed["runs"]


def test_an_experiment_file_may_ask_for_exact_gaps_and_no_folder(command):
    Path("e.toml").write_text('agent = "q-learning"\nenv = "Pits-v0"\nseeds = 4\nexact = true\nsave = false\n')
    printed = json.loads(command("train e.toml --json").out)
    assert printed["folder"] is None and "mean_gap" in printed["summary"][0]
    assert json.loads(command("train e.toml --out a --json").out)["folder"] == "a"


def test_a_name_cannot_break_a_row_of_a_table(capsys):
    printing.print_table(["agent"], [["two\nlines"]])
    assert capsys.readouterr().out.splitlines()[2:] == ["'two\\nlines'"]


def test_code_is_imported_only_when_typed(command):
    Path("own_agent.py").write_text(OWN_CODE)
    Path("e.toml").write_text('agent = "own_agent.py:Timid"\nenv = "Pits-v0"\nsteps = 1000\nout = "a"\n')
    assert "--like own_agent.py:Timid" in command("sweep e.toml").err
    assert "own_agent" not in sys.modules
    assert command("sweep e.toml --like own_agent.py:Timid").status == 0
    assert command("eval a --like own_agent.py:Timid").status == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train pop CartPole-v1", "did you mean 'ppo'"),
        ("train ppo CartPole", "did you mean 'CartPole-v1'"),
        ("train ppo", "Name an environment"),
        ("train ppo CartPole-v1 learning_rte=1", "did you mean 'learning_rate'"),
        ("train ppo CartPole-v1 length=1", "env.length"),
        ("train ppo CartPole-v1 gamma=1.5", "at most 1"),
        ("train ppo CartPole-v1 gamma=nan", "not nan"),
        ("train ppo CartPole-v1 gamma=0.9,1", "jaxrl sweep"),
        ("train ppo CartPole-v1 num_envs=4 rollout_steps=8 minibatches=7", "does not divide"),
        ("train ppo CartPole-v1 --steps many", "whole number"),
        ("train ppo CartPole-v1 --seeds 0-99999999999", "10,000,000"),
        ("train ppo CartPole-v1 --by speed", "measure"),
        ("train ppo CartPole-v1 --exact", "finite"),
        ("train ppo CartPole-v1 --processes 2", "--coordinator"),
        ("train ppo CartPole-v1 strategy.rungs=2", "--strategy"),
        ("sweep ppo CartPole-v1 gamma=0.9,1 --batch 2", "--sampler optuna"),
        ("sweep ppo CartPole-v1 gamma=0.9,1 --sampler optuna", "how many trials"),
        ("sweep ppo CartPole-v1 gamma=0.9,1 --sampler optuna --samples 2 --no-save", "folder"),
        ("sweep ppo CartPole-v1 env.length=1,2 --sampler optuna --samples 2", "easiest env.length"),
        ("train dqn Pendulum-v1", "Discrete actions"),
        ("train q-learning CartPole-v1", "Discrete observations"),
        ("train q-learning ragged.txt --steps 10", "Line 2"),
        ("train q-learning startless.txt --steps 10", "no start"),
        ("train q-learning absent.txt --steps 10", "Cannot read"),
        ("train nowhere:Agent Pits-v0", "no module nowhere"),
        ("sweep absent.toml", "Cannot read"),
        ("report nowhere", "no sweep"),
        ("eval nowhere.safetensors", "no file"),
        ("solve CartPole-v1", "finite"),
        ("solve FrozenLake-v1 max_sweeps=0", "max_sweeps must be"),
        ("list qlearning", "did you mean 'q-learning'"),
        ("bench pop", "did you mean 'ppo'"),
    ],
)
def test_bad_input_is_one_sentence_and_leaves_nothing_behind(command, line, message):
    Path("ragged.txt").write_text("S..\n.G\n")
    Path("startless.txt").write_text("...\n..G\n")
    status, out, err = command(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not Path("runs").exists()


def test_a_terminal_gets_a_progress_bar_and_the_command_keeps_a_compile_cache(tmp_path):
    variables = {name: value for name, value in os.environ.items() if "JAX_COMPILATION" not in name}
    variables |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache"), "TERM": "xterm"}
    reader, terminal = pty.openpty()
    line = [sys.executable, "-m", "jaxrl", *SWEEP.split(), "--steps", "3e6"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=terminal, cwd=tmp_path, env=variables) as process:
        os.close(terminal)
        drawn = b""
        with pytest.raises((OSError, EOFError)), open(reader, "rb", buffering=0) as screen:
            while chunk := screen.read(4096):
                drawn += chunk
            raise EOFError
        assert b"Saved in" in process.stdout.read()
    assert all(word in drawn for word in (b"Compiling", b"Training", b"steps/s", b"left"))
    assert list(tmp_path.rglob("jaxrl/compiled/*advance*"))


def test_an_edited_preset_starts_afresh_and_the_old_one_finds_its_folder(command, monkeypatch):
    def reused(epsilon):
        monkeypatch.setattr("jaxrl.agents.registry._tuned", lambda *_: {"steps": 100, "epsilon": epsilon})
        return json.loads(command("train q-learning Pits-v0 --json").out)["timing"]["reused_runs"]

    assert [reused(0.1), reused(0.9), reused(0.1), reused(0.9)] == [0, 0, 1, 1]
