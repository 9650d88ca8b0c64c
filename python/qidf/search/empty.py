"""Why a search has no hits. No reason tells of documents that the caller may not see."""

from collections.abc import Sequence

from qidf.cluster.dsl import counting, everything, filtered, has_field
from qidf.cluster.flow import Flow
from qidf.cluster.request import Json
from qidf.cluster.searching import total_of
from qidf.search.context import SearchContext
from qidf.search.options import Search
from qidf.statistics.analysis import unstacked

#: How much of a query a reason quotes.
QUOTED_CHARACTERS = 60


def why_empty(context: SearchContext, searches: Sequence[Search], start: int) -> Flow[list[str]]:
    """A sentence for each of the searches, whose pages from `start` on had no hits."""
    if start or not searches:
        return [f"The search has no more than {start:,} hits."] * len(searches)
    # An index that has had a hit is not empty, so most searches are spared this request.
    if not any(field.scoring.formulas for field in context.fields):
        name, field_name = context.snapshot.name, next(iter(context.fields)).name
        has_documents, has_text = yield from _have_hits(context, [everything(), has_field(field_name)])
        if not has_documents:
            return [f"`{name}` is empty. Index some documents, refresh, and search again."] * len(searches)
        if not has_text:
            return [f"No document in `{name}` has text in `{field_name}`. Choose another field."] * len(searches)
    terms: list[dict[str, None]] = [{} for _ in searches]
    for field in context.fields:
        analyzed = yield from field.analysis.analyze([search.text for search in searches])
        for own, stacks in zip(terms, analyzed, strict=True):
            own |= dict.fromkeys(unstacked(stacks))
    passable = iter(
        (yield from _have_hits(context, [filtered(everything(), s.filters) for s in searches if s.filters]))
    )
    fields, reasons = ", ".join(f"`{field.name}`" for field in context.fields), []
    for search, own in zip(searches, terms, strict=True):
        if search.filters and not next(passable):
            reasons.append("No document passes the filters, whatever the query. Check their values.")
        elif not own:
            reasons.append(f"The analyzer of {fields} made no term of `{_quoted(search.text)}`. Try a word near it.")
        else:
            which = "that passes the filters " if search.filters else ""
            reasons.append(f"No document {which}holds any of these terms in {fields}: {_quoted(', '.join(own))}.")
    return reasons


def _have_hits(context: SearchContext, queries: Sequence[Json]) -> Flow[list[bool]]:
    replies = yield from context.search([counting(query) | {"track_total_hits": 1} for query in queries])
    return [total_of(reply) > 0 for reply in replies]


def _quoted(text: str) -> str:
    return " ".join(text[:QUOTED_CHARACTERS].split()) + ("..." if len(text) > QUOTED_CHARACTERS else "")
