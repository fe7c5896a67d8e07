from jaxrl.envs.base import Env


class TMaze(Env):
    pass
