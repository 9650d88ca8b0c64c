"""Running judged searches through a real `Searcher`, and keeping what its ranker saw, for fitting."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple
from unittest.mock import patch
from zlib import crc32

import numpy as np

from qidf import Searcher
from qidf.rank.ranker import Ranking
from qidf.rank.shortlist import label_features
from qidf.text.labels import Place, labelled, path_labels

FOLDS = 5
#: The fold of the sets that have a test split. They are in every fold's training data.
NO_FOLD = -1
#: Of a search's candidates, the first stage is fitted on this many.
KEPT_CANDIDATES = 120


def fold_of(repo):
    """`flask` and `pallets/flask` are one repository."""
    return crc32(repo.rpartition("/")[2].lower().encode()) % FOLDS if repo else NO_FOLD


@dataclass
class Task:
    """Searches of one kind on one index."""

    name: str
    index: str
    lexicon: object
    searches: list
    #: Each document's answer, by id: its path, or the id itself where this is None.
    answers: dict | None = None
    #: What each search counts for in a fit.
    weight: float = 1.0
    options: dict = field(default_factory=dict)

    def answers_of(self, ids):
        return [self.answers[key] for key in ids] if self.answers else list(ids)


class Stage(NamedTuple):
    names: tuple
    #: A row for each candidate.
    features: np.ndarray
    context: dict
    answers: list


class Record(NamedTuple):
    task: str
    weight: float
    search: object
    ndcg: float
    shortlist: Stage
    order: Stage
    #: The query's stems, q-log weights and traits; and by place, candidate and part, how strongly it stands there.
    stems: list
    rarity: np.ndarray
    traits: dict
    strengths: np.ndarray


def _stage(columns, context, ids):
    return Stage(tuple(columns), np.array(list(columns.values()), np.float32).T, context, ids)


def _recorder(model, made):
    class Recorder(Ranking):
        first = second = strengths = None

        def __init__(self, ranker, *arguments):
            ranker.model = model
            super().__init__(ranker, *arguments)
            if made is not None:
                made.append(self)

        def shortlist(self, *arguments):
            ids = super().shortlist(*arguments)
            if made is not None:
                self.first = _stage(label_features(self.query, self.pool), self.context(self.pool), self.pool_ids)
            return ids

        def features(self, fetched, parsed, found, *more):
            columns = super().features(fetched, parsed, found, *more)
            if made is not None:
                self.second = _stage(columns, self.context(found), [one.id for one in fetched])
                in_name = labelled(self.query.keys, Place.FILE_PART)
                named = [(in_name[:, None] == path_labels(one.path or "")[0]).any(axis=1) for one in fetched]
                self.strengths = np.array([*self._by_part.values(), named], np.float16)
            return columns

        def read(self, parsed):
            self._by_part = (evidence := super().read(parsed)).by_part
            return evidence

    return Recorder


def run(cluster, task, models, record=False):
    """A `Record` of each search, by the model of its repository's fold. Without `record`, it has only the NDCG@10."""
    searcher, by_repo = Searcher(cluster, task.index, lexicon=task.lexicon, **task.options), defaultdict(list)
    for search in task.searches:
        by_repo[search.repo].append(search)
    for repo, searches in by_repo.items():
        made = [] if record else None
        with patch("qidf.search.reranking.Ranking", _recorder(models[fold_of(repo)], made)):
            filters = searches[0].filter if repo else None
            results = searcher.search_many([one.text for one in searches], filters=filters, source=False)
        for search, result, seen in zip(searches, results, made or [None] * len(searches), strict=True):
            ndcg = search.ndcg(task.answers_of(hit.id for hit in result.hits))
            details = [None] * 6
            if seen and seen.second:
                stages = (one._replace(answers=task.answers_of(one.answers)) for one in (seen.first, seen.second))
                details = [*stages, seen.query.stems, seen.query.rarity, seen.query.traits, seen.strengths]
            yield Record(task.name, task.weight, search, ndcg, *details)
