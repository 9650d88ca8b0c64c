"""Searching with a lexicon: ask the engine for candidates, fetch the most promising, and have the ranker order them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from more_itertools import chunked, constrained_batches

from qidf.cluster.dsl import LARGEST_PAGE, among_ids, any_of, constant_score, filtered, has_field, match_query
from qidf.cluster.flow import Flow
from qidf.cluster.request import Json
from qidf.cluster.searching import allowed_size, hits_of
from qidf.errors import ClusterError
from qidf.lexicon.file import Lexicon
from qidf.rank.document import Fetched, ParsedTexts
from qidf.rank.expand import Expansion, stems_in, terms_by_part
from qidf.rank.literals import holds
from qidf.rank.query import GUESS
from qidf.rank.ranker import POOL, Ranker, Ranking
from qidf.search.context import SearchContext
from qidf.search.field import SearchedField
from qidf.search.hit_ids import WITHOUT_IDS, HitIds
from qidf.search.options import Search
from qidf.search.plan import Term, TermPlan, best_of
from qidf.search.results import TermWeight
from qidf.search.window import Window, at_addresses, these_hits
from qidf.statistics.analysis import shortened

#: A batch holds the sources of all its candidates until they are ranked.
WORDS_PER_BATCH = 600_000
#: The user's own text is there to find what only the field's analyzer knows to match, not to reorder the rest. That
#: of a longer query is left out unless the candidates run short, since it would cost as much as all the rest.
OWN_TEXT, OWN_TEXT_WORDS = 0.01, 12
#: Lifts the terms that hold a lone identifier above its look-alikes.
EXACT = 100.0
#: The most terms that are searched for by one of their parts alone, and what that counts for.
MOST_HOLDERS, HOLDER = 20_000, 0.1
#: The highlighter makes one term of a whole `terms` clause, and fails if that has over 32,766 bytes.
TERMS_CHARACTERS = 8000
#: Where no candidate holds a literal, the engine's matches of its words are read, up to about this many words in all.
SCANNED_WORDS, MOST_SCANNED_HITS = 200_000, 500


def _addresses(hits: list[Json]) -> set[tuple[str, str]]:
    return {(hit["_index"], hit["_id"]) for hit in hits}


def _in_order(field: SearchedField, text: str, boost: float = 1.0) -> Json:
    """A phrase query fails on a field without positions, and a reader cannot see whether it has them."""
    has_positions = all(
        "index.uuid" in index.settings
        and index.fields[field.name].mapping.get("index_options") not in ("docs", "freqs")
        for index in field.target.indices
    )
    if has_positions:
        return {"match_phrase": {field.name: {"query": text, "boost": boost}}}
    return {"match": {field.name: {"query": text, "operator": "and", "boost": boost}}}


@dataclass
class ExpandedSearch:
    context: SearchContext
    search: Search
    ranking: Ranking
    plan: TermPlan
    #: The lexicon's field, and any others that the ranker reads, with their weights.
    fields: dict[SearchedField, float]
    #: How many of the engine's clauses are left.
    room: int
    is_widened: bool = False

    def clause(self, prune: bool, with_terms: bool = True) -> Json:
        """Without `prune`, it matches all that a `match` of the text does. `with_terms` allows `terms` clauses."""
        query, clauses = self.ranking.query, [term.clause for term in self.plan.kept]
        mentions, field = query.mentions, next(iter(self.fields))
        tokens = self.ranking.ranker.lexicon.header.tokenizer.tokens
        # The engine adds up the weights of a phrase's terms, as it does for the expansions.
        phrases = [mentions.literal, *mentions.quotes[:2], *mentions.identifiers[:4]]
        clauses += [
            _in_order(field, one, 0.3) for one in dict.fromkeys(phrases) if 1 < len(tokens(one)) <= self.room // 16
        ]
        if not prune or query.length <= OWN_TEXT_WORDS:
            own = shortened(self.search.text, self.context.most_clauses // 2 // len(self.context.fields))
            clauses += [match_query(one.name, own, OWN_TEXT * weight) for one, weight in self.context.fields.items()]
        if self.is_widened or (not prune and query.length == 1):
            clauses += self._holders(field, with_terms)
        return any_of(clauses)

    def _holders(self, field: SearchedField, with_terms: bool) -> list[Json]:
        """The terms beyond the expansions that hold a part of the query."""
        fold = self.ranking.ranker.lexicon.header.tokenizer.fold
        searched, clauses, room = {fold(term.text) for term in self.plan.kept}, [], self.room // 2
        for weight, spellings in terms_by_part(self.ranking.query, self.ranking.scope, MOST_HOLDERS):
            if (new := [one for one in dict.fromkeys(map(fold, spellings)) if one not in searched]) and room > 0:
                # `match` applies the analyzer, but takes a clause for each term. `terms` takes one for them all.
                matched, rest = new[: room - 1], new[room - 1 :]
                lists = constrained_batches(rest if with_terms else (), TERMS_CHARACTERS, strict=False)
                either = [
                    match_query(field.name, " ".join(matched)),
                    *({"terms": {field.name: [*one]}} for one in lists),
                ]
                room -= len(matched) + len(either)
                clauses.append(constant_score(any_of(either), HOLDER * weight))
        return clauses

    def candidates(self) -> Json:
        query = filtered(self.clause(self.context.snapshot.settings.prune and not self.is_widened), self.search.filters)
        return {"query": query, "size": POOL, "_source": False}

    def handle_of(self, hit: Json) -> str:
        return self.ranking.ranker.lexicon.handles.of(hit["_index"], hit["_id"])

    def _among(self, handles: Sequence[str], exactly: bool) -> Json:
        """Unless `exactly`, it also matches the same ids in other indices, but takes only one clause."""
        known = self.ranking.ranker.lexicon.handles
        if not known.name_the_index:
            return among_ids(handles)
        addresses = list(map(known.split, handles))
        return at_addresses(addresses) if exactly else among_ids([document_id for _, document_id in addresses])

    def sources(self, handles: list[str], source: bool | list[str]) -> Json:
        """The best of these that the caller may see. Those that only the lexicon put forward may be hidden."""
        size = self.ranking.ranker.window
        near = [handles[:size], *chunked(handles[size : size + size], size // 4)]
        tiers = [self._among(tier, exactly=True) for tier in near]
        tiers += [self._among(tier, exactly=False) for tier in chunked(handles[size + size :], 4 * size)]
        best = best_of([constant_score(tier, len(tiers) - at) for at, tier in enumerate(tiers)])
        # Field-level security hides a field from `exists` too.
        readable = any_of([has_field(field.name) for field in self.context.fields])
        return {"query": filtered(best, [*self.search.filters, readable]), "size": size, "_source": source}

    def holds_literal(self, hit: Json) -> bool:
        return holds(next(iter(self.fields)).target.text_of(hit).lower(), self.ranking.query.mentions.literal.lower())

    def scan(self, hits: list[Json], source: bool | list[str]) -> Json | None:
        """The engine cannot tell `1 << 31` from `1, 31`. None if the query is no code, or one of the hits holds it."""
        mentions, ranker = self.ranking.query.mentions, self.ranking.ranker
        if not mentions.is_code or len(hits) < ranker.window or any(map(self.holds_literal, hits)):
            return None
        others = {"bool": {"must": _in_order(next(iter(self.fields)), mentions.literal), "must_not": these_hits(hits)}}
        size = int(np.clip(SCANNED_WORDS / ranker.mean_words, ranker.window, MOST_SCANNED_HITS))
        return {"query": filtered(others, self.search.filters), "size": size, "_source": source}

    def window(self, pool: list[Json], asked: int, hits: list[Json], diverse: bool) -> Window:
        """`pool` has the engine's candidates, of which `asked` were asked for. `hits` have their sources."""
        locations = self.context.snapshot.locations
        # Shards return equal scores in an order of their own.
        hits = sorted(hits, key=lambda hit: (hit["_id"], hit["_index"]))
        fetched = [
            Fetched(self.handle_of(hit), tuple(field.target.text_of(hit) for field in self.fields), *locations.of(hit))
            for hit in hits
        ]
        passages = self.search.leave_out
        leave_out = {self.handle_of(hit): passages[hit["_id"]] for hit in hits if hit["_id"] in passages}
        ranked = self.ranking.order(fetched, list(self.fields.values()), leave_out, diverse)
        return Window(
            hits=[hits[one.place] | {"_score": one.score} for one in ranked],
            make_clause=partial(self.clause, prune=False),
            make_short_clause=partial(self.clause, prune=True, with_terms=False),
            is_complete=self.is_widened and len(pool) < asked and _addresses(pool) <= _addresses(hits),
            q=self.ranking.q,
            words=self.ranking.words(),
            terms=self.explanation,
            reasons=lambda: [one.reasons for one in ranked],
        )

    def explanation(self) -> list[TermWeight]:
        query, reached = self.ranking.query, dict[str, dict[str, None]]()
        for term in self.plan.kept:
            for stem in stems_in(term.text):
                reached.setdefault(stem, {}).update({term.text: None} if term.df else {})
        parts = zip(
            query.stems, query.words, query.df.tolist(), query.weights.tolist(), query.marks.tolist(), strict=True
        )
        return [
            TermWeight(
                field=self.ranking.ranker.lexicon.header.field,
                term=word if not marks & GUESS and stems_in(word)[-1] == stem else stem,
                df=df,
                weight=weight,
                searched=stem in reached,
                identifiers=list(reached.get(stem, ())),
            )
            for stem, word, df, weight, marks in parts
            if not marks & GUESS or stem in reached
        ]


class Reranker:
    """One is made for each lexicon, and shared between threads."""

    def __init__(self, lexicon: Lexicon, parsed: ParsedTexts) -> None:
        self.lexicon, self._ranker = lexicon, Ranker(lexicon, parsed)
        self._ids = HitIds(lexicon)
        #: Lowered to the index's `max_result_window`, once that has refused a search.
        self._largest_page = LARGEST_PAGE

    @cached_property
    def batch_size(self) -> int:
        """The most texts that `windows` should be given at a time."""
        table = self.lexicon.table
        # Long documents match more, so a candidate is longer than the average document.
        words = max(self._ranker.mean_words, float(np.percentile(table.words, 90)) if len(table) else 0)
        return max(1, int(WORDS_PER_BATCH / max(words * self._ranker.window, 1)))

    def clause(self, context: SearchContext, search: Search, prune: bool) -> Flow[Json]:
        """For a request of the user's own. It has no filters."""
        return (yield from self._expand(context, search)).clause(prune)

    def windows(
        self, context: SearchContext, searches: Sequence[Search], source: bool | list[str], diverse: bool
    ) -> Flow[list[Window]]:
        """`source` is the `_source` that each window's hits must have. It covers the searched and location fields."""
        plans = []
        for search in searches:
            plans.append((yield from self._expand(context, search)))

        first = [plan.candidates() for plan in plans]
        pools = yield from self._pools(context, first)
        for plan, pool in zip(plans, pools, strict=True):
            plan.is_widened = len(pool) < self._ranker.window
        wider = [plan.candidates() if plan.is_widened else None for plan in plans]
        more = yield from self._pools(
            context, [new if new != old else None for new, old in zip(wider, first, strict=True)]
        )
        pools = [wide or narrow for wide, narrow in zip(more, pools, strict=True)]

        bodies, wanted = [], []
        for plan, pool in zip(plans, pools, strict=True):
            scored = [(plan.handle_of(hit), hit["_score"]) for hit in pool]
            handles = plan.ranking.shortlist(scored, self._is_narrowed(plan))
            bodies.append(plan.sources(handles, source) | self._ids.for_checking(pool) if handles else None)
            wanted.append(handles[: self._ranker.window])
        fetched = yield from self._hits(context, bodies, scored=False)
        if not all(map(self._ids.were_right, pools, wanted, fetched)):
            return (yield from self.windows(context, searches, source, diverse))
        scanned = yield from self._hits(
            context, [plan.scan(hits, source) for plan, hits in zip(plans, fetched, strict=True)]
        )
        asked = min(POOL, self._largest_page)
        return [
            plan.window(pool, asked, [*hits, *[one for one in others if plan.holds_literal(one)][: len(hits)]], diverse)
            for plan, pool, hits, others in zip(plans, pools, fetched, scanned, strict=True)
        ]

    def _pools(self, context: SearchContext, bodies: Sequence[Json | None]) -> Flow[list[list[Json]]]:
        if self._ids.are_known(context.snapshot):
            pools = yield from self._hits(context, [body and body | WITHOUT_IDS for body in bodies])
            if all(map(self._ids.add_to, pools)):
                return pools
        return (yield from self._hits(context, bodies))

    def _hits(
        self, context: SearchContext, bodies: Sequence[Json | None], scored: bool = True
    ) -> Flow[list[list[Json]]]:
        """The hits of each body, and none for None."""
        sent = [body | {"size": min(body["size"], self._largest_page)} for body in bodies if body]
        try:
            replies = iter((yield from context.search(sent, scored)))
        except ClusterError as error:
            self._largest_page = allowed_size(error, max(body["size"] for body in sent))
            return (yield from self._hits(context, bodies, scored))
        return [hits_of(next(replies)) if body else [] for body in bodies]

    def _is_narrowed(self, plan: ExpandedSearch) -> bool:
        """Whether a filter may hide documents in a way that the lexicon does not know."""
        snapshot = plan.context.snapshot
        by_alias = any("filter" in index.aliases.get(snapshot.name, ()) for index in snapshot.indices)
        return by_alias or any(snapshot.locations.repos_in(one) is None for one in plan.search.filters)

    def _expand(self, context: SearchContext, search: Search) -> Flow[ExpandedSearch]:
        snapshot, header = context.snapshot, self.lexicon.header
        repos = snapshot.locations.repos_in(search.filters) if snapshot.locations.repo == header.repo_field else None
        ranking = Ranking(self._ranker, search.text, repos, snapshot.settings.q, snapshot.settings.form)
        wanted = self._distinct(ranking)
        spellings, df = [one.spelling for one in wanted], [one.df for one in wanted]
        terms = []
        for field, weight in context.fields.items():
            yield from field.scoring.learn(spellings, match_query)
            weights = np.array([one.weight for one in wanted]) * weight
            clauses = field.boosted_matches(spellings, weights, df, header.documents)
            rows = zip(spellings, df, weights.tolist(), clauses, strict=True)
            terms += [Term(field.name, *row, field.clause_cost) for row in rows]
        room = context.most_clauses - min(len(search.text) * len(context.fields), context.most_clauses // 2)
        plan = TermPlan.of(terms, ranking.q, room, snapshot.settings.prune and not ranking.query.mentions.is_code)
        room -= sum(term.cost for term in plan.kept)
        # The ranker reads the path in its own way.
        read = [one for one in context.fields if one.target.source_paths != [snapshot.locations.path]]
        read = sorted(read or context.fields, key=lambda one: one.name != header.field)
        return ExpandedSearch(context, search, ranking, plan, {one: context.fields[one] for one in read}, room)

    def _distinct(self, ranking: Ranking) -> list[Expansion]:
        """One expansion for each of the engine's terms, which may fold case."""
        fold = self.lexicon.header.tokenizer.fold
        mentions, wanted = ranking.query.mentions, dict[str, Expansion]()
        for one in ranking.expansions:
            if twin := wanted.get(key := fold(one.spelling)):
                one = twin._replace(df=twin.df + one.df)
            elif mentions.is_code and holds(one.spelling.lower(), mentions.literal.lower()):
                one = one._replace(weight=one.weight * EXACT)
            wanted[key] = one
        return list(wanted.values())
