"""What a logged search body searched for, and through which kinds of query."""

from typing import Any

#: Written as {field: text} or {field: {"query": text}}.
ON_ONE_FIELD = ("match", "match_phrase", "match_phrase_prefix", "match_bool_prefix")
#: Written as {"query": text, "fields": [...]}.
ON_MANY_FIELDS = ("multi_match", "combined_fields", "query_string", "simple_query_string")
TERM_LEVEL = ("term", "prefix", "wildcard", "fuzzy", "regexp")
#: Where a compound query keeps the clauses that score. `filter` and `must_not` only select documents.
SCORING_CLAUSES = ("must", "should", "query", "queries", "positive", "organic")


def is_search_body(record: Any) -> bool:
    return isinstance(record, dict) and isinstance(record.get("query"), dict)


def searched(body: dict[str, Any]) -> tuple[str, frozenset[str]]:
    """The distinct texts of a body's scoring clauses, in order, and those clauses' type names."""
    texts: list[Any] = []
    terms: list[Any] = []
    kinds: set[str] = set()
    pending = [body["query"]]
    while pending:
        clause = pending.pop()
        if isinstance(clause, list):
            pending += reversed(clause)
        elif isinstance(clause, dict):
            for kind, options in clause.items():
                kinds.add(kind)
                if not isinstance(options, dict):
                    continue
                if kind in ON_ONE_FIELD:
                    texts += _values(options, "query")
                elif kind in ON_MANY_FIELDS:
                    texts.append(options.get("query"))
                elif kind in TERM_LEVEL:
                    terms += _values(options, "value")
                else:
                    pending.append([inner for key, inner in options.items() if key in SCORING_CLAUSES])
    # Beside typed text, a term clause is the application's own restriction, such as a language.
    words = (str(text) for text in texts or terms if isinstance(text, str | int | float))
    return " ".join(dict.fromkeys(words)), frozenset(kinds)


def _values(by_field: dict[str, Any], key: str) -> list[Any]:
    return [value.get(key) if isinstance(value, dict) else value for value in by_field.values()]
