from jaxrl.agents.deep import DeepAgent


class A2C(DeepAgent):
    pass
