"""From an identifier to the words that it is made of."""

import re
from collections.abc import Callable
from functools import cache

WORD = re.compile(r"\w+")
#: In order: a plural acronym (URLs), an acronym, a word, a number.
_ASCII_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
#: Chinese and Japanese are written without spaces, and the engines index them a character at a time.
UNSPACED = r"[\u3040-\u309f\u3400-\u9fff]"
#: The same for any script, and then letters that have no case. Java reads this pattern too.
PART = (
    r"\p{Lu}{2,}s(?!\p{Ll})|(?:\p{Lu}\p{M}*+)+(?!\p{Ll})|(?:[\p{Lu}\p{Lt}]\p{M}*)?\p{Ll}[\p{Ll}\p{M}]*"
    rf"|\p{{N}}+|{UNSPACED}|(?:(?!{UNSPACED})[\p{{Lo}}\p{{Lm}}\p{{Lt}}]\p{{M}}*+)++"
)


@cache
def _any_script() -> Callable[[str], list[str]]:
    import regex

    return regex.compile(PART).findall


def pieces_of(word: str) -> list[str]:
    """The parts as they are spelled."""
    return _ASCII_PART.findall(word) if word.isascii() else _any_script()(word)


def split_identifier(word: str) -> list[str]:
    """The parts in lower case: `parseHTTPHeader2` gives parse, http, header and 2."""
    return [piece.lower() for piece in pieces_of(word)]
