from collections.abc import Sequence


def q_from_texts(texts: Sequence[str], documents: int) -> float:
    return 0.6
