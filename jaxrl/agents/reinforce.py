from jaxrl.agents.deep import DeepAgent


class Reinforce(DeepAgent):
    pass
