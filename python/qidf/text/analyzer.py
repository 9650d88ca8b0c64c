"""The identifier-aware analyzer that a reindex would use: the yardstick for the lexicon."""

from qidf.cluster.request import Json
from qidf.text.parts import PART, WORD, split_identifier

_COMPOUND = r"(?U)\b(?=\w*?(?:_|\p{L}\d|\d\p{L}|\p{Ll}\p{Lu}|\p{Lu}\p{Lu}\p{Ll}))\w++"

#: Each run of word characters, whole and split at case changes, digits and underscores. A word-delimiter filter would
#: stack the whole on its first part, which `match` scores as one term. So a marked copy of each compound goes first.
IDENTIFIER_ANALYZER: Json = {
    "char_filter": {
        "identifier_copies": {"type": "pattern_replace", "pattern": _COMPOUND, "replacement": "\ue000$0 $0"}
    },
    "tokenizer": {"identifier_parts": {"type": "pattern", "pattern": f"(?U)(?<=\ue000)\\w+|{PART}", "group": 0}},
    "analyzer": {
        "identifiers": {
            "type": "custom",
            "char_filter": ["identifier_copies"],
            "tokenizer": "identifier_parts",
            "filter": ["lowercase"],
        }
    },
}


def identifier_terms(word: str) -> list[str]:
    """What that analyzer makes of one run of word characters."""
    parts = split_identifier(word)
    return parts if parts == [word.lower()] else [word.lower(), *parts]


def analyzed_terms(text: str) -> list[str]:
    return [term for word in WORD.findall(text) for term in identifier_terms(word)]
