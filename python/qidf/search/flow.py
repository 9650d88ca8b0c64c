"""A searcher's logic, as flows that do no I/O. `Searcher`, `AsyncSearcher`, the gateway and the MCP server drive them.

Each request that a flow yields is made for its caller, and may carry that caller's credentials.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from qidf.cluster.client import Cluster
from qidf.cluster.dsl import MOST_CLAUSES, filtered
from qidf.cluster.flow import Flow
from qidf.cluster.locations import check_fields
from qidf.cluster.request import Json
from qidf.errors import ClusterError, QidfError, UnreachableError
from qidf.rank.document import ParsedTexts
from qidf.recommend.predictor import given_recipe
from qidf.recommend.presets import Recipe
from qidf.search.context import OutdatedError, SearchContext
from qidf.search.empty import why_empty
from qidf.search.frequencies import INDEX_GONE
from qidf.search.hits import HitMaker, shown_terms
from qidf.search.keeper import SnapshotKeeper
from qidf.search.options import HitOptions, Search, SearcherSettings, fields_in
from qidf.search.paging import Page, plain_pages, reranked_pages, totals
from qidf.search.passages import LineFinder
from qidf.search.plan import TermPlan
from qidf.search.reranking import Reranker
from qidf.search.results import Hit, SearchResult, TermWeight
from qidf.search.snapshot import IndexSnapshot
from qidf.search.window import Window
from qidf.statistics.analysis import checked_text, has_too_many_clauses, shortened
from qidf.statistics.terms import MOST_ASKED_WORDS
from qidf.weighting import Formula, IdfForm

log = logging.getLogger(__name__)
TEXTS_AT_ONCE = 200
FEWEST_CLAUSES = 4
#: The ranker reads this many words of a query at most, which bounds its time.
MOST_RANKED_WORDS = 10_000
TOO_LONG = "The query is so long that words after about {:,} were left out."
#: How often one search starts again because the index changed under it.
MOST_RESTARTS = 2
Result = TypeVar("Result")


class SearchFlows:
    def __init__(self, cluster: Callable[[], Cluster], settings: SearcherSettings) -> None:
        """`cluster` is for the keeper, which reads the index on threads of its own."""
        self._keeper = SnapshotKeeper(cluster, settings)
        #: It depends on no lexicon, and so outlasts each refresh.
        self.parsed = ParsedTexts(settings.cache_bytes)
        self._most_clauses = MOST_CLAUSES
        self._last_reranker: Reranker | None = None

    def snapshot(self) -> Flow[IndexSnapshot]:
        """The indices, fields, location fields and lexicon as they are now known."""
        return self._keeper.current()

    def batch_size(self) -> Flow[int]:
        """The most searches that `results` should be given at a time."""
        reranker = self._reranker((yield from self.snapshot()))
        return min(TEXTS_AT_ONCE, reranker.batch_size if reranker else TEXTS_AT_ONCE)

    def results(self, searches: Sequence[Search], options: HitOptions) -> Flow[list[SearchResult]]:
        searches = [search._replace(text=checked_text(search.text)) for search in searches]
        yield from self._check_filters(searches)
        return (yield from self._attempts(lambda context: self._results(context, searches, options)))

    def clause(self, search: Search, prune: bool) -> Flow[Json]:
        """The query clause, with the filters, for a request of the user's own."""
        search = search._replace(text=checked_text(search.text))

        def work(context: SearchContext) -> Flow[Json]:
            if reranker := self._reranker(context.snapshot):
                return (yield from reranker.clause(context, _for_ranker(search), prune))
            (plan,), _ = yield from self._plans(context, [search.text], prune)
            return plan.clause

        yield from self._check_filters([search])
        return filtered((yield from self._attempts(work)), search.filters)

    def window(
        self,
        search: Search,
        fields: Mapping[str, float] | None = None,
        *,
        source: bool | str | Sequence[str] = False,
        diverse: bool = True,
        params: Mapping[str, str] | None = None,
    ) -> Flow[Window | None]:
        """The ranker's own answer, for a caller that makes its pages itself. None while there is no usable lexicon.

        `fields` are text fields with their weights, in place of the searcher's. The filters go to the engine unchecked.
        Each hit's source holds at least `source`. `params` may have a `routing` and a `preference`.
        """
        search = search._replace(text=checked_text(search.text))

        def work(context: SearchContext) -> Flow[Window | None]:
            if not (reranker := self._reranker(context.snapshot)):
                return None
            needed = _hit_maker(context, HitOptions(source=source)).source(for_ranking=True)
            return (yield from reranker.windows(context, [_for_ranker(search)], needed, diverse))[0]

        return self._attempts(work, fields, params)

    def _reranker(self, snapshot: IndexSnapshot) -> Reranker | None:
        reranker = self._last_reranker
        if reranker is None or reranker.lexicon is not snapshot.lexicon:
            reranker = Reranker(snapshot.lexicon, self.parsed) if snapshot.lexicon else None
            self._last_reranker = reranker
        return reranker

    def _check_filters(self, searches: Sequence[Search]) -> Flow[None]:
        if named := {field for search in searches for field in fields_in(search.filters)}:
            snapshot = yield from self.snapshot()
            try:
                check_fields(snapshot.name, snapshot.indices, named)
            except QidfError:
                # A document may have brought the field since the mapping was read.
                yield from self._keeper.renew(snapshot)
                check_fields(snapshot.name, (yield from self.snapshot()).indices, named)

    def _attempts(
        self,
        work: Callable[[SearchContext], Flow[Result]],
        fields: Mapping[str, float] | None = None,
        params: Mapping[str, str] | None = None,
    ) -> Flow[Result]:
        """Do the work again when the index or the lexicon changes under it, or the cluster takes fewer clauses."""
        most_clauses, restarts = self._most_clauses, 0
        while True:
            snapshot, may_restart = (yield from self.snapshot()), restarts < MOST_RESTARTS
            weighted = snapshot.weighted(fields) if fields else snapshot.fields
            try:
                return (yield from work(SearchContext(snapshot, weighted, most_clauses, params or {}, may_restart)))
            except OutdatedError:
                yield from self._keeper.renew(snapshot)
            except ClusterError as error:
                if has_too_many_clauses(error) and most_clauses > FEWEST_CLAUSES:
                    # This cluster's limit is lower than the default, or the filters take much of it.
                    most_clauses = most_clauses * 2 // 3
                    log.info("The cluster refused a query's clauses. Trying with at most %d.", most_clauses)
                    continue
                if error.kind not in INDEX_GONE or not may_restart:
                    raise
                yield from self._keeper.renew(snapshot)
            except UnreachableError:
                raise
            except QidfError:
                if snapshot.lexicon and (yield from self._keeper.replace_lexicon(snapshot)):
                    continue
                raise
            restarts += 1

    def _results(self, context: SearchContext, searches: list[Search], options: HitOptions) -> Flow[list[SearchResult]]:
        snapshot, maker = context.snapshot, _hit_maker(context, options)
        notes = snapshot.notes
        if reranker := self._reranker(snapshot):
            bounded = list(map(_for_ranker, searches))
            windows = yield from reranker.windows(context, bounded, maker.source(for_ranking=True), options.diverse)
            pages = yield from reranked_pages(context, searches, windows, options, maker)
        else:
            plans, q_notes = yield from self._plans(context, [one.text for one in searches], snapshot.settings.prune)
            pages, notes = (yield from plain_pages(context, searches, plans, options, maker)), notes + q_notes
            if not any(search.filters for search in searches):
                self._most_clauses = context.most_clauses
        counts = (yield from totals(context, searches, pages)) if options.total else [None] * len(pages)
        empty = [at for at, page in enumerate(pages) if options.count and not page.hits]
        causes = yield from why_empty(context, [searches[at] for at in empty], options.start)
        cause_of = {at: [cause] for at, cause in zip(empty, causes, strict=True)}
        results = []
        for at, (search, page, total) in enumerate(zip(searches, pages, counts, strict=True)):
            hits, terms = maker.hits(page.hits, LineFinder(page.words, self.parsed)), []
            if options.explain:
                terms = _explained_by_hits(context, search, page, hits) if reranker else page.terms()
            own = [*notes, *cause_of.get(at, ()), *_notes_on(context, search, hits)]
            results.append(SearchResult(hits=hits, total=total, q=page.q, terms=terms, notes=own, words=page.words))
        return results

    def _plans(self, context: SearchContext, texts: list[str], prune: bool) -> Flow[tuple[list[TermPlan], list[str]]]:
        """A plan for each text, and any note on how q was chosen."""
        fields, settings, looked_up = context.fields, context.snapshot.settings, []
        for field in fields:
            looked_up.append(
                (yield from field.look_up(texts, context.most_clauses // len(fields) // field.clause_cost))
            )
            self._keeper.read_ahead(field)
        recipe, form, notes = given_recipe(settings.q, settings.preset), settings.form, []
        installed = [field.scoring.installed for field in fields] if recipe is None else []
        # Under a preset a short field keeps BM25, so the install is the one that a long field shows.
        if chosen := min(filter(None, installed), key=lambda formula: formula.preset is None, default=None):
            recipe, form = Recipe.of(chosen), chosen.form
        elif recipe is None and any(field.scoring.formulas for field in fields):
            automatic = yield from self._keeper.automatic_q(context.snapshot)
            recipe, notes = automatic.recipe, [automatic.note]
        elif recipe is None:
            # No search has had a hit yet, so there is nothing to rank.
            recipe = Recipe()
        currents = [field.scoring.current for field in fields]
        formulas = currents if installed and all(installed) else _wanted_formulas(currents, recipe, form)
        plans = []
        for at in range(len(texts)):
            each = zip(fields.items(), looked_up, formulas, strict=True)
            terms = [term for (field, weight), stacks, f in each for term in field.terms(stacks[at], f, weight)]
            plans.append(TermPlan.of(terms, recipe.q, context.most_clauses, prune))
        return plans, notes


def _wanted_formulas(currents: list[Formula], recipe: Recipe, form: IdfForm) -> list[Formula]:
    """For each field. A preset is for the first alone, since the others may be titles or paths."""
    recipes = [recipe, *[Recipe(recipe.q)] * (len(currents) - 1)]
    if all((Recipe.of(now), now.form, now.scale) == (recipe, form, currents[0].scale) for now in currents):
        # The installed formula keeps its scale, so that its scores are the same as through `match`.
        return currents
    return [own.formula(now, form) for own, now in zip(recipes, currents, strict=True)]


def _for_ranker(search: Search) -> Search:
    return search._replace(text=shortened(search.text, MOST_RANKED_WORDS))


def _hit_maker(context: SearchContext, options: HitOptions) -> HitMaker:
    return HitMaker(options, [field.target for field in context.fields], context.snapshot.locations)


def _explained_by_hits(context: SearchContext, search: Search, page: Page, hits: list[Hit]) -> list[TermWeight]:
    """The lexicon's terms, as far as the hits that the budget has kept hold them."""
    returned = {(hit.index, hit.id) for hit in hits}
    shown = [hit for hit in page.hits if (hit["_index"], hit["_id"]) in returned]
    texts = [field.target.text_of(hit) for field in context.fields for hit in shown]
    return shown_terms(page.terms(), search.text, texts)


def _notes_on(context: SearchContext, search: Search, hits: list[Hit]) -> Iterator[str]:
    if context.snapshot.lexicon:
        if _for_ranker(search).text != search.text:
            yield TOO_LONG.format(MOST_RANKED_WORDS)
    elif any(field.analysis.is_too_long(search.text) for field in context.fields):
        yield TOO_LONG.format(MOST_ASKED_WORDS)
    if any(hit.numbering == "chunk" and (hit.lines or hit.passages) for hit in hits):
        yield "Line numbers count from the start of the chunk where its place in the file is unknown."
