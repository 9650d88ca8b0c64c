"""Writing a tally as a lexicon file, atomically."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from zlib import crc32

import numpy as np
import zstandard

from qidf.errors import QidfError
from qidf.lexicon import layout
from qidf.lexicon.layout import PARTS_PER_BLOCK, TERMS_PER_BLOCK, Checkpoint, Header, planes
from qidf.lexicon.tally import Numbers, Tally, distinct
from qidf.weighting import idf


def writable(output: Path) -> Path:
    """Where to write, checked before the work. A link is followed, since the rename would replace it."""
    place = output.resolve()
    if place.exists() and not place.is_file():
        raise QidfError(f"{output} is not an ordinary file. Choose another --output.")
    if not place.parent.is_dir() or not os.access(place.parent, os.W_OK):
        raise QidfError(f"The folder of {output} does not exist, or cannot be written to. Choose another --output.")
    return place


def _compressed(blocks: Iterable[bytes]) -> tuple[bytes, bytes]:
    """The offsets of the blocks, and the blocks."""
    frames = list(map(zstandard.ZstdCompressor(level=3).compress, blocks))
    return np.cumsum([0, *map(len, frames)]).astype("<u8").tobytes(), b"".join(frames)


def _part_blocks(df: Numbers, sizes: Numbers, owners: Numbers) -> Iterator[bytes]:
    starts = np.concatenate(([0], sizes.cumsum(dtype=np.int64)))
    gaps = np.diff(owners, prepend=np.uint32(0))
    firsts = starts[:-1][sizes > 0]
    gaps[firsts] = owners[firsts]
    for at in range(0, len(df), PARTS_PER_BLOCK):
        end = min(at + PARTS_PER_BLOCK, len(df))
        yield planes(np.concatenate((df[at:end], sizes[at:end]))) + planes(gaps[starts[at] : starts[end]])


def _sections(tally: Tally) -> list[bytes]:
    spellings = sorted(tally.terms)
    order = np.fromiter(map(tally.terms.__getitem__, spellings), np.uint32, len(spellings))
    # The table is the largest thing in memory, and the sorting below needs its room.
    tally.terms.clear()
    df = np.frombuffer(tally.term_df, np.uint32)[order]
    terms = _compressed(
        planes(df[at : at + TERMS_PER_BLOCK]) + b"\n".join(spellings[at : at + TERMS_PER_BLOCK])
        for at in range(0, len(spellings), TERMS_PER_BLOCK)
    )
    del spellings
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    pairs = np.frombuffer(tally.keys, np.uint32).astype(np.uint64)
    pairs <<= np.uint64(32)
    pairs |= np.repeat(rank, np.diff(np.frombuffer(tally.ends, np.uint32)).astype(np.int64))
    pairs = distinct(pairs)
    keys, part_df = tally.parts()
    sizes = np.diff(pairs.searchsorted(keys.astype(np.uint64) << np.uint64(32)), append=len(pairs)).astype(np.uint32)
    owners = pairs.astype(np.uint32)
    del pairs
    weights = np.bincount(owners, np.repeat(idf(part_df, tally.documents), sizes), len(order)).astype(np.float64)
    parts = _compressed(_part_blocks(part_df, sizes, owners))
    return [keys.astype("<u4").tobytes(), *parts, layout.weight_codes(weights).tobytes(), *terms]


def write(place: Path, tally: Tally, index: str, field: str, checkpoints: list[Checkpoint]) -> None:
    """This uses the tally up."""
    sections = _sections(tally)
    header = Header(
        index=index,
        field=field,
        tokenizer=tally.tokenizer,
        built_at=datetime.now(UTC),
        checkpoints=checkpoints,
        documents=tally.documents,
        words=tally.words,
        sections=tuple(map(len, sections)),  # type: ignore[arg-type]
    )
    text = header.model_dump_json().encode()
    pieces, end, checksum = [text], layout.PREAMBLE.size + len(text), 0
    for section in sections:
        pieces += [bytes(-end % layout.ALIGNMENT), section]
        end += -end % layout.ALIGNMENT + len(section)
    for piece in pieces:
        checksum = crc32(piece, checksum)
    # `mkstemp` makes the file readable by its owner alone.
    descriptor, draft = tempfile.mkstemp(prefix=".qidf-lexicon-", dir=place.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines([layout.PREAMBLE.pack(layout.MAGIC, layout.FORMAT_VERSION, checksum, len(text)), *pieces])
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(place)
    finally:
        Path(draft).unlink(missing_ok=True)
