from jaxrl.envs.base import Env


class CartPoleNoVelocity(Env):
    pass
