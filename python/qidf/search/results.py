"""What a search returns."""

from typing import Any

from pydantic import BaseModel


class Line(BaseModel):
    number: int
    text: str


class Hit(BaseModel):
    id: str
    index: str
    score: float
    #: The value of a field named like `path` or `filename`, if it was fetched.
    path: str | None = None
    #: The searched field's text (of several, the longest), if it was fetched, and about how many tokens it takes.
    text: str | None = None
    tokens: int | None = None
    source: dict[str, Any]
    highlight: dict[str, list[str]]
    lines: list[Line]


class TermWeight(BaseModel):
    field: str
    term: str
    df: int
    weight: float
    #: False for a term that was pruned, or past the clause limit.
    searched: bool
    #: With a lexicon, the identifiers that this word reached.
    identifiers: list[str]


class SearchResult(BaseModel):
    hits: list[Hit]
    q: float
    #: Filled with `explain`.
    terms: list[TermWeight]
    notes: list[str]
