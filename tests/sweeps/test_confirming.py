import jaxrl
from jaxrl.sweeps import confirming
from tests.sweeps.common import AGENT, sweep

TIED = {"learning_rate": 0.0, "gamma": [0.6, 0.7, 0.8, 0.9]}


def test_each_agent_has_its_best_confirmed():
    agents = {"quick": AGENT.replace(learning_rate=0.3), "slow": AGENT.replace(learning_rate=0.001)}
    result = sweep({"epsilon": [0.1, 0.8]}, agents)
    best = result.summary().drop_duplicates("agent")[["agent", "epsilon"]]
    assert jaxrl.confirm(result, 2, top=1).configurations.values.tolist() == best.values.tolist()


def test_a_tie_is_confirmed_whole_or_else_by_lot(monkeypatch):
    result = sweep(TIED)
    confirmed = jaxrl.confirm(result, 2, top=1)
    assert sorted(confirmed.configurations.gamma) == TIED["gamma"]
    assert "Ties in the search added 3 to top=1." in confirmed.notes()

    monkeypatch.setattr(confirming, "MAX_EXTRA", 1)
    backward = sweep(TIED | {"gamma": TIED["gamma"][::-1]})
    one, other = (jaxrl.confirm(searched, 2, top=1).configurations for searched in (result, backward))
    assert len(one) == 2 and one.equals(other)
