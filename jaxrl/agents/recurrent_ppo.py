from jaxrl.agents.deep import DeepAgent


class RecurrentPPO(DeepAgent):
    pass
