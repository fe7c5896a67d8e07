from typing import Any


def exact_scores(result: Any) -> Any:
    raise NotImplementedError
