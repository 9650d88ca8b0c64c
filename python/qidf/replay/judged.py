"""Judged queries matched to an index, and how well rankings of them do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from qidf.cluster.locations import LocationFields
from qidf.cluster.searching import DocumentAddress
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.judgments.filters import FilterCounts, with_filters
from qidf.judgments.loading import QuerySet
from qidf.judgments.queries import Query
from qidf.metrics.ranking import Grades, ndcg, recall, reciprocal_rank
from qidf.statistics.random_order import RandomOrder
from qidf.weighting import Floats

MOST_QUERIES = 100_000
FOLDS = 5


class Coverage(BaseModel):
    """How the two files and the index fit together."""

    queries: int
    queries_without_judgments: int
    judgments_without_query: int
    relevant_documents: int
    #: They count as not found, as they would for a user.
    relevant_documents_not_in_index: int
    filters: FilterCounts

    def notes(self) -> Iterator[str]:
        yield from self.filters.notes()
        if missing := self.relevant_documents_not_in_index:
            yield f"{missing:,} of {self.relevant_documents:,} relevant documents are not in the index: misses."
        if self.queries_without_judgments:
            yield f"{self.queries_without_judgments:,} queries have no judgments, and were left out."
        if self.judgments_without_query:
            yield f"{self.judgments_without_query:,} judged query ids are not among the queries, and were left out."


@dataclass(frozen=True)
class Judged:
    ids: list[str]
    #: The `filters` of each include its repository.
    queries: list[Query]
    grades: list[Grades]
    #: The relevant documents that the index holds.
    relevant: list[DocumentAddress]
    coverage: Coverage

    @classmethod
    def against(cls, target: Target, given: QuerySet, locations: LocationFields) -> "Judged":
        queries, qrels, ids = given.queries, given.qrels, list(given.queries)
        if len(ids) > MOST_QUERIES:
            raise QidfError(f"There are {len(ids):,} judged queries; the limit is {MOST_QUERIES:,}. Take a sample.")
        relevant = sorted({document for key in ids for document, grade in qrels[key].items() if grade > 0})
        if not relevant:
            raise QidfError(
                "No judgment of these queries has a grade above 0, so nothing is relevant. Check the grades."
            )
        found = list(map(DocumentAddress.of, target.with_ids(relevant)))
        if not found:
            if not (theirs := next(RandomOrder(target, target.name).addresses(1), None)):
                raise target.why_empty()
            raise QidfError(
                f"None of the {len(relevant):,} relevant documents is in `{target.name}`. The judgments have the id "
                f"{relevant[0]!r}; the index has {theirs.id!r}. Judgments must use its `_id`."
            )
        asked, filters = with_filters(target, [queries[key] for key in ids], locations)
        coverage = Coverage(
            queries=len(ids),
            queries_without_judgments=given.unjudged,
            judgments_without_query=len(qrels) - len(ids),
            relevant_documents=len(relevant),
            relevant_documents_not_in_index=len(relevant) - len({address.id for address in found}),
            filters=filters,
        )
        return cls(ids, asked, [qrels[key] for key in ids], found, coverage)

    def metrics(self, rankings: Sequence[Sequence[str]]) -> Floats:
        """NDCG@10, MRR@10 and Recall@10 (rows) of each query, from the ids that it found."""
        pairs = zip(rankings, self.grades, strict=True)
        return np.array([(ndcg(ids, g), reciprocal_rank(ids, g), recall(ids, g, 10)) for ids, g in pairs]).T


def best_row(scores: Floats, cost: Floats | float = 0.0) -> int:
    """The setting (a row of per-query scores) with the highest total, less its cost; the first of equals."""
    return int(np.argmax((scores.sum(axis=1) - cost).round(9)))


def held_out(scores: Floats, cost: Floats | float = 0.0) -> Floats:
    """Each query's score under the setting that the other folds chose, so that the choice cannot flatter it."""
    count = scores.shape[1]
    folds = np.random.default_rng(0).permutation(count) % FOLDS
    chosen = np.array([best_row(scores[:, folds != fold], cost) if count > 1 else 0 for fold in range(FOLDS)])
    picked: Floats = scores[chosen[folds], np.arange(count)]
    return picked
