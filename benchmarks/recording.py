"""Running judged searches through a real `Searcher`, and keeping what its ranker saw, for fitting."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from qidf import Searcher
from qidf.rank.ranker import Ranking
from qidf.rank.shortlist import label_features

FOLDS = 8
#: The fold of the sets that have a test split. They are in every fold's training data.
NO_FOLD = -1


def name_of(repo):
    """`flask` and `pallets/flask` are one repository."""
    return repo.rpartition("/")[2].lower()


def folds_of(searches):
    """By repository's name. The largest goes first, each into the fold that has fewest searches so far."""
    sizes, folds = [0] * FOLDS, {"": NO_FOLD}
    for name, count in sorted(Counter(name_of(one.repo) for one in searches).items(), key=lambda p: (-p[1], p[0])):
        folds[name] = sizes.index(min(sizes))
        sizes[folds[name]] += count
    return folds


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
    fold: int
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
            if made is not None and self.first is None:
                self.first = _stage(label_features(self.query, self.pool), self.context(self.pool), self.pool_handles)
            return ids

        def features(self, fetched, found, *more):
            columns, parsed = super().features(fetched, found, *more)
            if made is not None:
                self.second = _stage(columns, self.context(found), [one.handle for one in fetched])
                self.strengths = np.array(list(self.evidence[0].by_part.values()), np.float16)
            return columns, parsed

    return Recorder


def run(cluster, task, folds, models, record=False):
    """A `Record` of each search, by the model of its repository's fold. Without `record`, it has only the NDCG@10."""
    searcher, by_repo = Searcher(cluster, task.index, lexicon=task.lexicon), defaultdict(list)
    for search in task.searches:
        by_repo[search.repo].append(search)
    for repo, searches in by_repo.items():
        made = [] if record else None
        with patch("qidf.search.reranking.Ranking", _recorder(models[fold := folds[name_of(repo)]], made)):
            filters = searches[0].filter if repo else None
            results = searcher.search_many([one.text for one in searches], filters=filters, source=False)
        for search, result, seen in zip(searches, results, made or [None] * len(searches), strict=True):
            ndcg = search.ndcg(task.answers_of(hit.id for hit in result.hits))
            details = [None] * 6
            if seen and seen.second:
                stages = (one._replace(answers=task.answers_of(one.answers)) for one in (seen.first, seen.second))
                details = [*stages, seen.query.stems, seen.query.rarity, seen.query.traits, seen.strengths]
            yield Record(task.name, task.weight, fold, search, ndcg, *details)
