"""All the features of the fetched candidates, as named columns. A name begins with the feature's group."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from qidf.lexicon.scope import Scope
from qidf.rank.document import Fetched, ParsedText, joined_keys
from qidf.rank.literals import LiteralReader
from qidf.rank.model import Columns
from qidf.rank.passages import TextEvidence
from qidf.rank.query import GUESS, ParsedQuery
from qidf.rank.shortlist import Candidates, first_places, label_features, largest_in_group, relative, share_of
from qidf.text.labels import path_keys
from qidf.text.paths import FilePath
from qidf.text.words import KEY_BYTES

#: The sums that are also given as shares of the query's weight, which says how good the best candidate is.
AS_SHARES = (
    *("text: present", "passages: best line", "passages: best short one", "passages: best long one"),
    *("passages: first line", "passages: 2 parts in order", "passages: 3 parts in order"),
    *("declarations: first name, covered", "declarations: best covered name"),
)
_SHARE_NAMES = [f"{name}, as a share" for name in AS_SHARES]


def _use(scope: Scope, parsed: Sequence[ParsedText], files: Sequence[FilePath]) -> Columns:
    """How much the rest of the code relies on each file, whatever the query."""
    names, counts = joined_keys([one.compound_names for one in parsed])
    # The whole name by which other files would import each. A file with no name has the key 0, which no part has.
    modules = b"".join([path_keys(file).name[-KEY_BYTES:] or bytes(KEY_BYTES) for file in files])
    df = scope.df(np.concatenate((np.frombuffer(modules, np.uint32), names)))
    spread = np.log1p(df) / math.log(scope.documents + 2)
    of_names = np.bincount(np.repeat(np.arange(len(parsed)), counts), 10 * spread[len(files) :] ** 2, len(parsed))
    return {
        "size: use of the file's name": spread[: len(files)],
        "size: use of its declared names": np.log1p(of_names) / 3,
    }


def all_features(
    query: ParsedQuery,
    scope: Scope,
    found: Candidates,
    fetched: Sequence[Fetched],
    files: Sequence[FilePath],
    parsed: Sequence[ParsedText],
    fields: Sequence[tuple[TextEvidence, float]],
) -> Columns:
    """`fields` has the evidence of each field with its weight. The first is the lexicon's, whose texts are `parsed`."""
    (own, own_weight), heaviest = fields[0], max(weight for _, weight in fields)
    table = reduce(np.add, (np.array(list(one.sums.values())) * (weight / heaviest) for one, weight in fields))
    sums, is_source = dict(zip(own.sums, table, strict=True)), found.is_source
    columns = label_features(query, found)
    if own_weight < heaviest:
        columns |= {name: one * own_weight / heaviest for name, one in columns.items() if name.startswith("decl")}
    columns |= zip(sums, relative(table, is_source), strict=True)
    columns |= zip(_SHARE_NAMES, share_of(query, np.array([sums[name] for name in AS_SHARES])), strict=True)

    body, present = own.by_part["text: BM25"], own.by_part["text: present"]
    typed = ~query.marked(GUESS)
    has_all = (present[:, typed & (query.df > 0)].min(axis=1, initial=1) > 0).tolist()
    columns |= LiteralReader(query).read(fetched, parsed, files, has_all)

    groups, in_file = first_places(found.files), np.zeros_like(body)
    np.maximum.at(in_file, groups, body)
    folders = np.array([hash(file.folders) for file in files])
    siblings = (folders[:, None] == folders) & (groups[:, None] != groups)
    scarcity = np.log((len(fetched) + 1) / (present.sum(axis=0) + 0.5))
    not_in_source = query.weights * typed * ~present[is_source].any(axis=0)
    holds, bm25 = columns["literals: holds the query"], columns["text: BM25"]
    of_chunks, of_scarce = relative(
        np.array([(in_file @ query.weights)[groups], body @ (query.weights * scarcity)]), is_source
    )
    return {
        **columns,
        **_use(scope, parsed, files),
        "text: BM25 of the file's best chunk": largest_in_group(bm25, groups),
        "text: BM25 of the file's chunks": of_chunks,
        "text: BM25 of parts that few candidates hold": of_scarce,
        "path: BM25 of the folder's other files": siblings @ bm25 / np.maximum(siblings.sum(axis=1), 1),
        "role: imports": own.imports,
        "role: says it is generated": np.array([one.says_it_is_generated for one in parsed], float),
        "role: holds words that no source does": share_of(query, present @ not_in_source),
        "role: holds the query, as no source does": holds * (not holds[is_source].any()),
    }
