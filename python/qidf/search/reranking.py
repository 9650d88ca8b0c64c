"""Searching with a lexicon: expand the query to identifiers, search for those, and rescore the best sources."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qidf.cluster.dsl import any_of, filtered, match_query
from qidf.cluster.flow import Flow
from qidf.cluster.request import Json
from qidf.cluster.searching import hits_of
from qidf.lexicon.file import Lexicon
from qidf.memo import Memo
from qidf.rank.expansion import Expansion, expand
from qidf.rank.question import Question, read_question
from qidf.rank.rescoring import Rescorer, without
from qidf.search.context import SearchContext
from qidf.search.options import LeaveOut, Search
from qidf.search.plan import ENOUGH_HITS, LIGHT, Plan, Term
from qidf.search.results import TermWeight
from qidf.search.window import Window
from qidf.statistics.analysis import shortened
from qidf.text.words import packed_text, parts_of, words_in

#: Parts are much commoner than whole identifiers, and want a milder q than those do.
LEXICON_Q = 0.9
EXPANSIONS = 32
#: Sources to rescore: as many as hold about this many words, within these bounds.
RESCORED_WORDS, FEWEST_RESCORED, MOST_RESCORED = 4000, 20, 30
#: A batch holds the sources of all its candidates until they are rescored.
WORDS_AT_ONCE = 600_000
LONG_TEXT = 8000
#: Lifts the terms that hold a lone identifier above all of its look-alikes.
EXACT = 100.0
#: The user's own text is there to find what only the field's analyzer knows to match, not to reorder the rest.
OWN_TEXT = 0.01


@dataclass
class Expanded:
    question: Question
    expansions: list[Expansion]
    plan: Plan
    #: The user's own text, in each field.
    own: list[Json]

    @property
    def whole_clause(self) -> Json:
        return any_of([*(term.clause for term in self.plan.allowed), *self.own])


class Reranker:
    """One is made for each lexicon, and shared between threads."""

    def __init__(self, lexicon: Lexicon, room: int) -> None:
        """`room` is for caches, in bytes."""
        self._packed: Memo[tuple[bytes, int]] = Memo(room, lambda packed: len(packed[0]))
        self.lexicon = lexicon
        self._mean_length = lexicon.header.words / lexicon.header.documents
        self._rescored = int(np.clip(RESCORED_WORDS / self._mean_length, FEWEST_RESCORED, MOST_RESCORED))
        #: The most texts that `windows` should be given at a time.
        self.batch_size = max(1, int(WORDS_AT_ONCE / max(self._mean_length * self._rescored, 1)))

    def clause(self, context: SearchContext, search: Search, prune: bool) -> Flow[Json]:
        """For a request of the user's own. It has no filters."""
        expanded = yield from self._expand(context, search.text, prune)
        return expanded.plan.clause if prune else expanded.whole_clause

    def windows(
        self, context: SearchContext, searches: Sequence[Search], source: bool | list[str], diverse: bool
    ) -> Flow[list[Window]]:
        """`source` is the `_source` that each window's hits must have. It covers the searched and location fields."""
        plans = []
        for search in searches:
            plans.append((yield from self._expand(context, search.text, context.snapshot.settings.prune)))

        def body(clause: Json, search: Search) -> Json:
            return {"query": filtered(clause, search.filters), "size": self._rescored, "_source": source}

        replies = yield from context.search([body(e.plan.clause, s) for e, s in zip(plans, searches, strict=True)])
        found = list(map(hits_of, replies))
        short = [at for at, hits in enumerate(found) if len(hits) < ENOUGH_HITS]
        replies = yield from context.search([body(plans[at].whole_clause, searches[at]) for at in short])
        for at, reply in zip(short, replies, strict=True):
            found[at], plans[at].plan.kept = hits_of(reply), plans[at].plan.allowed
        return [
            Window(
                hits=self._ranked(context, one.question, hits, search.leave_out),
                clause=one.whole_clause,
                is_complete=at in short and len(hits) < self._rescored,
                q=one.plan.q,
                words={part.stem: part.weight for part in one.question.sought if part.found or not part.guessed},
                terms=lambda one=one: self._explanation(one),  # type: ignore[misc]
            )
            for at, (one, hits, search) in enumerate(zip(plans, found, searches, strict=True))
        ]

    def _expand(self, context: SearchContext, text: str, prune: bool) -> Flow[Expanded]:
        settings = context.snapshot.settings
        q = LEXICON_Q if settings.q is None else settings.q
        question = read_question(text, self.lexicon, q, settings.form)
        expansions = expand(question, self.lexicon, EXPANSIONS)
        wanted = self._wanted(text, question, expansions)
        spellings, df = [one.spelling for one in wanted], [one.df for one in wanted]
        terms = []
        for field, weight in context.fields.items():
            yield from field.scoring.learn(spellings, match_query)
            weights = np.array([one.weight for one in wanted]) * weight
            clauses = field.boosted_matches(spellings, weights, df, self.lexicon.header.documents)
            rows = zip(spellings, df, weights.tolist(), clauses, strict=True)
            terms += [Term(field.name, *row, field.clause_cost) for row in rows]
        own_text = shortened(text, context.most_clauses // 2 // len(context.fields))
        room = context.most_clauses - min(len(own_text) * len(context.fields), context.most_clauses // 2)
        plan = Plan.of(terms, q, room, prune=False)
        if prune and not question.exact:
            plan.kept = [term for term in plan.allowed if not term.df or term.weight >= LIGHT * plan.terms[0].weight]
        own = [match_query(field.name, own_text, OWN_TEXT * weight) for field, weight in context.fields.items()]
        return Expanded(question, expansions, plan, own)

    def _wanted(self, text: str, question: Question, expansions: list[Expansion]) -> list[Expansion]:
        """The expansions, and the query's own tokens, which a document newer than the lexicon may hold."""
        tokenizer = self.lexicon.header.tokenizer
        fold = str.lower if tokenizer.folds_case else str
        wanted: dict[str, Expansion] = {}
        for one in expansions:
            twin = wanted.get(fold(one.spelling))
            wanted[fold(one.spelling)] = twin._replace(df=twin.df + one.df) if twin else one
        sought = {one.stem: one for one in question.sought}
        for token in dict.fromkeys(tokenizer.tokens(text)):
            if len(token) <= LONG_TEXT and fold(spelling := token.decode(errors="ignore")) not in wanted:
                stems = _stems(spelling)
                parts = [sought[stem] for stem in stems if stem in sought]
                if parts or not stems:
                    # A term is at most as common as its rarest part, and is seldom the only term that holds it.
                    df = min(((one.found.df + 3) // 4 if one.found else 0 for one in parts), default=0)
                    wanted[fold(spelling)] = Expansion(spelling, df, max((one.weight for one in parts), default=1.0))
        if question.exact and len(question.exact) <= LONG_TEXT:
            exact = question.exact.lower()
            return [one._replace(weight=one.weight * (EXACT if _is_in(exact, one) else 1)) for one in wanted.values()]
        return list(wanted.values())

    def _pack(self, text: str) -> tuple[bytes, int]:
        """Large files are candidates again and again, and take most of the rescoring's time."""
        if len(text) < LONG_TEXT:
            return packed_text(text)
        key = f"{len(text)} {hash(text)}"
        return self._packed.values([key], lambda _: [packed_text(text)])[key]

    def _ranked(self, context: SearchContext, question: Question, hits: list[Json], leave_out: LeaveOut) -> list[Json]:
        if not hits or not question.sought:
            return hits
        rescorer, scores = Rescorer(question, self._pack), np.zeros(len(hits))
        for field, weight in context.fields.items():
            texts = list(map(field.target.text_of, hits))
            if leave_out:
                texts = [
                    without(t, leave_out[h["_id"]]) if h["_id"] in leave_out else t
                    for t, h in zip(texts, hits, strict=True)
                ]
            is_own = field.name == self.lexicon.header.field
            scores += weight * rescorer.scores(texts, self._mean_length if is_own else None)
        return [hits[at] | {"_score": float(scores[at])} for at in np.argsort(-scores, kind="stable").tolist()]

    def _explanation(self, expanded: Expanded) -> list[TermWeight]:
        reached: dict[str, dict[str, None]] = {}
        indexed = {one.spelling for one in expanded.expansions}
        for term in expanded.plan.kept:
            for stem in _stems(term.text):
                reached.setdefault(stem, {})[term.text] = None
        return [
            TermWeight(
                field=self.lexicon.header.field,
                term=one.word if not one.guessed and _stems(one.word)[-1] == one.stem else one.stem,
                df=one.found.df if one.found else 0,
                weight=one.weight,
                searched=one.stem in reached,
                identifiers=[spelling for spelling in reached.get(one.stem, ()) if spelling in indexed],
            )
            for one in expanded.question.sought
            if not one.guessed or one.stem in reached
        ]


def _stems(spelling: str) -> list[str]:
    return [stem for word in words_in(spelling) for stem in parts_of(word)]


def _is_in(identifier: str, term: Expansion) -> bool:
    return b" %b " % b" ".join(words_in(identifier)) in b" %b " % b" ".join(words_in(term.spelling.lower()))
