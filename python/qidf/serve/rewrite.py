"""Finding the text clauses in a search's body, and putting a ranking in their place. Pure.

The engine then answers the application's own request, so paging, highlights and aggregations stay its work.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from qidf.cluster.dsl import among_ids, any_of, constant_score, everything, filtered, in_indices
from qidf.cluster.request import Json
from qidf.serve.searches import PassOn

#: A body with any other key is passed on. That includes `pit`, `slice`, `terminate_after` and `runtime_mappings`.
KNOWN_KEYS = frozenset(
    """_source aggregations aggs collapse docvalue_fields explain fields from highlight include_named_queries_score
    indices_boost knn min_score post_filter profile query rank rescore retriever script_fields search_after
    seq_no_primary_term size sort stats stored_fields suggest timeout track_scores track_total_hits
    version""".split()  # noqa: SIM905
)
#: For each compound query and retriever, the keys under which a clause adds to the score.
SCORING_KEYS = {
    "bool": ("must", "should"),
    "boosting": ("positive",),
    "dis_max": ("queries",),
    "function_score": ("query",),
    "hybrid": ("queries",),
    "script_score": ("query",),
    "standard": ("query",),
    "rrf": ("retrievers",),
    "linear": ("retrievers",),
    "rescorer": ("retriever",),
    "text_similarity_reranker": ("retriever",),
}
ONE_FIELD_KINDS = ("match", "match_bool_prefix", "match_phrase", "match_phrase_prefix")
#: Required clauses that are cheap enough to narrow the ranking too. A vector query may call a model.
NARROWING_KINDS = ("exists", "ids", "prefix", "range", "regexp", "term", "terms", "wildcard", *ONE_FIELD_KINDS)
#: The operators of `simple_query_string`. A `-` is one only at the start of a word.
OPERATORS = re.compile(r'[+|"*()~\\]|(?:^|\s)-')
MOST_TEXTS = 4
#: Each ranked score is at least this share below the one before it, which 32-bit floats can still tell apart.
LEAST_STEP = 1e-4
#: The step between the ranked documents for which the original clause has too few hits to give a score.
DECAY = 0.95
#: The best document beyond the window gets this share of the window's last score. The rest is a margin for writes
#: between the two requests, and for replicas that score differently.
BEYOND_WINDOW = 0.8
#: And a document that only the expanded clause matches gets this share of that.
EXPANDED_ONLY = 1e-3
#: A longer text matches nearly everything by itself, and with its expansions could pass the engine's limit on clauses.
MOST_EXPANDED_WORDS = 32


@dataclass
class ClauseRanking:
    #: The index and the id of each document in the window, best first.
    window: list[tuple[str, str]]
    #: The original clause's best scores under the same filters, highest first. None if the engine finds it too long.
    original_scores: list[float] | None
    #: A clause for the identifiers that hold the text's words. None where the original clause is to do alone.
    expanded: Json | None


@dataclass
class TextClause:
    #: The object in the body that holds the clause. `rank` changes it.
    place: Json
    text: str
    #: The clause with no `_name`, and with none of the fields that `other_fields` searches.
    original: Json
    name: str | None
    #: What the request demands of any hit.
    filters: list[Json]
    #: Whether ranking may only reorder what the clause matches.
    same_documents: bool
    #: A `multi_match`'s search of its other fields, which keep their own scores, and how much the lesser side adds.
    other_fields: Json | None = None
    tie_breaker: float = 0.0
    #: Whether a document that only its path brought into the window may be a hit.
    takes_whole_window: bool = True

    @property
    def window_filters(self) -> list[Json]:
        return [*self.filters, self.original] if self.same_documents else self.filters

    @property
    def is_expanded(self) -> bool:
        return not self.same_documents and len(self.text.split()) <= MOST_EXPANDED_WORDS

    def rank(self, ranking: ClauseRanking) -> None:
        ranked = self._ranked(ranking)
        if self.other_fields:
            ranked = {"dis_max": {"queries": [ranked, self.other_fields], "tie_breaker": self.tie_breaker}}
        self.place.clear()
        self.place.update(ranked if self.name is None else {"bool": {"must": ranked, "_name": self.name}})

    def _ranked(self, ranking: ClauseRanking) -> Json:
        """The window, then the original clause's other hits in their order, then those of the expanded clause."""
        scores = window_scores(ranking.original_scores or (), len(ranking.window))
        top = max(ranking.original_scores or (), default=0.0) or 1.0
        ceiling = min(BEYOND_WINDOW * scores[-1], top) if scores else top
        scoring, matching = _pinned(ranking.window, scores), []
        takes_whole_window = self.takes_whole_window and not self.same_documents
        if ranking.original_scores is not None:
            scoring.append({"bool": {"must": self.original, "boost": ceiling / top}})
            matching.append(self.original)
        if ranking.expanded:
            # It is sent once, since it may take half of the clauses that the engine allows.
            scoring.append(
                constant_score(ranking.expanded if takes_whole_window else everything(), ceiling * EXPANDED_ONLY)
            )
            matching.append(ranking.expanded)
        ranked = {"dis_max": {"queries": scoring}}
        return ranked if takes_whole_window else filtered(ranked, any_of(matching))


def window_scores(original_scores: Sequence[float], count: int) -> list[float]:
    """The document ranked n-th gets the original clause's n-th score, so the scores keep their scale and spread."""
    known, scores = [score for score in original_scores if score > 0], list[float]()
    for rank in range(count):
        if not scores:
            scores.append(known[0] if known else 1.0)
        else:
            scores.append(min(known[rank], scores[-1] * (1 - LEAST_STEP)) if rank < len(known) else scores[-1] * DECAY)
    return scores


def _pinned(window: Sequence[tuple[str, str]], scores: Sequence[float]) -> list[Json]:
    """An id means another document in another index, and an alias may move before the request is sent."""
    by_index: dict[str, list[Json]] = {}
    for (index, key), score in zip(window, scores, strict=True):
        by_index.setdefault(index, []).append(constant_score(among_ids([key]), score))
    return [filtered({"dis_max": {"queries": pins}}, in_indices(index)) for index, pins in by_index.items()]


def text_clauses(body: Json, field: str, default_fields: Sequence[str] = ("*",)) -> list[TextClause]:
    """The clauses to rank: for each text that is searched for in `field`, the one that matches most widely.

    `default_fields` are those that the index searches when a clause names none. Raises `PassOn` if there is none.
    """
    if any(key not in KNOWN_KEYS and value not in (None, {}, []) for key, value in body.items()):
        raise PassOn("unknown_option")
    if not _sorts_by_score(body.get("sort")):
        raise PassOn("sorted")
    post_filter, highlight = _listed(body.get("post_filter")), body.get("highlight")
    chosen: dict[str, TextClause] = {}
    for place, filters in _scoring_places(body.get("query") or body.get("retriever"), post_filter):
        clause = _text_clause(place, filters, field, default_fields)
        if clause and (clause.text not in chosen or chosen[clause.text].same_documents > clause.same_documents):
            chosen[clause.text] = clause
    if not chosen or len(chosen) > MOST_TEXTS:
        raise PassOn("too_many_clauses" if chosen else "no_text_clause")
    for clause in chosen.values():
        # Gitea fails on a hit with no highlight. And the window follows `post_filter`, which aggregations must not.
        clause.takes_whole_window = not (highlight or (post_filter and body.keys() & {"aggs", "aggregations"}))
        clause.same_documents |= bool(highlight) and not _highlights_new_matches(highlight, field)
    return list(chosen.values())


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _only_entry(value: Any) -> tuple[str, Any]:
    return next(iter(value.items())) if isinstance(value, dict) and len(value) == 1 else ("", None)


def _sorts_by_score(sort: Any) -> bool:
    first = next(iter(_listed(sort)), "_score")
    key, order = _only_entry(first)
    order = order.get("order", "desc") if isinstance(order, dict) else order
    return first == "_score" or (key == "_score" and str(order).lower() == "desc")


def _highlights_new_matches(highlight: Any, field: str) -> bool:
    """Whether a document that only the expanded clause matches will have a highlight."""
    if not isinstance(highlight, dict) or "highlight_query" in highlight:
        return False
    wanted = (entry for some in _listed(highlight.get("fields")) if isinstance(some, dict) for entry in some.items())
    return any(
        fnmatchcase(field, name) and isinstance(options, dict) and "highlight_query" not in options
        for name, options in wanted
    )


def _scoring_places(node: Any, filters: list[Json]) -> Iterator[tuple[Json, list[Json]]]:
    """Each clause under `node` that adds to the score, with the filters that hold where it stands."""
    if isinstance(node, dict) and "retriever" in node:
        node = node["retriever"]  # A retriever with a weight beside it.
    kind, inside = _only_entry(node)
    if not isinstance(inside, dict):
        return
    if kind not in SCORING_KEYS:
        yield node, filters
        return
    if not _sorts_by_score(inside.get("sort")):
        return
    filters = [*filters, *_listed(inside.get("filter"))]
    if inside.get("must_not"):
        filters.append({"bool": {"must_not": inside["must_not"]}})
    required = [one for one in _listed(inside.get("must")) if _narrows(one)]
    for key in SCORING_KEYS[kind]:
        for child in _listed(inside.get(key)):
            yield from _scoring_places(child, [*filters, *(one for one in required if one is not child)])


def _narrows(clause: Any) -> bool:
    kind, inside = _only_entry(clause)
    if kind in ("bool", "constant_score") and isinstance(inside, dict):
        return all(_narrows(one) for key in ("must", "should") for one in _listed(inside.get(key)))
    return kind in NARROWING_KINDS


def _text_clause(place: Json, filters: list[Json], field: str, default_fields: Sequence[str]) -> TextClause | None:
    kind, inside = _only_entry(place)
    if kind in ONE_FIELD_KINDS:
        name, given = _only_entry(inside)
        options, fields = dict(given) if isinstance(given, dict) else {"query": given}, [name]
    elif kind in ("multi_match", "simple_query_string"):
        options, fields = dict(inside), _listed(inside.get("fields")) or list(default_fields)
    else:
        return None
    text, label = options.get("query"), options.pop("_name", None)
    if not (isinstance(text, str) and text.strip() and all(isinstance(one, str) for one in fields)):
        return None
    names = [one.partition("^")[0] for one in fields]
    if not any(fnmatchcase(field, name) for name in names) or (
        kind == "simple_query_string" and OPERATORS.search(text)
    ):
        return None
    style = str(options.get("type", "best_fields" if kind == "multi_match" else kind))
    operator = str(options.get("operator", options.get("default_operator", "or"))).lower()
    demanding = "phrase" in style or operator != "or" or str(options.get("minimum_should_match", 1)) not in ("0", "1")
    original = {kind: {fields[0]: options} if kind in ONE_FIELD_KINDS else options}
    clause = TextClause(place, text, original, label, filters, demanding)
    # Subfields such as `content.exact` hold the same text, so they are ranked with it.
    is_own = [fnmatchcase(field, name) or name.startswith(f"{field}.") for name in names]
    if kind == "multi_match" and style != "cross_fields" and not all(is_own):
        own, other = ([one for one, mark in zip(fields, is_own, strict=True) if mark is side] for side in (True, False))
        clause.original, clause.other_fields = {kind: options | {"fields": own}}, {kind: options | {"fields": other}}
        clause.tie_breaker = options.get("tie_breaker", float(style in ("most_fields", "bool_prefix")))
    return clause
