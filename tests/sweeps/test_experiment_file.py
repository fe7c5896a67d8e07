from pathlib import Path

import pytest

import jaxrl

SHIPPED = sorted((Path(__file__).parents[2] / "agents").glob("*.toml"))
HEAD = 'agent = "ppo"\nenv = "CartPole-v1"\n'
FULL = f"""{HEAD}steps = 1e5
seeds = [3, 5]
samples = 8
strategy = {{ halving = {{ rungs = 2 }} }}

[space]
hidden = [64, 64]
max_grad_norm = ["none", 1]
env.length = [0.5, 1]
gamma = {{ uniform = [0.9, 1] }}
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "ré sumé.toml").write_bytes(text.encode())
        return jaxrl.read_experiment(tmp_path / "ré sumé.toml")

    return read


def test_a_file_gives_the_arguments_of_sweep(read):
    arguments = read(FULL)
    assert arguments["strategy"] == jaxrl.Halving(rungs=2)
    assert arguments["space"]["gamma"] == jaxrl.uniform(0.9, 1)
    assert jaxrl.dry_run(**arguments).runs == 2 * 8 * 2 * 2


def test_a_file_as_people_save_it_reads_like_a_clean_one(read):
    assert read("\ufeff\r\n" + "".join(f"  {line} \t\r\n\r\n" for line in FULL.splitlines())) == read(FULL)


def test_built_in_names_and_none_may_be_in_any_case(read):
    assert read(FULL.lower()) == read(FULL.replace("ppo", "PPO").replace("none", "None")) == read(FULL)


@pytest.mark.parametrize(
    ("typed", "meant"), [("true", True), ('"PPO"', ("ppo",)), ('["cartpole-v1"]', ("CartPole-v1",))]
)
def test_a_file_may_ask_to_retrain(read, tmp_path, typed, meant):
    arguments = read(f"{HEAD}retrain = {typed}")
    assert arguments["retrain"] == meant and jaxrl.dry_run(**arguments, out=tmp_path / "out").runs == 1


def test_a_huge_file_is_refused(read):
    with pytest.raises(jaxrl.InputError, match="the limit is 16,000,000"):
        read(HEAD + "\n" * 16_000_000)


def test_listed_configurations_share_the_fixed_settings(read):
    listed = read(f"{HEAD}[space]\ngamma = 0.9\n[[configurations]]\nepochs = 1\n[[configurations]]\nenv.length = 2\n")
    assert listed["space"] == [{"gamma": 0.9, "epochs": 1}, {"gamma": 0.9, "env.length": 2}]


def test_a_comment_or_a_name_may_hold_any_script(read):
    assert read(HEAD + "out = 'essai\\n°1 実験'  # “l’essai”\u00a0\\n")["out"] == "essai\\n°1 実験"


def test_a_map_is_still_found_after_a_change_of_directory(tmp_path, monkeypatch):
    (tmp_path / "room.txt").write_text("S.G")
    (tmp_path / "room.toml").write_text('agent = "q-learning"\nenv = "room.txt"\nsteps = 10')
    monkeypatch.chdir(tmp_path)
    arguments = jaxrl.read_experiment("room.toml")
    monkeypatch.chdir(tmp_path.parent)
    assert jaxrl.dry_run(**arguments).steps == 10


def test_a_map_is_found_beside_the_file(read, tmp_path):
    (tmp_path / "room.txt").write_text("S.G")
    assert jaxrl.dry_run(**read('agent = "q-learning"\nenv = "room.txt"\nsteps = 10')).steps == 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "seed = 3", "did you mean 'seeds'"),
        (HEAD + "learning_rate = 3", r"\[space\]"),
        (HEAD + "steps = 1,000", "line 3"),
        (HEAD + "space = 3", "table"),
        (HEAD + "out = 3", "text"),
        (HEAD + "retrain = 1", "retrain must be true, false, a name"),
        (HEAD + 'save = "no"', "true or false"),
        (HEAD + "strategy = { halfing = {} }", "did you mean 'halving'"),
        (HEAD + "[space]\ngamma = { normal = [0, 1] }", "Unknown distribution"),
        (HEAD + "[space]\ngamma = { uniform = 1 }", "one distribution"),
        (HEAD + '[space]\nenv.length = 1\n"env.length" = 2', "env.length is given twice"),
        pytest.param(HEAD + "seeds = " + "[" * 5000 + "]" * 5000, "not valid TOML", id="nested"),
        pytest.param(HEAD + "steps = " + "9" * 5000, "not valid TOML", id="long"),
        (HEAD + r'out = "runs\new"', "out holds the control character.*backslash.*with /"),
        (HEAD + r'out = "C:\Users\me"', "line 3.*backslash.*with /"),
        (HEAD + 'out = "runs\\"', "line 3.*backslash"),
        ('agent = "ppo"\n' + r'env = ["maps\room.txt"]', "env holds the control character.*backslash"),
        (HEAD + "out = “runs”", "line 3.*curly quotes"),
        (HEAD + 'out = "runs”\nsteps = 1', "line 3.*curly quotes"),
        (HEAD + "steps\u00a0= 10", r"line 3 \(steps\\xa0= 10\).*no-break space"),
        (HEAD + "\u200bsteps = 10", "line 3.*zero width space"),
        (HEAD + 'out = "runs\u00a0"', "out holds a no-break space"),
        (HEAD + "[space]\nenv.g = \u22129.8", "line 4.*minus sign"),
        (HEAD + "steps = 1,000  # “quick”", "line 3.*write numbers as 1000"),
        (HEAD + "save = False", "lower case"),
        (HEAD + "keep = None", 'write "none"'),
        (HEAD + "steps: 10", "name = value"),
        (HEAD + "[space]\ngamma = .9", "digit on each side"),
        (HEAD + "[space]\nhidden = (64, 64)", "square brackets"),
        (HEAD + "strategy = halving", "double quotes"),
        (f"```toml\n{HEAD}```", "code fence"),
        ("# nothing", "is empty"),
        ('agent = "ppo"', "env must be given"),
    ],
)
def test_mistakes_are_named_with_the_file(read, text, message):
    with pytest.raises(jaxrl.InputError, match=f"sumé.toml.*{message}"):
        read(text)


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_every_shipped_experiment_is_a_valid_sweep(path):
    arguments = jaxrl.read_experiment(path)
    arguments.pop("by", None)
    assert jaxrl.dry_run(**arguments).runs > 1
