"""Fetching one page of hits for each text of a batch. The order of the hits never depends on the page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from qidf.cluster.dsl import counting, filtered
from qidf.cluster.flow import Flow
from qidf.cluster.request import Json
from qidf.cluster.searching import DocumentAddress, hits_of, total_of
from qidf.search.context import SearchContext
from qidf.search.hits import HitMaker
from qidf.search.options import HitOptions, Search
from qidf.search.plan import ENOUGH_HITS, TermPlan
from qidf.search.results import TermWeight
from qidf.search.window import Window, these_hits


@dataclass
class Page:
    hits: list[Json]
    q: float
    words: dict[str, float]
    terms: Callable[[], list[TermWeight]]
    #: Makes the clause that matches the hits of all pages, without the filters.
    everything: Callable[[], Json]


def plain_pages(
    context: SearchContext, searches: Sequence[Search], plans: Sequence[TermPlan], options: HitOptions, maker: HitMaker
) -> Flow[list[Page]]:
    common = {"from": options.start, "size": options.count, "_source": maker.source(False)} | maker.highlighting()
    bodies = [
        {"query": filtered(plan.clause, search.filters), "track_total_hits": plan.is_pruned and ENOUGH_HITS} | common
        for plan, search in zip(plans, searches, strict=True)
    ]
    replies = yield from context.search(bodies)
    again = {}
    for at, (plan, reply) in enumerate(zip(plans, replies, strict=True)):
        if plan.is_pruned and total_of(reply) < ENOUGH_HITS:
            # Filters or deletions have left fewer hits than the terms' df promised.
            plan.kept = plan.allowed
            again[at] = {"query": filtered(plan.clause, searches[at].filters)} | common
        elif plan.is_pruned and len(hits_of(reply)) < options.count:
            again[at] = {"query": filtered(plan.deep_clause, searches[at].filters)} | common
    for at, reply in zip(again, (yield from context.search(list(again.values()))), strict=True):
        replies[at] = reply
    return [
        Page(hits_of(reply), plan.q, plan.words(), plan.explanation, plan.whole_clause)
        for plan, reply in zip(plans, replies, strict=True)
    ]


def reranked_pages(
    context: SearchContext, searches: Sequence[Search], windows: Sequence[Window], options: HitOptions, maker: HitMaker
) -> Flow[list[Page]]:
    pages, beyond = [], {}
    for at, window in enumerate(windows):
        hits = window.hits
        if options.explain:
            hits = [hit | {"reasons": reasons} for hit, reasons in zip(hits, window.reasons(), strict=True)]
        pages.append(Page(hits[options.start : options.end], window.q, window.words, window.terms, window.all_clause))
        if (missing := options.count - len(pages[at].hits)) and not window.is_complete:
            rest = {"bool": {"must": window.clause, "must_not": these_hits(hits)}}
            place = {"from": max(options.start - len(hits), 0), "size": missing}
            beyond[at] = {
                "query": filtered(rest, searches[at].filters),
                "_source": maker.source(options.explain),
            } | place
    for at, reply in zip(beyond, (yield from context.search(list(beyond.values()))), strict=True):
        # The engine's scores are on another scale. They are lowered so that scores fall from page to page.
        best = reply["hits"].get("max_score") or 1.0
        ceiling = min([best, *(hit["_score"] for hit in windows[at].hits)])
        pages[at].hits += [
            hit | {"_score": ceiling - abs(ceiling) * (1 - hit["_score"] / best)} for hit in hits_of(reply)
        ]
    if options.highlight:
        yield from _highlight(context, pages, windows, maker)
    return pages


def _highlight(context: SearchContext, pages: list[Page], windows: Sequence[Window], maker: HitMaker) -> Flow[None]:
    """Highlighting costs more than searching, so it waits until the page's hits are known."""
    bodies = [
        {"query": {"bool": {"should": window.clause, "filter": these_hits(page.hits)}}}
        | {"size": len(page.hits), "_source": False}
        | maker.highlighting()
        for page, window in zip(pages, windows, strict=True)
    ]
    for page, reply in zip(pages, (yield from context.search(bodies)), strict=True):
        highlights = {DocumentAddress.of(hit): hit.get("highlight", {}) for hit in hits_of(reply)}
        page.hits = [hit | {"highlight": highlights.get(DocumentAddress.of(hit), {})} for hit in page.hits]


def totals(context: SearchContext, searches: Sequence[Search], pages: Sequence[Page]) -> Flow[list[int]]:
    bodies = [counting(filtered(p.everything(), s.filters)) for p, s in zip(pages, searches, strict=True)]
    return list(map(total_of, (yield from context.search(bodies))))
