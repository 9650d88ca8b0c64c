"""Fitting the ranker's weights to recorded searches, by a softmax loss over each search's files."""

from collections import defaultdict

import numpy as np
from scipy.optimize import minimize

from benchmarks.recording import name_of
from qidf.rank.model import Linear

#: The penalties on squared weights, against a loss that is summed over searches. Chosen by cross-validation.
PENALTY, CONTEXT_PENALTY, TRAIT_PENALTY, STEM_PENALTY = 0.5, 3.0, 3.0, 10.0
#: A stem gets a factor of its own only if the searches of this many repositories have it.
STEM_REPOSITORIES = 8
ITERATIONS = 60


class Lists:
    """The candidates of the searches that have a right one among them, sorted by search and then by file."""

    def __init__(self, records, stage):
        self.records, self.orders, files, searches, targets = [], [], [], [], []
        for record in records:
            answers, grades = getattr(record, stage).answers if record.order else (), record.search.grades
            if any(grades.get(answer, 0) > 0 for answer in answers):
                names, own = np.unique(answers, return_inverse=True)
                right = np.array([grades.get(name, 0) > 0 for name in names.tolist()], float)
                self.orders.append(np.argsort(own, kind="stable"))
                files.append(own[self.orders[-1]] + len(searches))
                searches += [len(self.records)] * len(names)
                targets.append(right / right.sum())
                self.records.append(record)
        self.file_of, self.search_of, self.targets = np.concatenate(files), np.array(searches), np.concatenate(targets)
        self.file_starts, self.search_starts = (
            np.flatnonzero(np.diff(a, prepend=-1)) for a in (self.file_of, searches)
        )
        self.search_of_row = self.search_of[self.file_of]
        self.folds = np.array([record.fold for record in self.records])
        self.weights = np.array([record.weight for record in self.records])

    def loss(self, scores, held_out):
        """The loss, and its gradient by each candidate's score. A file scores what its best chunk does."""
        weights = (self.weights * ~np.isin(self.folds, held_out))[self.search_of]
        best = np.maximum.reduceat(scores, self.file_starts)
        shifted = best.astype(float) - np.maximum.reduceat(best, self.search_starts)[self.search_of]
        logarithms = shifted - np.log(np.add.reduceat(np.exp(shifted), self.search_starts))[self.search_of]
        is_best = scores == best[self.file_of]
        by_file = weights * (np.exp(logarithms) - self.targets) / np.add.reduceat(is_best, self.file_starts, dtype=int)
        return -float(weights * self.targets @ logarithms), (by_file[self.file_of] * is_best).astype(np.float32)


def _minimum(objective, start, iterations=ITERATIONS):
    return minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": iterations, "maxcor": 30}).x


def _whitening(rows, floor):
    """The matrix that takes correlated columns to independent ones. The fit converges several times sooner in those."""
    values, vectors = np.linalg.eigh(rows.T.astype(float) @ rows / len(rows))
    return vectors / np.sqrt(values + floor)


class StageFit:
    """Fits `Model.shortlist` or `Model.order`."""

    def __init__(self, records, stage):
        self.lists = lists = Lists(records, stage)
        stages = [getattr(record, stage) for record in lists.records]
        self.names, self.context_names = stages[0].names, tuple(stages[0].context)
        pairs = zip(stages, lists.orders, strict=True)
        self.features = np.concatenate([(one.features - one.features.mean(axis=0))[order] for one, order in pairs])
        self.contexts = np.array([list(one.context.values()) for one in stages], np.float32)

    def fit(self, held_out, without=None):
        """On all folds but `held_out`, and all groups of features but `without`."""
        used = np.array([name.partition(":")[0] != without for name in self.names])
        left, right = _whitening(self.features[::7] * used, 1e-3) * used[:, None], _whitening(self.contexts, 1e-2)
        contexts, penalties = self.contexts[self.lists.search_of_row], np.full(len(right), CONTEXT_PENALTY)
        penalties[0], scale = PENALTY, self.lists.weights.sum()

        def objective(point):
            weights = left @ point.reshape(len(left), -1) @ right.T
            scores = np.einsum("rc,rc->r", self.features @ weights.astype(np.float32), contexts)
            loss, by_row = self.lists.loss(scores, held_out)
            gradient = ((contexts * by_row[:, None]).T @ self.features).T + 2 * penalties * weights
            return (loss + np.sum(penalties * weights**2)) / scale, (left.T @ gradient @ right).ravel() / scale

        point = _minimum(objective, np.zeros(len(left) * len(right)))
        return Linear(self.names, self.context_names, left @ point.reshape(len(left), -1) @ right.T)


class PartsFit:
    """Fits `Model.parts` and `Model.stems`, in a small model whose scores are linear in the parts' weights."""

    def __init__(self, records):
        self.lists = lists = Lists(records, "order")
        records = lists.records
        self.trait_names = tuple(records[0].traits)
        self.stem_of = [stem for record in records for stem in record.stems]
        self.search_of = np.repeat(np.arange(len(records)), [len(record.stems) for record in records])
        lengths = np.array([record.order.context["length"] for record in records])
        traits = np.concatenate([np.array(list(record.traits.values())).T for record in records])
        self.traits = np.hstack((traits, traits * lengths[self.search_of, None]))
        self.rarity = np.concatenate([record.rarity for record in records])
        rows, parts, strengths, priors, first_row, first_part = [], [], [], [], 0, 0
        for record, order in zip(records, lists.orders, strict=True):
            own = record.strengths[:, order]
            row, part = np.nonzero(own.any(axis=0))
            rows.append(row + first_row), parts.append(part + first_part), strengths.append(own[:, row, part].T)
            first_row, first_part = first_row + len(order), first_part + len(record.stems)
            is_prior = [name.startswith(("role", "size")) for name in record.order.names]
            priors.append(record.order.features[order][:, is_prior])
        self.rows, self.parts, self.priors = map(np.concatenate, (rows, parts, priors))
        self.strengths, self.rows_in_all = np.concatenate(strengths).astype(np.float32), first_row
        self.is_held = np.bincount(self.parts, minlength=first_part) > 0
        contexts = [[1, record.order.context["length"], record.order.context["no paths"]] for record in records]
        self.contexts = np.array(contexts, float)[lists.search_of_row]

    def _stems(self, held_out):
        repositories = defaultdict(set)
        for stem, search in zip(self.stem_of, self.search_of.tolist(), strict=True):
            if self.lists.folds[search] != held_out and stem.isalpha():
                record = self.lists.records[search]
                repositories[stem].add(name_of(record.search.repo) or record.task)
        return sorted(stem for stem, own in repositories.items() if len(own) >= STEM_REPOSITORIES)

    def fit(self, held_out):
        stems, lists = self._stems(held_out), self.lists
        numbers = dict(zip(stems, range(len(stems)), strict=True))
        stem_of = np.array([numbers.get(stem, len(stems)) for stem in self.stem_of])
        sizes = (self.traits.shape[1], len(stems), self.strengths.shape[1], 3, 3 * self.priors.shape[1])
        penalties, scale = np.repeat((TRAIT_PENALTY, STEM_PENALTY, 0.1, 0.1, 0.3), sizes), lists.weights.sum()
        # Steps of about the size that each kind of weight needs.
        steps = np.repeat((1.0, 8.0, 2.0, 0.5, 4.0), sizes)

        def objective(point):
            traits, own, places, sharpness, priors = np.split(point * steps, np.cumsum(sizes)[:-1])
            weights = self.rarity * np.exp(self.traits @ traits + np.append(own, 0)[stem_of]) * self.is_held
            shares = weights / (np.bincount(self.search_of, weights)[self.search_of] + 1e-9)
            strength, share = self.strengths @ places.astype(np.float32), shares[self.parts]
            factor = 3 * np.exp(self.contexts @ sharpness)
            matched = np.bincount(self.rows, strength * share, self.rows_in_all) * factor
            prior = np.einsum("rc,rc->r", self.priors @ priors.reshape(-1, 3), self.contexts)
            loss, by_row = lists.loss(matched + prior, held_out)
            by_entry = (by_row * factor)[self.rows]
            by_share = np.bincount(self.parts, by_entry * strength, len(shares)) * shares
            by_part = by_share - shares * np.bincount(self.search_of, by_share)[self.search_of]
            gradient = (
                by_part @ self.traits,
                np.bincount(stem_of, by_part, len(stems) + 1)[:-1],
                (by_entry * share).astype(np.float32) @ self.strengths,
                by_row * matched @ self.contexts,
                (self.priors.T @ (self.contexts * by_row[:, None])).ravel(),
            )
            total = loss + penalties @ (point * steps) ** 2
            return total / scale, (np.concatenate(gradient) + 2 * penalties * point * steps) * steps / scale

        point = _minimum(objective, np.repeat((0, 0, 0.1, 0, 0), sizes).astype(float)) * steps
        traits, own = point[: sizes[0]].reshape(2, -1).T, point[sizes[0] : sizes[0] + len(stems)].round(2).tolist()
        return Linear(self.trait_names, ("always", "length"), traits), {
            s: w for s, w in zip(stems, own, strict=True) if abs(w) >= 0.05
        }


def replayed(record, linear, stage="order", most=10):
    """The best files of a recorded search, by other weights."""
    own = getattr(record, stage)
    if own is None:
        return []
    scores = own.features @ (linear.weights @ np.array([own.context[name] for name in linear.contexts]))
    return list(dict.fromkeys(own.answers[at] for at in np.argsort(-scores, kind="stable").tolist()))[:most]
