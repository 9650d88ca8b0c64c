"""Which commit messages and comments are fit to be queries."""

import hashlib
import re
from collections.abc import Iterable
from typing import TypeVar

from qidf.errors import QidfError

DEFAULT_LIMIT = 1000
FEWEST_WORDS = 3
#: Chinese and Japanese put no spaces between words, so there a character counts as one.
COUNTED_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")

TextSource = TypeVar("TextSource")


def check_limit(limit: int) -> None:
    if limit < 1:
        raise QidfError(f"The limit must be at least 1, not {limit}.")


def fit_for_queries(texts: Iterable[tuple[str, TextSource]], seed: int) -> list[TextSource]:
    """The origins of the texts that are long enough and that occur once, in a seeded order.

    The order is that of a hash of each text, so the choice changes little as a project grows.
    """
    origins: dict[bytes, TextSource | None] = {}
    for text, origin in texts:
        if len(words := COUNTED_WORD.findall(text.lower())) >= FEWEST_WORDS:
            digest = hashlib.blake2b(f"{seed} {' '.join(words)}".encode(), digest_size=8).digest()
            origins[digest] = None if digest in origins else origin
    return [found for digest in sorted(origins) if (found := origins[digest]) is not None]
