from jaxrl.agents.deep import DeepAgent


class PQN(DeepAgent):
    pass
