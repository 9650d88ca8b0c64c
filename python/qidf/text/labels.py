"""The labels by which a lexicon lists a document: its path, and the names that it declares.

A label is a hash of a word and of the place where it stood. Lexicons store labels and traits, so a change to how they
are made needs a new lexicon format.
"""

from array import array
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qidf.text.declarations import Kind, declarations_in
from qidf.text.paths import FilePath, read_path
from qidf.text.words import KEY_BYTES, key_of, packed_keys, runs_in

Keys = NDArray[np.uint32]
#: Only the innermost folders say much about a file.
LABELLED_FOLDERS = 3
ROLE_BITS, SIZE_BITS, SUBJECT_BITS = 3, 2, 11
_TEST_WORDS = frozenset(map(packed_keys, (b"test", b"spec", b"suite")))


class Place(IntEnum):
    """A label is a part's key, XORed with one of these arbitrary numbers."""

    #: A part of the file's name, or that name whole; a part of a folder's name.
    FILE_PART = 0x1B873593
    FILE = 0x2545F491
    FOLDER_PART = 0x3C6EF372
    #: The key of `path_key`.
    PATH_END = 0x4CF5AD43
    #: A whole declared name; that of a type, again; a part of any declared name.
    DECLARED = 0x5BD1E995
    TYPE = 0x68E31DA4
    DECLARED_PART = 0x7FEB352D


class Traits(NamedTuple):
    """What is kept of each document's path, in 16 bits."""

    role: NDArray[np.integer]
    #: How many parts the file's name has, from 1 to 4 or more.
    name_parts: NDArray[np.integer]
    #: A short hash that `fees.py`, `test_fees.py` and `fees.md` share. 0 with no path.
    subject: NDArray[np.integer]

    @staticmethod
    def role_in(traits: NDArray[np.integer]) -> NDArray[np.integer]:
        role: NDArray[np.integer] = traits & 2**ROLE_BITS - 1
        return role

    @classmethod
    def unpacked(cls, traits: NDArray[np.integer]) -> "Traits":
        return cls(cls.role_in(traits), (traits >> ROLE_BITS & 2**SIZE_BITS - 1) + 1, traits >> ROLE_BITS + SIZE_BITS)


def name_keys(name: str) -> bytes:
    """The packed keys of a name's parts. That of the whole name is last. `tide-table` is read as `tide_table`."""
    return packed_keys(name.encode() if name.isidentifier() else b"_".join(runs_in(name)))


def path_key(*pieces: str) -> int:
    """The key of a file's name with its ending, or of its folder and its stem."""
    return key_of("/".join(pieces).lower())


def labelled(keys: Keys, place: Place) -> Keys:
    return keys ^ np.uint32(place)


class PathKeys(NamedTuple):
    #: The packed keys of the parts of the file's name, with that of the whole name last; and of its folders' parts.
    name: bytes
    folders: bytes
    #: The packed `path_key` of its name, and of its folder and stem.
    ends: bytes
    #: Its packed `Traits`.
    traits: int


@lru_cache(20_000)
def path_keys(file: FilePath) -> PathKeys:
    if not file.name:
        return PathKeys(b"", b"", b"", 0)
    *folders, module = file.module
    own = name_keys(module)
    parts = [own[at : at + KEY_BYTES] for at in range(0, max(len(own) - KEY_BYTES, 1), KEY_BYTES)]
    subject = sum(int.from_bytes(part) for part in parts if part not in _TEST_WORDS) % (2**SUBJECT_BITS - 1) + 1
    size = min(len(parts), 2**SIZE_BITS) - 1
    traits = file.role | size << ROLE_BITS | subject << ROLE_BITS + SIZE_BITS
    ends = array("I", (path_key(file.name), path_key(*file.module[-2:]))).tobytes()
    return PathKeys(own, b"".join(map(name_keys, folders[-LABELLED_FOLDERS:])), ends, traits)


def _keys_by_place(text: str, path: str | None) -> tuple[bytes, ...]:
    """The packed keys that stand in each `Place`, in its order."""
    name, folders, ends, _ = path_keys(read_path(path or ""))
    declared, types, parts = [], [], []
    for one in declarations_in(text, path):
        keys = name_keys(one.name)
        declared.append(whole := keys[-KEY_BYTES:])
        parts.append(keys[:-KEY_BYTES] or keys)
        if one.kind is Kind.TYPE:
            types.append(whole)
    return name, name[-KEY_BYTES:], folders, ends, b"".join(declared), b"".join(types), b"".join(parts)


def labels_of_each(texts: Sequence[str], paths: Sequence[str | None]) -> tuple[Keys, NDArray[np.int64], list[int]]:
    """The documents' labels end to end, with repeats; how many each has; and the packed `Traits` of each."""
    packed = list(chain.from_iterable(map(_keys_by_place, texts, paths)))
    sizes = np.fromiter(map(len, packed), np.int64, len(packed)) // KEY_BYTES
    labels = np.frombuffer(b"".join(packed), np.uint32) ^ np.tile(np.array(list(Place), np.uint32), len(texts)).repeat(
        sizes
    )
    return labels, sizes.reshape(len(texts), -1).sum(axis=1), [path_keys(read_path(p or "")).traits for p in paths]


def labels_of(text: str, path: str | None) -> tuple[Keys, int]:
    """A document's distinct labels in order, and its packed `Traits`."""
    labels, _, (traits,) = labels_of_each([text], [path])
    return np.unique(labels), traits
