"""What a query names outright: identifiers, files, stack frames, literal text, and a kind of file."""

import re
from dataclasses import dataclass
from itertools import pairwise

from qidf.text.parts import pieces_of
from qidf.text.paths import Role

#: Each kind of mention is read up to this many times.
MOST_MENTIONS = 200
MOST_QUOTES = 6
#: Of a path or a qualified name, this many of the last pieces are read.
LONGEST_CHAIN = 20
#: A query of one line, up to this long, may be a piece of the text that is wanted.
LONGEST_LITERAL = 200
#: A longer query speaks of tests or manuals without asking for them.
ASKING_WORDS = 14
#: A line of code has an operator or a bracket for about every few words. A sentence that quotes a call has fewer.
WORDS_PER_SYMBOL = 3

_NAME = re.compile(r"[^\W\d]\w{1,159}+")
_CHAIN = re.compile(r"(?<![\w-])[\w-]{1,100}+(?:(?:[./\\#]|::|->)[\w-]{1,100}+)++")
_SEPARATOR = re.compile(r"[./\\#]|::|->")
#: Python's frames, innermost last; then those of JavaScript, Java and the like, innermost first.
_PYTHON_FRAME = re.compile(r'File "?([^"\n,:]{1,300}+)"?(?:, line |:)\d+,? in (\w*)')
_OTHER_FRAME = re.compile(r"\b(?:at|from) (?:[\w.$<>]{0,200}?(\w*+) ?\()?([^\s()]{1,300}?\.\w{1,5}):\d")
_QUOTE = re.compile(r"\"([^\"\n]{12,200})\"|`([^`\n]{12,200})`|(?:Error|Exception|Warning): ([^\n]{12,200})")
_SYMBOLS = re.compile(r"[<>=&|+*%^~\[\]{}$@;]|\w\(")
_ROLE_WORDS = {
    Role.TEST: r"(?:unit |integration |e2e )?(?:tests?|specs)(?: cases?| files?)?|tested",
    Role.DOCUMENTATION: r"docs?|documentation|documented|readme|changelog|guide|manual|tutorial",
    Role.EXAMPLE: r"examples?|samples?(?: code)?|demos?",
    Role.CONFIGURATION: r"(?:config(?:uration)?|settings|build) files?|ya?ml|toml|ini|gradle|cmake|dockerfile|makefile",
    Role.TOOLING: r"benchmarks?|scripts?|workflows?",
}
#: The word asks for such a file where it begins or ends the query, or leads to its topic.
_ASKS = {
    role: re.compile(rf"^(?:{words})\b|\b(?:{words})(?:\W*$| (?:for|of|on|about|that|which|covering|using)\b)")
    for role, words in _ROLE_WORDS.items()
}
_SPEAKS_OF = {role: re.compile(rf"\b(?:{words})\b") for role, words in _ROLE_WORDS.items()}


@dataclass(frozen=True)
class Frame:
    #: The pieces of its file's path, in lower case, with the ending last.
    pieces: tuple[str, ...]
    function: str


@dataclass(frozen=True)
class Mentions:
    #: Every word as it was typed, and those that look like names in code, in order.
    words: frozenset[str]
    identifiers: list[str]
    #: Paths and qualified names, as their pieces in lower case.
    chains: list[tuple[str, ...]]
    #: The (owner, member) pairs of names such as `Manifest.load`, in lower case.
    members: frozenset[tuple[str, str]]
    #: Innermost first.
    frames: list[Frame]
    #: The whole query, where it is short enough to be pasted text; else empty.
    literal: str
    #: Whether `literal` is one name of several parts, or has symbols that a sentence would not.
    is_code: bool
    quotes: list[str]
    asks_for: frozenset[Role]
    speaks_of: frozenset[Role]

    @property
    def is_one_token(self) -> bool:
        """Whether the whole query may be one name or one path."""
        return bool(self.literal) and " " not in self.literal


def _pieces(chain: str) -> tuple[str, ...]:
    return tuple(_SEPARATOR.split(chain.lower())[-LONGEST_CHAIN:])


def _literal(text: str) -> str:
    if len(text) > LONGEST_LITERAL or "\n" in text:
        return ""
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] and text[0] in "\"'`" else text.removesuffix("()")


def _is_code(text: str) -> bool:
    words, symbols = len(text.split()), len(_SYMBOLS.findall(text))
    return symbols * WORDS_PER_SYMBOL >= words or (words == 1 and len(pieces_of(text)) > 1)


def read_mentions(text: str) -> Mentions:
    words = list(dict.fromkeys(_NAME.findall(text)))
    chains = list(dict.fromkeys(map(_pieces, _CHAIN.findall(text))))[:MOST_MENTIONS]
    frames = [Frame(_pieces(path), function) for path, function in reversed(_PYTHON_FRAME.findall(text))]
    frames += [Frame(_pieces(path), function) for function, path in _OTHER_FRAME.findall(text)]
    quotes = dict.fromkeys(quote for groups in _QUOTE.findall(text) if " " in (quote := "".join(groups).strip()))
    asking = text.lower() if len(words) <= ASKING_WORDS else ""
    return Mentions(
        words=frozenset(words),
        identifiers=[word for word in words[: 5 * MOST_MENTIONS] if len(pieces_of(word)) > 1 or "_" in word],
        chains=chains,
        members=frozenset(pair for chain in chains for pair in pairwise(chain)),
        frames=frames[:MOST_MENTIONS],
        literal=(literal := _literal(text)),
        is_code=bool(literal) and _is_code(text),
        quotes=list(quotes)[:MOST_QUOTES],
        asks_for=frozenset(role for role, pattern in _ASKS.items() if pattern.search(asking)),
        speaks_of=frozenset(role for role, pattern in _SPEAKS_OF.items() if pattern.search(asking)),
    )
