"""REINFORCE (Williams, 1992)."""

import functools

import optax
from jax import Array

from jaxrl.agents.on_policy.actor_critic import ActorCritic
from jaxrl.agents.on_policy.base import OnPolicyState
from jaxrl.core import keys, trees
from jaxrl.core.settings import static
from jaxrl.envs.base import Env
from jaxrl.nn.networks import Network
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics

CRITIC_FIGURES = ("value_loss", "explained_variance")


class Reinforce(ActorCritic):
    """Takes one step on each long rollout, weighing every action by the discounted return that followed it.

    Where a time limit or the end of the rollout cuts a return short, the baseline supplies the rest. Without one
    nothing can, and the return stops there; so let a rollout be about as long as an episode.
    """

    learning_rate: float | optax.Schedule = 5e-3
    learning_rate_decay: float = 1.0
    num_envs: int = 4
    rollout_steps: int = 500
    baseline: bool = static(True, "Learn each state's value, and subtract it from the return.")

    def validate(self) -> None:
        super().validate()
        self.require_switch("baseline", "value_coef")

    def critic(self) -> Network | None:
        return super().critic() if self.baseline else None

    def iterate(self, env: Env, state: OnPolicyState, key: Array, clock: Clock) -> tuple[OnPolicyState, Metrics]:
        rollout_key, learn_key = keys.split(key)
        state, rollout = self.collect(env, state, rollout_key)
        samples, metrics = self.judge(state, rollout, lam=1.0)  # at 1, an advantage is the return less the baseline
        loss, samples = functools.partial(self.batch_loss, state), trees.merge_leading(samples)
        state, figures = self.descend(loss, state, samples, learn_key, clock, epochs=1, minibatches=1)
        everything = {**metrics, **figures}
        kept = {name: everything[name] for name in everything if self.baseline or name not in CRITIC_FIGURES}
        return state.having_seen(samples.obs), kept
