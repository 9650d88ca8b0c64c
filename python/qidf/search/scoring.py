"""How each index behind a name scores a field now. A boost is the wanted weight over that one."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from qidf.cluster.dsl import any_of, explaining, in_indices
from qidf.cluster.flow import Flow, searches
from qidf.cluster.request import Json
from qidf.cluster.searching import hits_of
from qidf.cluster.target import Index, Target
from qidf.memo import ForkSafe
from qidf.similarity.probe import read_explanation
from qidf.weighting import Formula

#: How many of a query's terms a probe searches for, and how many that found nothing are remembered.
PROBED_TERMS, REMEMBERED_TERMS = 64, 10_000
#: An install or a rollback takes longer than this, so the first search after one notices it.
TRUSTED_SECONDS = 0.25


def _similarity(index: Index, field: str) -> str:
    """Equal for indices that are sure to score alike."""
    if "index.uuid" not in index.settings:
        return index.name
    prefix = f"index.similarity.{index.fields[field].similarity}."
    return repr(sorted((key, value) for key, value in index.settings.items() if key.startswith(prefix)))


class Scoring(ForkSafe):
    """Learned from the first hit in each index, since only a hit has an explanation."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target
        self._unseen = {index.name: _similarity(index, target.field) for index in target.indices}
        self._not_in_unseen: set[str] = set()
        #: The indices that score by each formula. Replaced, never changed, so that readers need no lock.
        self.formulas: dict[Formula, list[str]] = {}
        self.installed: Formula | None = None
        #: A query that is known to have a hit, and when that hit's explanation was last read.
        self._known_query: Json | None = None
        self._confirmed = 0.0

    @property
    def is_incomplete(self) -> bool:
        return bool(self._unseen)

    @property
    def current(self) -> Formula:
        return self.installed or next(iter(self.formulas), Formula())

    def learn(self, terms: Sequence[str], query: Callable[[str, str], Json]) -> Flow[None]:
        """Search for the terms in the indices whose formula is not yet known. Put the likeliest terms first."""
        target = self._target
        terms = [term for term in terms[:PROBED_TERMS] if term not in self._not_in_unseen] if self._unseen else []
        while self._unseen and terms:
            queries = {str(at): query(target.field, term) for at, term in enumerate(terms)}
            probe = any_of([{"bool": {"must": one, "_name": name}} for name, one in queries.items()])
            seen = [name for names in self.formulas.values() for name in names]
            elsewhere = {"bool": {"must": probe, "must_not": in_indices(*seen)}} if seen else probe
            (reply,) = yield from searches(target.name, [({}, explaining(elsewhere))])
            if not hits_of(reply):
                if len(self._not_in_unseen) > REMEMBERED_TERMS:
                    self._not_in_unseen = set()
                self._not_in_unseen.update(terms if seen else ())
                return
            hit = hits_of(reply)[0]
            self._note(hit, next(one for name, one in queries.items() if name in hit.get("matched_queries", queries)))

    def _note(self, hit: Json, matched: Json) -> None:
        found, index = read_explanation(hit, self._target.field), hit["_index"]
        with self.lock:
            if any(index in names for names in self.formulas.values()):
                return
            # An index that is not among the unseen came behind the alias just now.
            alike = [name for name, kind in self._unseen.items() if kind == self._unseen.get(index)] or [index]
            self.formulas = self.formulas | {found.formula: self.formulas.get(found.formula, []) + alike}
            self.installed = self.installed or (found.formula if found.scripted else None)
            self._unseen = {name: kind for name, kind in self._unseen.items() if name not in alike}
            self._known_query, self._confirmed = self._known_query or matched, time.monotonic()

    def check(self) -> Json | None:
        """A search to send along with the user's, if one is due. Stale boosts would apply q twice, or not at all."""
        if self._known_query is None or time.monotonic() - self._confirmed < TRUSTED_SECONDS:
            return None
        return explaining(self._known_query)

    def holds(self, reply: Json) -> bool:
        """Whether the reply to `check` shows the scoring that was learned."""
        for hit in hits_of(reply):
            learned = next((formula for formula, names in self.formulas.items() if hit["_index"] in names), None)
            # The gain is left out, since a query's own boost shows as part of it.
            found = read_explanation(hit, self._target.field).formula
            if not any(replace(found, gain=one.gain) == one for one in ([learned] if learned else self.formulas)):
                return False
        self._confirmed = time.monotonic()
        return True
