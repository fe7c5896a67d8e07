from jaxrl.envs.base import Env


class Catch(Env):
    pass
