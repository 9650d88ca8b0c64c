"""Which commit messages and comments are fit to be queries."""

import hashlib
import re
from collections.abc import Iterable
from typing import TypeVar

from qidf.errors import QidfError

DEFAULT_LIMIT = 1000
FEWEST_WORDS = 3
#: Chinese and Japanese put no spaces between words, so there a character counts as one.
WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")

Origin = TypeVar("Origin")


def check_limit(limit: int) -> None:
    if limit < 1:
        raise QidfError(f"The limit must be at least 1, not {limit}.")


def fit_for_queries(texts: Iterable[tuple[str, Origin]], seed: int) -> list[Origin]:
    """The origins of the texts that are long enough and that occur once, in a seeded order.

    The order is that of a hash of each text, so the choice changes little as a project grows.
    """
    origins: dict[bytes, Origin | None] = {}
    for text, origin in texts:
        if len(words := WORD.findall(text.lower())) >= FEWEST_WORDS:
            digest = hashlib.blake2b(f"{seed} {' '.join(words)}".encode(), digest_size=8).digest()
            origins[digest] = None if digest in origins else origin
    return [found for digest in sorted(origins) if (found := origins[digest]) is not None]
