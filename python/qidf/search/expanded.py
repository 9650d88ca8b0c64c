"""Searching with a lexicon: expand the query to identifiers, search for those, and rescore the best sources."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qidf.cluster.dsl import LARGEST_PAGE, match_query
from qidf.cluster.request import Json
from qidf.lexicon.file import Lexicon
from qidf.memo import Memo
from qidf.rank.expansion import Expansion, expand
from qidf.rank.question import Question, read_question
from qidf.rank.rescoring import Rescorer, without
from qidf.search.clauses import LIGHT, Term, heaviest_first, within
from qidf.search.field import SearchedField
from qidf.search.plan import Plan
from qidf.search.results import TermWeight
from qidf.text.words import packed_text, parts_of, words_in
from qidf.weighting import IdfForm

#: Parts are much commoner than whole identifiers, and want a milder q than those do.
LEXICON_Q = 0.9
EXPANSIONS = 32
#: Sources to rescore: as many as hold about this many words, within these bounds.
RESCORED_WORDS, FEWEST_RESCORED, MOST_RESCORED = 4000, 20, 30
LONG_TEXT = 8000
#: Lifts the terms that hold a lone identifier above all of its look-alikes.
EXACT = 100.0


def _stems(spelling: str) -> list[str]:
    return [stem for word in words_in(spelling) for stem in parts_of(word)]


class Expander:
    def __init__(self, lexicon: Lexicon, fields: Sequence[SearchedField], room: int) -> None:
        self._packed: Memo[tuple[bytes, int]] = Memo(room, lambda packed: len(packed[0]))
        self.lexicon, self.fields = lexicon, fields
        self.mean_length = lexicon.header.words / lexicon.header.documents
        self.rescored = int(np.clip(RESCORED_WORDS / self.mean_length, FEWEST_RESCORED, MOST_RESCORED))

    def packed(self, text: str) -> tuple[bytes, int]:
        """Large files are candidates again and again, and take most of the rescoring's time."""
        if len(text) < LONG_TEXT:
            return packed_text(text)
        key = f"{len(text)} {hash(text)}"
        return self._packed.values([key], lambda _: [packed_text(text)])[key]

    def plan(self, text: str, q: float | None, form: IdfForm, most: int, prune_to: int | None) -> "ExpandedPlan":
        q = LEXICON_Q if q is None else q
        question = read_question(text, self.lexicon, q, form)
        expansions = expand(question, self.lexicon, EXPANSIONS)
        wanted = self._wanted(text, question, expansions)
        terms = heaviest_first([term for field in self.fields for term in self._terms(field, wanted)])
        whole = within(terms, most)
        heavy = within([t for t in terms if not t.df or t.weight >= LIGHT * terms[0].weight or question.exact], most)
        return ExpandedPlan(q, terms, whole, whole if prune_to is None else heavy, self, question, expansions)

    def _terms(self, field: SearchedField, wanted: list[Expansion]) -> list[Term]:
        spellings, df = [one.spelling for one in wanted], [one.df for one in wanted]
        field.scoring.learn(lambda: [match_query(field.name, spelling) for spelling in spellings])
        weights = np.array([one.weight for one in wanted]) * field.weight
        clauses = field.boosted(spellings, weights, df, self.lexicon.header.documents, match_query)
        rows = zip(spellings, df, weights.tolist(), clauses, strict=True)
        return [Term(field.name, *row, field.clause_cost) for row in rows]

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
            if fold(spelling := token.decode(errors="ignore")) not in wanted:
                stems = _stems(spelling)
                parts = [sought[stem] for stem in stems if stem in sought]
                if parts or not stems:
                    # A term is at most as common as its rarest part, and is seldom the only term that holds it.
                    df = min(((one.found.df + 3) // 4 if one.found else 0 for one in parts), default=0)
                    wanted[fold(spelling)] = Expansion(spelling, df, max((one.weight for one in parts), default=1.0))
        if question.exact:
            exact = question.exact.lower()
            return [one._replace(weight=one.weight * (EXACT if _is_in(exact, one) else 1)) for one in wanted.values()]
        return list(wanted.values())


def _is_in(identifier: str, term: Expansion) -> bool:
    return b" %b " % b" ".join(words_in(identifier)) in b" %b " % b" ".join(words_in(term.spelling.lower()))


@dataclass
class ExpandedPlan(Plan):
    expander: Expander
    question: Question
    expansions: list[Expansion]

    def candidates(self, size: int) -> int:
        return min(max(self.expander.rescored, size + self.expander.rescored // 2), LARGEST_PAGE) if size else 0

    def ranked(self, hits: list[Json], leave_out: Mapping[str, str]) -> list[Json]:
        if not hits or not self.question.sought:
            return hits
        rescorer, scores = Rescorer(self.question, self.expander.packed), np.zeros(len(hits))
        for field in self.expander.fields:
            texts = list(map(field.target.text_of, hits))
            if leave_out:
                texts = [
                    without(t, leave_out[h["_id"]]) if h["_id"] in leave_out else t
                    for t, h in zip(texts, hits, strict=True)
                ]
            is_own = field.name == self.expander.lexicon.header.field
            scores += field.weight * rescorer.scores(texts, self.expander.mean_length if is_own else None)
        return [hits[at] | {"_score": float(scores[at])} for at in np.argsort(-scores, kind="stable").tolist()]

    def words(self) -> dict[str, float]:
        return {one.stem: one.weight for one in self.question.sought if one.found or not one.guessed}

    def explanation(self) -> list[TermWeight]:
        reached: dict[str, dict[str, None]] = {}
        indexed = {one.spelling for one in self.expansions}
        for term in self.searched:
            for stem in _stems(term.text):
                reached.setdefault(stem, {})[term.text] = None
        return [
            TermWeight(
                field=self.expander.lexicon.header.field,
                term=one.word if not one.guessed and _stems(one.word)[-1] == one.stem else one.stem,
                df=one.found.df if one.found else 0,
                weight=one.weight,
                searched=one.stem in reached,
                identifiers=[spelling for spelling in reached.get(one.stem, ()) if spelling in indexed],
            )
            for one in self.question.sought
            if not one.guessed or one.stem in reached
        ]
