"""What a segment holds, in the form that counting, merging and writing pass between them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qidf.lexicon.arrays import Numbers
from qidf.lexicon.postings import Postings

#: A row for each document. `shard` is its checkpoint's place in the header, and `file` a hash of its repository and
#: path, or 0 where it has no path.
ROW = np.dtype(
    [
        ("shard", "<u4"),
        ("revision", "<i8"),
        ("repo", "<u4"),
        ("file", "<u8"),
        ("words", "<u4"),
        ("traits", "<u2"),
        ("start_line", "<u4"),
        ("id_size", "<u2"),
    ]
)
#: A row for each repository, in the order of their numbers. Deleted documents count, as they do in each df.
REPO = np.dtype([("number", "<u4"), ("documents", "<i8"), ("words", "<i8")])
Rows = NDArray[np.void]


class Vocabulary(NamedTuple):
    """What one repository holds: its terms' numbers and its parts' keys, both ascending, and its df of each part."""

    terms: Numbers
    keys: Numbers
    df: Numbers


class Contents(NamedTuple):
    #: Each spelling in order, with its df. A term's number is its place here.
    terms: Iterable[tuple[bytes, int]]
    #: The parts' keys in order, and the df of each.
    keys: Numbers
    df: Numbers
    #: The terms that hold each part. These and `vocabularies` can be read only after `terms`.
    parts: Iterable[Postings]
    repos: Rows
    #: One for each of `repos`.
    vocabularies: Iterable[Vocabulary]
    #: In the order of `piece_order`.
    pieces: Iterable[bytes]
    documents: Rows
    #: The documents' ids, end to end.
    ids: bytes
    #: The rows of the documents that have each label.
    labels: Iterable[Postings]


def piece_order(piece: bytes) -> tuple[int, bytes]:
    return len(piece), piece
