import functools

import pytest

from tests.sweeps import common


@pytest.fixture(scope="session")
def uninterrupted():
    """The common sweep under each strategy, by its name."""
    return functools.cache(lambda name="plain": common.sweep(strategy=common.STRATEGIES[name]))
