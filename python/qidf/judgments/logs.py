"""What a logged search body searched for, and the engines' search slow logs, which hold such bodies."""

import re
from typing import Any, NamedTuple

from qidf.judgments.input_file import parsed

#: Written as {field: text} or {field: {"query": text}}.
ON_ONE_FIELD = ("match", "match_phrase", "match_phrase_prefix", "match_bool_prefix")
#: Written as {"query": text, "fields": [...]}.
ON_MANY_FIELDS = ("multi_match", "combined_fields", "query_string", "simple_query_string")
TERM_LEVEL = ("term", "prefix", "wildcard", "fuzzy", "regexp")
#: Where a compound query keeps the clauses that score. `filter` and `must_not` only select documents.
SCORING_CLAUSES = ("must", "should", "query", "queries", "positive", "organic")

#: A shard's line has its index and number before `took`. OpenSearch's line for a whole request has neither.
SLOW_TEXT = re.compile(r"(?:\[([^][ ]+)\]\[(\d+)\] )?took\[[^]]*\], took_millis\[\d+\], ")
SHARD = re.compile(r"\[([^][ ]+)\]\[(\d+)\]")
#: Elasticsearch 8 puts this before the keys of a JSON line.
ECS_PREFIX = "elasticsearch.slowlog."
#: A search's lines are close together, so the counts of older searches can be dropped to bound memory.
MOST_COUNTS = 300_000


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


class SlowEntry(NamedTuple):
    """One line of a search slow log: a phase of a search on one shard, or a whole request."""

    index_name: str | None
    shard: str | None
    is_fetch: bool
    #: The search's body as JSON, which a log service may have cut short.
    source: str

    @classmethod
    def from_text(cls, line: str) -> "SlowEntry | None":
        before, mark, after = line.partition(" source[")
        if not mark or "search_type[" not in before or not (found := SLOW_TEXT.search(before)):
            return None
        source = "{}" if after.startswith("]") else after[: after.rfind("}]") + 1]
        return cls(found[1], found[2], ".fetch" in before[: found.start()], source)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "SlowEntry | None":
        prefix = "" if "search_type" in record else ECS_PREFIX
        if f"{prefix}search_type" not in record or not isinstance(source := record.get(f"{prefix}source"), str):
            # A log shipper may have put the text form in a record's message.
            return cls.from_text(message) if isinstance(message := record.get("message"), str) else None
        shard = SHARD.match(str(record.get(f"{prefix}message")))
        is_fetch = ".fetch" in str(record.get("component") or record.get("log.logger"))
        return cls(shard and shard[1], shard and shard[2], is_fetch, source)

    def body(self) -> Any:
        """None where it is cut short."""
        if self.source.startswith('{\\"'):
            # Some versions of Elasticsearch 7 escape it twice.
            return parsed(str((parsed(f'["{self.source}"]') or [""])[0]))
        return parsed(self.source)


class SearchCounter:
    """Finds one line for each search, among the lines that its shards and phases wrote.

    A line does not say which search it belongs to. But one search runs each phase at most once on each shard, so a
    text was searched for as often as the shard and phase that logged it most.
    """

    def __init__(self) -> None:
        self._counts: dict[int, int] = {}

    def is_new(self, text: str, entry: SlowEntry) -> bool:
        if len(self._counts) > MOST_COUNTS:
            self._counts.clear()
        search, place = hash(text), hash((text, entry.index_name, entry.shard, entry.is_fetch))
        seen = self._counts[place] = self._counts.get(place, 0) + 1
        if seen <= self._counts.get(search, 0):
            return False
        self._counts[search] = seen
        return True
