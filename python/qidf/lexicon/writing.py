"""Writing a lexicon file, from contents that need not fit in memory."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from io import BytesIO
from itertools import accumulate
from pathlib import Path
from typing import IO
from zlib import crc32

import numpy as np
import zstandard
from more_itertools import chunked
from numpy.typing import NDArray

from qidf.lexicon import layout
from qidf.lexicon.contents import Contents, Postings
from qidf.lexicon.layout import PARTS_PER_BLOCK, TERMS_PER_BLOCK, Header, planes
from qidf.weighting import idf


def _compressed(blocks: Iterable[bytes], file: IO[bytes]) -> BytesIO:
    """Write the blocks to `file`, and return their offsets."""
    sizes = map(file.write, map(zstandard.ZstdCompressor(level=3).compress, blocks))
    return BytesIO(np.fromiter(accumulate(sizes, initial=0), "<u8").tobytes())


def _term_blocks(terms: Iterable[tuple[bytes, int]], sizes: list[int]) -> Iterator[bytes]:
    """Notes in `sizes` how many terms each block has."""
    for block in chunked(terms, TERMS_PER_BLOCK):
        spellings, df = zip(*block, strict=True)
        sizes.append(len(block))
        yield planes(np.array(df, np.uint32)) + b"\n".join(spellings)


def _part_blocks(stretches: Iterable[Postings], documents: int, weights: NDArray[np.float32]) -> Iterator[bytes]:
    """Adds each part's IDF to the `weights` of the terms that hold it."""
    for postings in stretches:
        df, sizes, owners = postings.df, postings.sizes, postings.owners
        np.add.at(weights, owners, np.repeat(idf(df, documents).astype(np.float32), sizes))
        starts = np.concatenate(([0], sizes.cumsum(dtype=np.int64)))
        gaps = np.diff(owners, prepend=np.uint32(0))
        gaps[starts[:-1]] = owners[starts[:-1]]
        for at in range(0, len(df), PARTS_PER_BLOCK):
            end = min(at + PARTS_PER_BLOCK, len(df))
            yield planes(np.concatenate((df[at:end], sizes[at:end]))) + planes(gaps[starts[at] : starts[end]])


def _pieces(header: bytes, sections: Iterable[IO[bytes]]) -> Iterator[bytes]:
    yield header
    end = layout.PREAMBLE.size + len(header)
    for section in sections:
        yield bytes(-end % layout.ALIGNMENT)
        section.seek(0)
        yield from iter(partial(section.read, 2**20), b"")
        end += -end % layout.ALIGNMENT + section.tell()


def write(path: Path, contents: Contents, header: Header) -> None:
    """Make a new file that only its owner can read. The header's `sections` are filled in here."""
    with ExitStack() as stack:
        terms, parts = (stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for _ in range(2))
        block_sizes: list[int] = []
        term_offsets = _compressed(_term_blocks(contents.terms, block_sizes), terms)
        weights = np.zeros(sum(block_sizes), np.float32)
        part_offsets = _compressed(_part_blocks(contents.postings, header.documents, weights), parts)
        keys, codes = BytesIO(contents.keys.astype("<u4").tobytes()), BytesIO(layout.weight_codes(weights).tobytes())
        sections = (keys, part_offsets, parts, codes, term_offsets, terms)
        sizes = tuple(section.seek(0, os.SEEK_END) for section in sections)
        text = header.model_copy(update={"sections": sizes}).model_dump_json().encode()
        path.touch(0o600, exist_ok=False)
        file, checksum = stack.enter_context(path.open("wb")), 0
        file.seek(layout.PREAMBLE.size)
        for piece in _pieces(text, sections):
            file.write(piece)
            checksum = crc32(piece, checksum)
        file.seek(0)
        file.write(layout.PREAMBLE.pack(layout.MAGIC, layout.FORMAT_VERSION, checksum, len(text)))
        file.flush()
        os.fsync(file.fileno())
