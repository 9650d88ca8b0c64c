"""Fitting hits into a context window."""

from collections.abc import Iterable, Iterator

CHARACTERS_PER_TOKEN = 4


def tokens_in(text: str) -> int:
    """An estimate that needs no model's tokenizer."""
    return -(-len(text) // CHARACTERS_PER_TOKEN)


def fitting(costs: Iterable[int], budget: int) -> Iterator[int]:
    """The positions to keep, best first. One hit that is too long does not shut out those after it."""
    for at, cost in enumerate(costs):
        if cost <= budget:
            budget -= cost
            yield at
