"""The lexicon file, format 1. It holds JSON and arrays of little-endian numbers, so loading it runs no code.

    preamble       magic, format version, CRC-32 of all that follows, the header's length
    header         JSON
    keys           u32 for each part, ascending: the hash of its stem
    part offsets   u64 for each block of parts, and one for the end
    part blocks    zstd: u32 each part's df, u32 how many terms hold it, u32 the gaps between those terms' numbers
    term weights   u8 for each term: the summed IDF of its parts, on a logarithmic scale
    term offsets   u64 for each block of terms, and one for the end
    term blocks    zstd: u32 each term's df, then the spellings in order, a line each

Within a block, numbers are stored a byte plane at a time, which compresses far better.
"""

import struct
from datetime import datetime

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from qidf.lexicon.tokenizer import Tokenizer
from qidf.weighting import Floats

MAGIC = b"qidf-lex"
FORMAT_VERSION = 1
PREAMBLE = struct.Struct("<8sIII")
ALIGNMENT = 8
PARTS_PER_BLOCK = 64
TERMS_PER_BLOCK = 64
WEIGHT_STEPS = 40


class Checkpoint(BaseModel, frozen=True):
    """How far one shard has been read."""

    index: str
    #: None where the role may not read settings.
    uuid: str | None
    shard: int
    #: The highest sequence number, or -1, and the document that had it.
    highest: int
    newest: str | None
    #: Numbers just below it that no document showed. Their writes may have been under way.
    pending: list[int]


class Header(BaseModel, frozen=True):
    index: str
    field: str
    tokenizer: Tokenizer
    built_at: datetime
    checkpoints: list[Checkpoint]
    #: Every version of a document that was ever read counts, as it does in each df.
    documents: int = Field(gt=0)
    words: int = Field(gt=0)
    #: The length in bytes of each section after the header.
    sections: tuple[int, int, int, int, int, int]


def planes(numbers: NDArray[np.uint32]) -> bytes:
    return numbers.astype("<u4", copy=False).view(np.uint8).reshape(-1, 4).T.tobytes()


def from_planes(rows: NDArray[np.uint8]) -> NDArray[np.uint32]:
    return rows.T.copy().view("<u4").ravel()


def numbers_in(block: bytes, count: int) -> NDArray[np.uint32]:
    """The `count` numbers that a block begins with."""
    return from_planes(np.frombuffer(block, np.uint8, 4 * count).reshape(4, count))


def weight_codes(weights: NDArray[np.float32]) -> NDArray[np.uint8]:
    return np.array(np.minimum(np.rint(np.log1p(weights) * WEIGHT_STEPS), 255), np.uint8)


#: The weight that each code stands for.
WEIGHTS: Floats = np.expm1(np.maximum(np.arange(256), 0.5) / WEIGHT_STEPS)
