from jaxrl.agents.deep import DeepAgent


class SAC(DeepAgent):
    pass
