from jaxrl.agents.deep import DeepAgent


class Rainbow(DeepAgent):
    pass
