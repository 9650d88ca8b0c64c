"""What a ranker hands back for one text: the best hits in their final order, and how the rest follow."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from qidf.cluster.dsl import among_ids, any_of, in_indices
from qidf.cluster.request import Json
from qidf.search.results import TermWeight


@dataclass
class Window:
    """It depends on the text and the filters alone, never on the page, so that page 2 continues page 1."""

    #: As the engine gives them, with the ranker's score as `_score`.
    hits: list[Json]
    make_clause: Callable[[], Json]
    #: For the terms that found the candidates, less any `terms` clause, which highlighters skip or fail on. It is
    #: cheaper than `clause`, but may miss documents that a `match` of the text finds.
    make_short_clause: Callable[[], Json]
    #: True where it is known that no hit lies beyond the window.
    is_complete: bool
    q: float
    #: The weighted words by which a hit's best lines are found.
    words: dict[str, float]
    #: Called only for an explanation. The identifiers may be any of the lexicon's: those of no hit are dropped later.
    terms: Callable[[], list[TermWeight]]
    #: Likewise: for each hit, what each group of features added to its score.
    reasons: Callable[[], list[dict[str, float]]]

    @cached_property
    def clause(self) -> Json:
        """Matches all that a `match` of the text does, and what the lexicon adds. Hits beyond the window follow in its
        order. It has no filters. It holds names from the lexicon, so it is not to be shown to the caller.
        """
        return self.make_clause()

    def all_clause(self) -> Json:
        """Matches the hits in the window and beyond it. The ranker may have found a hit by its path alone."""
        return any_of([self.clause, these_hits(self.hits)])


def these_hits(hits: list[Json]) -> Json:
    """The clause that matches just these hits. Two indices behind a name may have the same id."""
    return at_addresses((hit["_index"], hit["_id"]) for hit in hits)


def at_addresses(addresses: Iterable[tuple[str, str]]) -> Json:
    """The clause that matches just these (index, id) pairs."""
    ids: dict[str, list[str]] = {}
    for index, document_id in addresses:
        ids.setdefault(index, []).append(document_id)
    return any_of([{"bool": {"filter": [in_indices(index), among_ids(own)]}} for index, own in ids.items()])
