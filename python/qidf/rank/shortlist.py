"""The candidates, and the features that need none of their text: the engine's score, and the lexicon's labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qidf.lexicon.arrays import Integers, distinct, positions, run_starts
from qidf.lexicon.table import Table
from qidf.rank.labels import Evidence, QueryLabels
from qidf.rank.model import Columns
from qidf.rank.query import ParsedQuery
from qidf.text.labels import Traits
from qidf.text.paths import Role
from qidf.weighting import Floats

#: How much tests, manuals and the like count beside source files, where the best of something is sought.
HELD_BACK = 0.6
#: A file that is held back can pass the best source file, but not by far.
HIGHEST_SHARE = 1.2
#: How the evidence adds up, for putting files forward.
BY_PATH = {Evidence.NAME_PARTS: 1, Evidence.NAME: 1, Evidence.FOLDERS: 0.5, Evidence.MENTIONED: 2}
BY_DECLARATIONS = {Evidence.DECLARED: 1, Evidence.TYPES: 1, Evidence.DECLARED_PARTS: 0.5}
_IS_ROLE = np.eye(len(Role))
_ROLE_NAMES = [f"role: {role.name.lower()}" for role in Role][1:]
_LABEL_NAMES = (
    *("path: parts in the name", "path: name is a word", "path: parts in the folders"),
    *("declarations: names", "declarations: types", "declarations: parts", "path: is mentioned"),
)
_SHARE_NAMES = [f"{name}, as a share" for name in _LABEL_NAMES[:-1]]


@dataclass
class Candidates:
    """One entry for each, along the last axis."""

    #: In the lexicon's table; -1 for a document that the lexicon has not read.
    numbers: Integers
    #: Equal for the chunks of one file.
    files: Integers
    traits: Integers
    start_lines: Integers
    words: Integers
    file_words: Integers
    #: The engine's score, which is 0 for a document that only its labels put forward, and the rank by it.
    scores: Floats
    ranks: Integers
    #: Over the engine's hits: the summed squares of the file's scores; the best score of a test of it, and of a manual.
    file_scores: Floats
    test_scores: Floats
    manual_scores: Floats
    #: See `QueryLabels`.
    evidence: Floats
    declares: Floats

    def __getitem__(self, chosen: Integers) -> "Candidates":
        return Candidates(*[column.take(chosen, axis=-1) for column in vars(self).values()])

    @property
    def is_source(self) -> NDArray[np.bool_]:
        is_source: NDArray[np.bool_] = Traits.role_in(self.traits) == Role.SOURCE.value
        return is_source


def relative(values: Floats, is_source: NDArray[np.bool_]) -> Floats:
    """As shares of the best source file's, so that a pile of tests that match well does not flatten the rest."""
    best = (values * np.where(is_source, 1, HELD_BACK)).max(axis=-1, keepdims=True, initial=0)
    shares: Floats = np.minimum(values / np.maximum(best, 1e-9), HIGHEST_SHARE)
    return shares


def share_of(query: ParsedQuery, weights: Floats) -> Floats:
    """As shares of the query's weight. Guesses can take that past 1."""
    return np.minimum(weights / query.total, 1.5)


def first_places(values: Integers) -> Integers:
    """For each value, where it first stands. That numbers groups more quickly than `np.unique` does."""
    order = values.argsort(kind="stable")
    return order[values[order].searchsorted(values)]


def largest_in_group(values: Floats, groups: NDArray[np.integer]) -> Floats:
    """`groups` are small numbers from 0."""
    best = np.zeros(groups.max(initial=0) + 1)
    np.maximum.at(best, groups, values)
    return best.take(groups)


def _put_forward(query: ParsedQuery, labels: QueryLabels, table: Table, most: int) -> Integers:
    """The files with the best paths, and those with the best declarations."""
    welcome = np.full(len(Role), HELD_BACK)
    welcome[[Role.SOURCE, *query.mentions.speaks_of]] = 1
    welcome = welcome.take(Traits.role_in(table.traits.take(labels.files)))
    chosen = np.zeros(len(labels.files), bool)
    for scores in (labels.summed(BY_PATH) * welcome, labels.summed(BY_DECLARATIONS) * welcome):
        best = np.argpartition(-scores, most)[:most] if len(scores) > most else slice(None)
        chosen[best] |= scores[best] > 0
    files: Integers = labels.files[chosen]
    return files


def candidates_of(
    query: ParsedQuery, labels: QueryLabels, table: Table, found: Integers, engine_scores: Sequence[float], most: int
) -> Candidates:
    """The engine's hits, whose numbers are `found`, and then documents that may be deleted or hidden."""
    known = found[found >= 0]
    files = distinct(np.concatenate((_put_forward(query, labels, table, most), table.file[known])))
    documents, declares = labels.declared_in(files)
    # Of each file, the chunk that declares most, or else its first.
    in_order = documents[np.lexsort((table.start_line[documents], -declares, table.file[documents]))]
    best = in_order[run_starts(table.file[in_order])]
    numbers = np.concatenate((found, best[positions(np.sort(known), best) < 0]))
    is_known = numbers >= 0

    def looked_up(column: NDArray[np.integer]) -> Integers:
        values = np.zeros(len(numbers), np.int64)
        values[is_known] = column[numbers[is_known]]
        return values

    files = np.where(is_known, looked_up(table.file), -1 - np.arange(len(numbers)))
    groups, packed = first_places(files), looked_up(table.traits)
    scores, (roles, _, subjects) = np.zeros(len(numbers)), Traits.unpacked(packed)
    scores[: len(found)] = engine_scores
    is_manual = (roles == Role.DOCUMENTATION.value) | (roles == Role.EXAMPLE.value)
    return Candidates(
        numbers=numbers,
        files=files,
        traits=packed,
        start_lines=looked_up(table.start_line),
        words=looked_up(table.words),
        file_words=looked_up(table.file_words),
        scores=scores,
        ranks=np.arange(len(numbers)),
        file_scores=np.bincount(groups, scores**2).astype(float)[groups],
        test_scores=largest_in_group(scores * (roles == Role.TEST.value), subjects),
        manual_scores=largest_in_group(scores * is_manual, subjects),
        evidence=labels.of_files(files),
        declares=np.append(declares, 0)[positions(documents, numbers)],
    )


def label_features(query: ParsedQuery, found: Candidates) -> Columns:
    roles, name_parts, _ = Traits.unpacked(found.traits)
    evidence, is_role, mentions = found.evidence, _IS_ROLE[:, roles], query.mentions
    covered = np.minimum(
        np.maximum(evidence[Evidence.NAME_PARTS_HELD] / name_parts, (evidence[Evidence.NAME] > 0) / 2), 1
    )
    whole_name = (covered == 1) * (evidence[Evidence.NAME_PARTS] + evidence[Evidence.NAME])
    others, is_source = (found.scores, found.file_scores, whole_name, found.declares), found.is_source
    *shares, engine, in_file, whole_name, declares = relative(np.concatenate((evidence, others)), is_source)
    beside_best = is_source / np.concatenate((found.scores, found.test_scores, found.manual_scores)).max(initial=1e-9)
    return {
        "engine: score": engine,
        "engine: rank": (engine > 0) / np.sqrt(1 + found.ranks),
        "engine: found it": (engine > 0).astype(float),
        "engine: scores in the file": np.sqrt(in_file),
        "engine: found a test of it": found.test_scores * beside_best,
        "engine: found a manual on it": found.manual_scores * beside_best,
        **dict(zip(_LABEL_NAMES, shares, strict=False)),
        **dict(zip(_SHARE_NAMES, np.sqrt(share_of(query, evidence[: len(_SHARE_NAMES)])), strict=True)),
        "path: name is covered": covered,
        "path: name is wholly covered": whole_name,
        "path: few files have the name": np.sqrt(shares[Evidence.RARE_NAME]),
        "declarations: few files declare it": np.sqrt(shares[Evidence.RARE_DECLARED]),
        "declarations: in this chunk": declares,
        "size: first chunk": (found.start_lines <= 1).astype(float),
        "size: words": np.log1p(found.words) / 4,
        "size: words in the file": np.log1p(found.file_words) / 4,
        **dict(zip(_ROLE_NAMES, is_role[1:], strict=True)),
        "role: is asked for": is_role[list(mentions.asks_for)].sum(axis=0),
        "role: is spoken of": is_role[list(mentions.speaks_of)].sum(axis=0),
    }
