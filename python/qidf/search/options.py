"""What a caller asks for: of a searcher, of one text, and of the hits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TypedDict

from qidf.cluster.dsl import LARGEST_PAGE
from qidf.cluster.request import Json
from qidf.errors import QidfError
from qidf.recommend.presets import PresetName
from qidf.weighting import IdfForm

Filters = Json | Sequence[Json] | None
#: By document id, a passage that the ranker is not to see.
LeaveOut = Mapping[str, str]
USUAL_SIZE = 10
#: With a budget and no size, the hits are chosen among this many.
BUDGET_SIZE = 100
#: The queries whose keys are fields' names, and the keys of other queries that hold further queries.
FIELD_QUERIES = frozenset(
    "term terms terms_set match match_phrase match_phrase_prefix match_bool_prefix prefix wildcard regexp fuzzy range".split()  # noqa: E501, SIM905
)
INNER_QUERIES = frozenset(("must", "filter", "should", "must_not", "query", "queries"))


@dataclass(frozen=True)
class SearcherSettings:
    index: str
    #: Weights by name. Empty for the lexicon's field, or else the one obvious text field.
    fields: dict[str, float]
    #: None for `auto`.
    q: float | None
    preset: PresetName | None
    form: IdfForm
    lexicon: Path | None
    require_lexicon: bool
    prune: bool
    cache_seconds: float
    cache_bytes: int
    path_field: str | None
    repo_field: str | None
    line_field: str | None


class Search(NamedTuple):
    text: str
    filters: Sequence[Json] = ()
    leave_out: LeaveOut = MappingProxyType({})


class HitKeywords(TypedDict, total=False):
    """The keyword arguments that become `HitOptions`."""

    start: int
    total: bool
    diverse: bool
    source: bool | str | Sequence[str]
    highlight: bool | Json
    budget: int | None
    lines: int
    explain: bool


@dataclass(frozen=True)
class HitOptions:
    size: int | None = None
    start: int = 0
    total: bool = False
    diverse: bool = True
    source: bool | str | Sequence[str] = True
    highlight: bool | Json = False
    budget: int | None = None
    lines: int = 0
    explain: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.count <= LARGEST_PAGE:
            raise QidfError(f"The size must be from 0 to {LARGEST_PAGE:,}, not {self.size}.")
        if not 0 <= self.start <= LARGEST_PAGE - self.count:
            raise QidfError(
                f"A page must lie within the first {LARGEST_PAGE:,} hits, so it cannot start at {self.start}."
            )
        if self.budget is not None and self.budget < 1:
            raise QidfError(f"The budget must be 1 token or more, not {self.budget}.")

    @property
    def count(self) -> int:
        return self.size if self.size is not None else BUDGET_SIZE if self.budget else USUAL_SIZE

    @property
    def end(self) -> int:
        return self.start + self.count

    @property
    def selected(self) -> list[str]:
        """The source fields that were asked for by name."""
        return (
            [] if isinstance(self.source, bool) else [self.source] if isinstance(self.source, str) else [*self.source]
        )


def filter_list(filters: Filters) -> list[Json]:
    clauses = [filters] if isinstance(filters, Mapping | str) else list(filters or ())
    if not all(isinstance(clause, Mapping) for clause in clauses):
        raise QidfError('A filter must be a query clause, such as {"term": {"repo": "gin"}}, or a list of them.')
    return [clause for clause in clauses if clause]


def fields_in(filters: Sequence[Json]) -> Iterator[str]:
    """The fields whose values the filters test. `exists` may rightly ask about a field that no document has yet."""
    pending: list[Any] = list(filters)
    while pending:
        clause = pending.pop()
        for kind, body in clause.items() if isinstance(clause, Mapping) else ():
            if kind in FIELD_QUERIES and isinstance(body, Mapping):
                yield from (key for key in body if key != "boost")
            elif isinstance(body, Mapping) and not body.get("ignore_unmapped"):
                for inner in (body[key] for key in INNER_QUERIES & body.keys()):
                    pending += inner if isinstance(inner, list | tuple) else [inner]
