"""A variant to copy: Munchausen DQN (Vieillard, Pietquin and Geist, 2020), which adds its log-policy to the reward."""

from typing import ClassVar

import jax

import jaxrl
from jaxrl import data, nn, rl


class MunchausenDQN(jaxrl.DQN):
    double: ClassVar[bool] = False  # fixed, since the target below has no use for these two
    distributional: ClassVar[bool] = False
    temperature: float = jaxrl.setting(0.03, "Of the softmax policy of the target network.", jaxrl.POSITIVE)
    alpha: float = jaxrl.setting(0.9, "Weight of the log-policy in the reward.", jaxrl.FRACTION)

    def td_target(self, online: jaxrl.ValuePolicy, target: jaxrl.ValuePolicy, batch: data.ReplayBatch) -> jax.Array:
        log_policy = nn.Categorical(target.values(batch.obs) / self.temperature).log_prob(batch.action)
        reward = batch.reward + self.alpha * (self.temperature * log_policy).clip(-1, 0)
        next_value = self.temperature * jax.nn.logsumexp(target.values(batch.next_obs) / self.temperature, axis=1)
        return rl.td_target(reward, next_value, batch.terminated, batch.discount)
