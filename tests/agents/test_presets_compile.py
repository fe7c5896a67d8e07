"""Every preset at its real size, since whether the compiler stalls depends on the exact shapes."""

import numpy as np
import pytest

import jaxrl
from jaxrl.agents.registry import presets
from jaxrl.engine.loop import LOG_POINTS

PRESETS = [(name, env) for name, by_env in presets().items() for env in by_env]


@pytest.mark.presets
@pytest.mark.parametrize(("name", "env"), PRESETS)
def test_a_preset_compiles_and_takes_updates(name, env):
    agent = jaxrl.preset(name, env)
    result = jaxrl.train(agent, env, steps=(agent.warmup_iterations + LOG_POINTS) * agent.steps_per_iteration)
    assert np.isfinite(result.runs.score).all()
    # An agent with replay reports these only from its first update on.
    figures = result.curves.filter(regex="loss$|^mean_q$")
    assert figures.shape[1] > 0
    assert np.isfinite(figures.iloc[-1]).all()
