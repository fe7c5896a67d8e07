import json
from pathlib import Path

import pytest

from jaxrl.agents.registry import AGENTS
from jaxrl.envs.registry import ENVIRONMENTS

PITS = Path(__file__).parents[2] / "envs" / "pits.txt"


def test_solve_prints_arrows_and_values(command):
    lines = command(f"solve '{PITS}' gamma=0.95").out.splitlines()
    assert lines[3].split() == ["X", "→", "→", "G", "X", "0.930", "1.000", "G"]
    assert "0.68329" in lines[-1]
    slippery = json.loads(command(f"solve '{PITS}' gamma=0.95 env.slip=0.2 --json").out)
    assert slippery["start_value"] == slippery["values"][0] < 0.5


def test_arrows_follow_the_worlds_own_order_of_actions(command):
    assert command("solve FrozenLake-v1 slip=0").out.splitlines()[3].split()[:4] == ["X", "→", "→", "G"]


def test_list_names_everything(command):
    names = {line.split()[0] for line in command("list").out.splitlines() if line}
    assert {*AGENTS, *ENVIRONMENTS} <= names


@pytest.mark.parametrize("name", [*AGENTS, *ENVIRONMENTS])
def test_every_setting_has_a_meaning(command, name):
    settings = json.loads(command(f"list {name} --json").out)["settings"]
    text = command(f"list {name}").out
    assert len(settings) > 0
    assert all(row["meaning"] and row["meaning"] in text for row in settings)
