"""Sharing a context window among hits."""

CHARACTERS_PER_TOKEN = 4
#: An excerpt takes a third of what is left, so that later hits have room too, and this much where a third is less.
EXCERPT_SHARE, USUAL_EXCERPT = 3, 120
#: With less room than about one line of code, only the best hit is worth an excerpt.
SHORTEST_EXCERPT = 12


def tokens_in(text: str) -> int:
    """An estimate that needs no model's tokenizer."""
    return -(-len(text) // CHARACTERS_PER_TOKEN)


def excerpt_tokens(room: int, is_first: bool, is_last: bool) -> int:
    """How much of `room` a hit may take that does not fit in it whole."""
    if room < SHORTEST_EXCERPT and not is_first:
        return 0
    return room if is_last else min(room, max(room // EXCERPT_SHARE, USUAL_EXCERPT))
