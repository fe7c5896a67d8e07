"""A variant to copy: PPO with a clipped value loss and a KL penalty."""

import jax
import jax.numpy as jnp

import jaxrl
from jaxrl import nn, rl


class ClippedValuePPO(jaxrl.PPO):
    value_clip: float = jaxrl.setting(10.0, "How far a value may move from the one at acting time.", jaxrl.POSITIVE)
    kl_coef: float = jaxrl.setting(0.1, "Weight of the KL divergence from the acting policy.", jaxrl.NON_NEGATIVE)

    def loss(self, outputs: nn.Outputs, batch: jaxrl.PPOBatch) -> tuple[jax.Array, dict]:
        loss, metrics = super().loss(outputs, batch)
        clipped = batch.value + jnp.clip(outputs["value"] - batch.value, -self.value_clip, self.value_clip)
        value_loss = jnp.maximum(metrics["value_loss"], rl.half_squared_error(clipped, batch.target))
        kl = batch.distribution.kl_divergence(outputs["distribution"])
        loss += self.value_coef * (value_loss - metrics["value_loss"]) + self.kl_coef * kl
        return loss, metrics | {"value_loss": value_loss, "kl": kl}
