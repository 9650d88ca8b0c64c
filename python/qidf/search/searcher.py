"""Searching by q-log IDF with only the right to read."""

import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal, TypeVar

from more_itertools import chunked

from qidf.cluster.client import connect
from qidf.cluster.dsl import MOST_CLAUSES, filtered
from qidf.cluster.request import Json
from qidf.errors import ClusterError, QidfError
from qidf.search.choice import automatic_q
from qidf.search.field import Fields, weighted_fields
from qidf.search.plan import Plan
from qidf.search.results import SearchResult
from qidf.search.view import View
from qidf.search.wanted import USUAL_SIZE, Wanted
from qidf.statistics.analysis import checked_text
from qidf.weighting import IdfForm, checked_form, checked_q

TEXTS_AT_ONCE = 200
WORDS_AT_ONCE = 600_000
HITS_PER_REQUEST = 500
FEWEST_CLAUSES = 4
TOO_MANY_CLAUSES = re.compile("maxClauseCount|too.many.(nested.)?clauses")
LeaveOut = Mapping[str, str]
Result = TypeVar("Result")


class Searcher:
    """Searches one index, alias or pattern. Make one and share it between threads: it caches term statistics."""

    def __init__(
        self,
        cluster: object,
        index: str,
        field: Fields = None,
        *,
        q: float | Literal["auto"] = "auto",
        idf: IdfForm = "lucene",
        lexicon: str | PathLike[str] | None = None,
        prune: bool = True,
        cache_seconds: float = 300.0,
        cache_bytes: int = 64 * 2**20,
    ) -> None:
        if isinstance(q, str) and q != "auto":
            raise QidfError(f"q must be `auto` or a number from 0 to 2, not {q!r}.")
        self._q = None if isinstance(q, str) else checked_q(q)
        self._form = checked_form(idf)
        self._cluster, self._index, self._fields = connect(cluster), index, weighted_fields(field)
        self._lexicon, self._prune = None if lexicon is None else Path(lexicon), prune
        self._cache_seconds, self._cache_bytes = cache_seconds, max(cache_bytes, 0)
        self._most_clauses = MOST_CLAUSES
        self._automatic: tuple[float, str] | None = None
        self._lock = threading.Lock()
        self._view = self._new_view()

    def query(self, text: str, *, filters: Json | Sequence[Json] | None = None, prune: bool = False) -> Json:
        """The query clause, for a request of your own.

        It is whole by default: a pruned clause may find too few hits under a filter that qidf cannot see.
        """
        texts, prune_to = [checked_text(text)], USUAL_SIZE if prune else None
        _, (plan,) = self._with_view(lambda view: self._plans(view, texts, prune_to, self._most_clauses))
        return filtered(plan.query, filters)

    def search(
        self,
        text: str,
        size: int | None = None,
        *,
        filters: Json | Sequence[Json] | None = None,
        source: bool | str | Sequence[str] = True,
        highlight: bool | Json = False,
        budget: int | None = None,
        lines: int = 0,
        explain: bool = False,
    ) -> SearchResult:
        """The best `size` hits: by default 10, or with a `budget` of tokens those of the best 100 that fit it."""
        wanted = Wanted(size, filters, source, highlight, budget, lines, explain)
        return self._answer([(text, {})], wanted)[0]

    def search_many(
        self,
        texts: Sequence[str],
        size: int | None = None,
        *,
        filters: Json | Sequence[Json] | None = None,
        source: bool | str | Sequence[str] = True,
        highlight: bool | Json = False,
        budget: int | None = None,
        lines: int = 0,
        explain: bool = False,
        leave_out: Sequence[LeaveOut] | None = None,
    ) -> list[SearchResult]:
        """As `search`, in few requests. `leave_out` has, for each text, passages by document id not to rescore."""
        if isinstance(texts, str):
            raise QidfError("`search_many` takes a list of texts. For one text, call `search`.")
        wanted = Wanted(size, filters, source, highlight, budget, lines, explain)
        checked = [checked_text(text) for text in texts]
        if leave_out is not None and len(leave_out) != len(checked):
            raise QidfError(f"`leave_out` needs one mapping for each text: {len(checked)}, not {len(leave_out)}.")
        return list(self.stream(zip(checked, leave_out or [{}] * len(checked), strict=True), wanted))

    def stream(self, work: Iterable[tuple[str, LeaveOut]], wanted: Wanted) -> Iterator[SearchResult]:
        """`search_many` for qidf's own commands, which show progress and need not hold every result."""
        expander = self._current_view().expander
        # A batch holds the sources of all its candidates until they are rescored.
        words = expander.mean_length * expander.rescored if expander else 1
        for batch in chunked(work, max(1, min(TEXTS_AT_ONCE, int(WORDS_AT_ONCE / max(words, 1))))):
            yield from self._answer(batch, wanted)

    def _new_view(self) -> View:
        return View(self._cluster, self._index, self._fields, self._cache_bytes, self._lexicon)

    def _current_view(self) -> View:
        with self._lock:
            if self._view.outdated or time.monotonic() - self._view.made >= self._cache_seconds:
                self._view = self._new_view()
            return self._view

    def _with_view(self, work: Callable[[View], Result]) -> tuple[View, Result]:
        view = self._current_view()
        try:
            result = work(view)
            if not view.outdated:
                return view, result
        except ClusterError as error:
            # The alias may have moved on from the index whose statistics the view reads.
            if error.kind not in ("index_not_found_exception", "index_closed_exception"):
                raise
            view.outdated = True
        view = self._current_view()
        return view, work(view)

    def _automatic_q(self) -> float:
        with self._lock:
            self._automatic = self._automatic or automatic_q(self._view.targets[0])
            return self._automatic[0]

    def _plans(self, view: View, texts: Sequence[str], prune_to: int | None, most: int) -> list[Plan]:
        if view.expander:
            return [view.expander.plan(text, self._q, self._form, most, prune_to) for text in texts]
        q = self._automatic_q if self._q is None else self._q
        return view.plans(texts, q, self._form, most, prune_to)

    def _answer(self, work: list[tuple[str, LeaveOut]], wanted: Wanted) -> list[SearchResult]:
        texts = [checked_text(text) for text, _ in work]
        view, (plans, found) = self._with_view(lambda view: self._find(view, texts, wanted))
        results = []
        for plan, hits, (_, leave_out) in zip(plans, found, work, strict=True):
            ranked = plan.ranked(hits, leave_out)[: wanted.count]
            kept = wanted.hits(ranked, view.targets, view.path, plan.words() if wanted.lines else {})
            notes = [*view.notes, *([self._automatic[1]] if self._automatic and self._automatic[0] == plan.q else [])]
            if not hits:
                notes += filter(None, (field.frequencies.emptiness for field in view.fields))
            elif ranked and not kept:
                notes.append(f"None of the best {len(ranked)} hits fits in {wanted.budget:,} tokens. Raise the budget.")
            terms = plan.explanation() if wanted.explain else []
            results.append(SearchResult(hits=kept, q=plan.q, terms=terms, notes=notes))
        return results

    def _find(self, view: View, texts: list[str], wanted: Wanted) -> tuple[list[Plan], list[list[Json]]]:
        most = self._most_clauses
        while True:
            plans = self._plans(view, texts, wanted.count if self._prune else None, most)
            try:
                found = self._send(view, plans, wanted)
                # Filters or deletions can leave a pruned query with fewer hits than its terms' df promised.
                short = [at for at, plan in enumerate(plans) if len(found[at]) < wanted.count and plan.widen()]
                for at, hits in zip(short, self._send(view, [plans[at] for at in short], wanted), strict=True):
                    found[at] = hits
                return plans, found
            except ClusterError as error:
                sent = max(sum(term.cost for term in plan.searched) for plan in plans)
                if not TOO_MANY_CLAUSES.search(str(error)) or sent <= FEWEST_CLAUSES:
                    raise
                # This cluster's limit is lower than the default, or the filters take much of it.
                most = sent * 3 // 4
                if not wanted.filters:
                    self._most_clauses = most

    def _send(self, view: View, plans: list[Plan], wanted: Wanted) -> list[list[Json]]:
        if not plans:
            return []
        common = wanted.in_request(view.targets, view.path, texts=view.expander is not None)
        size = plans[0].candidates(wanted.count)
        bodies = [{"query": filtered(plan.query, wanted.filters), "size": size} | common for plan in plans]
        return view.send(bodies, per_request=max(1, min(50, HITS_PER_REQUEST // max(size, 1))))
