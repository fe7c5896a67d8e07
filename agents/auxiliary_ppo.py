"""A variant to copy: PPO whose actor has a second head, which predicts how a Box observation will change."""

import jax

import jaxrl
from jaxrl import nn, rl


class AuxiliaryPPO(jaxrl.PPO):
    auxiliary_coef: float = jaxrl.setting(1.0, "Weight of the prediction's loss.", jaxrl.NON_NEGATIVE)

    def make_network(self, env: jaxrl.Env) -> nn.Towers:
        return super().make_network(env).with_head("change", env.observation_space.example().size)

    def loss(self, outputs: nn.Outputs, batch: jaxrl.PPOBatch) -> tuple[jax.Array, dict]:
        loss, metrics = super().loss(outputs, batch)
        change = (batch.steps.next_obs - batch.steps.obs).reshape(outputs["change"].shape)
        error = rl.half_squared_error(outputs["change"], change).mean(axis=1)
        return loss + self.auxiliary_coef * error, metrics | {"auxiliary_loss": error}
