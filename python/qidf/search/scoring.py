"""How each index behind a name scores a field now. A boost is the wanted weight over that one."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from qidf.cluster.dsl import explaining, in_indices
from qidf.cluster.request import Json
from qidf.cluster.searching import hits_of, search
from qidf.cluster.target import Index, Target
from qidf.similarity.probe import read_explanation
from qidf.weighting import Formula

#: How many of a query's clauses a probe searches for.
PROBE_CLAUSES = 64
#: An install or a rollback takes longer than this, so the first search after one notices it.
TRUSTED_SECONDS = 0.25


def _similarity(index: Index, field: str) -> str:
    """Equal for indices that are sure to score alike."""
    if "index.uuid" not in index.settings:
        return index.name
    prefix = f"index.similarity.{index.fields[field].similarity}."
    return repr(sorted((key, value) for key, value in index.settings.items() if key.startswith(prefix)))


class Scoring:
    """Learned from the first hit in each index, since only a hit has an explanation."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._unseen = {index.name: _similarity(index, target.field) for index in target.indices}
        self._lock = threading.Lock()
        #: The indices that score by each formula. Replaced, never changed, so that readers need no lock.
        self.formulas: dict[Formula, list[str]] = {}
        self.installed: Formula | None = None
        self._witness: Json | None = None
        self._confirmed = 0.0

    def learn(self, clauses: Callable[[], Sequence[Json]]) -> None:
        """`clauses` gives queries for one term each, with no boost."""
        if not self._unseen:
            return
        target = self._target
        with self._lock:
            while self._unseen and (should := clauses()[:PROBE_CLAUSES]):
                query: Json = {"should": should, "minimum_should_match": 1}
                if self.formulas:
                    query["must_not"] = in_indices(*(n for names in self.formulas.values() for n in names))
                hits = hits_of(search(target.cluster, target.name, explaining({"bool": query})))
                if not hits:
                    return
                found, index = read_explanation(hits[0], target.field), hits[0]["_index"]
                self._witness, self._confirmed = self._witness or should[0], time.monotonic()
                # An index that is not among the unseen came behind the alias just now.
                alike = [name for name, kind in self._unseen.items() if kind == self._unseen.get(index)] or [index]
                self.formulas = self.formulas | {found.formula: self.formulas.get(found.formula, []) + alike}
                self.installed = self.installed or (found.formula if found.scripted else None)
                self._unseen = {name: kind for name, kind in self._unseen.items() if name not in alike}

    def check(self) -> Json | None:
        """A search to send along with the user's, if one is due. Stale boosts would apply q twice, or not at all."""
        if self._witness is None or time.monotonic() - self._confirmed < TRUSTED_SECONDS:
            return None
        return explaining(self._witness)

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

    @property
    def current(self) -> Formula:
        return self.installed or next(iter(self.formulas), Formula())
