"""The engines' standard tokenizer (Unicode's word boundaries), as far as ASCII goes."""

import re

LONGEST_TOKEN = 255
#: With no white space in this many characters, a text is data, and `TOKEN` would be slow on it.
LONGEST_RUN = 100_000
#: Letters join across . : and ', and digits across . , ; and '. So `foo.bar` is one token, and `foo2.bar` two.
TOKEN = r"\w+(?:(?:(?<=[^\W\d_])[.:'](?=[^\W\d_])|(?<=\d)[.,;'](?=\d))\w+)*"
_TOKENS = re.compile(TOKEN, re.ASCII).findall


def standard_terms(text: str) -> list[str] | None:
    """What the standard analyzer makes of `text`, or None where only the engine can tell."""
    if not text.isascii() or (len(text) > LONGEST_RUN and max(map(len, text.split()), default=0) > LONGEST_RUN):
        return None
    tokens = _TOKENS(text.lower())
    return None if any(len(token) > LONGEST_TOKEN for token in tokens) else [t for t in tokens if t.strip("_")]
