"""A state of many arrays that are each smaller than a block."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.storage.checkpoints import Checkpoints


def test_they_go_to_the_device_one_by_one(tmp_path):
    arrays = {str(number): jnp.full((2, 2**16), number, jnp.float32) for number in range(4)}
    checkpoints, lane = Checkpoints(tmp_path), arrays["0"].sharding
    checkpoints.save([0, 1], 5, arrays, is_pause=False)
    _, found = checkpoints.latest([0, 1], 0, 5, lane)
    assert all(isinstance(array, jax.Array) and array.sharding == lane for array in found.values())
    jax.tree.map(np.testing.assert_array_equal, found, arrays)
