"""An environment to copy: set a rocket down gently. Run this file to check it and to sweep it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

import jaxrl


class Flight(NamedTuple):
    height: jax.Array
    velocity: jax.Array
    is_burning: jax.Array


class Lander(jaxrl.Env):
    """Brake a falling rocket just in time.

    Observation: height and upward velocity.
    Action: 0 falls, 1 burns.
    Reward: 10 at touchdown, less 2 for each m/s of speed; `fuel_cost` is paid for each burn.
    Ending: touchdown.
    """

    max_steps = 200  # the base class counts the steps, and truncates

    # Settings are traced, so a sweep over any of them compiles once.
    gravity: float = jaxrl.setting(1.62, "Downward acceleration, in m/s².", jaxrl.Range(0))
    thrust: float = jaxrl.setting(5.0, "Upward acceleration from the engine, in m/s².", jaxrl.Range(0))
    fuel_cost: float = jaxrl.setting(0.02, "Price of burning for one step.")

    @property
    def observation_space(self) -> jaxrl.Box:
        return jaxrl.Box(low=[0, -jnp.inf], high=jnp.inf)

    @property
    def action_space(self) -> jaxrl.Discrete:
        return jaxrl.Discrete(2)

    def reset(self, key: jax.Array) -> tuple[Flight, jax.Array]:
        height = jax.random.uniform(key, dtype=jnp.float32, minval=6, maxval=10)
        flight = Flight(height, velocity=jnp.float32(0), is_burning=jnp.bool(False))
        return flight, observe(flight)

    def step(self, key: jax.Array, flight: Flight, action: jax.Array) -> tuple[Flight, jaxrl.Step]:
        seconds, is_burning = 0.1, action == 1
        velocity = flight.velocity + seconds * (self.thrust * is_burning - self.gravity)
        height = jnp.maximum(flight.height + seconds * velocity, 0)
        flight, has_landed = Flight(height, velocity, is_burning), height == 0
        reward = jnp.where(has_landed, 10 - 2 * jnp.abs(velocity), 0) - self.fuel_cost * is_burning
        return flight, jaxrl.Step(observe(flight), reward, terminated=has_landed)

    def draw(self, canvas: jaxrl.Canvas, flight: Flight) -> None:
        y = flight.height
        canvas.view(left=-4, right=4, bottom=-1, top=13)
        if flight.is_burning:
            canvas.polygon([(-0.3, y + 0.3), (0.3, y + 0.3), (0, y - 1)], "orange")
        canvas.rectangle((-4, -1), (4, 0), "gray")
        canvas.line([(-0.8, y), (0, y + 1), (0.8, y)], width=0.1)
        canvas.polygon([(-0.45, y + 0.3), (0.45, y + 0.3), (0.45, y + 1.6), (0, y + 2.4), (-0.45, y + 1.6)], "blue")
        canvas.circle((0, y + 1.4), 0.2, "paper")


def observe(flight: Flight) -> jax.Array:
    return jnp.stack([flight.height, flight.velocity])


if __name__ == "__main__":
    jaxrl.check_env(Lander())
    moon_and_mars = {"env.gravity": [1.62, 3.71]}
    result = jaxrl.sweep(jaxrl.PPO(normalize_obs=True), Lander(), moon_and_mars, steps=100_000, seeds=4)
    print(result)
