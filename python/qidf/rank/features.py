"""All the features of the fetched candidates, as named columns. A name begins with the feature's group."""

from collections.abc import Sequence

import numpy as np

from qidf.lexicon.scope import Scope
from qidf.rank.document import Fetched, ParsedText
from qidf.rank.literals import LiteralReader
from qidf.rank.model import Columns
from qidf.rank.passages import TextEvidence
from qidf.rank.query import GUESS, ParsedQuery
from qidf.rank.shortlist import Candidates, label_features, largest_in_group, relative, share_of
from qidf.text.labels import Keys, module_key
from qidf.text.paths import FilePath, Role, read_path
from qidf.weighting import Floats

#: Of a text's declared names, this many say how widely it is used.
COUNTED_NAMES = 100
#: The sums that are also given as shares of the query's weight, which says how good the best candidate is.
AS_SHARES = (
    *("text: present", "passages: best line", "passages: best short one", "passages: best long one"),
    *("passages: first line", "passages: 2 parts in order", "passages: 3 parts in order"),
    *("declarations: first name, covered", "declarations: best covered name"),
)


def _use(scope: Scope, parsed: Sequence[ParsedText], files: Sequence[FilePath]) -> Columns:
    """How much the rest of the code relies on each file, whatever the query."""

    def spread(keys: Keys) -> Floats:
        shares: Floats = np.log1p(scope.df(keys)) / np.log(scope.documents + 2)
        return shares

    names = [one.names[one.name_sizes > 1][:COUNTED_NAMES] for one in parsed]
    owners = np.repeat(np.arange(len(names)), list(map(len, names)))
    of_names = np.bincount(owners, 10 * spread(np.concatenate(names)) ** 2, len(names))
    return {
        "size: use of the file's name": spread(np.array(list(map(module_key, files)), np.uint32)),
        "size: use of its declared names": np.log1p(of_names) / 3,
    }


def all_features(
    query: ParsedQuery,
    scope: Scope,
    found: Candidates,
    fetched: Sequence[Fetched],
    parsed: Sequence[ParsedText],
    fields: Sequence[tuple[TextEvidence, float]],
) -> Columns:
    """`fields` has the evidence of each field with its weight. The first is the lexicon's, whose texts are `parsed`."""
    (own, own_weight), heaviest = fields[0], max(weight for _, weight in fields)
    table = np.sum([np.array(list(one.sums.values())) * (weight / heaviest) for one, weight in fields], axis=0)
    sums, roles = dict(zip(own.sums, table, strict=True)), found.roles
    columns = label_features(query, found)
    if own_weight < heaviest:
        columns |= {name: one * own_weight / heaviest for name, one in columns.items() if name.startswith("decl")}
    columns |= zip(sums, relative(table, roles), strict=True)
    columns |= {f"{name}, as a share": share_of(query, sums[name]) for name in AS_SHARES}

    body, present = own.by_part["text: BM25"], own.by_part["text: present"]
    is_source, typed = roles == Role.SOURCE, ~query.marked(GUESS)
    files = [read_path(one.path or "") for one in fetched]
    has_all = list(present[:, typed & (query.df > 0)].min(axis=1, initial=1) > 0)
    columns |= LiteralReader(query).read(fetched, parsed, files, has_all)

    groups, in_file = np.unique(found.files, return_inverse=True)[1], np.zeros_like(body)
    np.maximum.at(in_file, groups, body)
    folders = np.array([hash(file.folders) for file in files])
    siblings = (folders[:, None] == folders) & (groups[:, None] != groups)
    scarcity = np.log((len(fetched) + 1) / (present.sum(axis=0) + 0.5))
    not_in_source = query.weights * typed * ~present[is_source].any(axis=0)
    holds, bm25 = columns["literals: holds the query"], columns["text: BM25"]
    return (
        columns
        | _use(scope, parsed, files)
        | {
            "text: BM25 of the file's best chunk": largest_in_group(bm25, groups),
            "text: BM25 of the file's chunks": relative((in_file @ query.weights)[groups], roles),
            "text: BM25 of parts that few candidates hold": relative(body @ (query.weights * scarcity), roles),
            "path: BM25 of the folder's other files": siblings @ bm25 / np.maximum(siblings.sum(axis=1), 1),
            "role: imports": own.imports,
            "role: says it is generated": np.array([one.says_it_is_generated for one in parsed], float),
            "role: holds words that no source does": share_of(query, present @ not_in_source),
            "role: holds the query, as no source does": holds * (not holds[is_source].any()),
        }
    )
