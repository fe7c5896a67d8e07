from jaxrl.agents.deep import DeepAgent


class TD3(DeepAgent):
    pass
