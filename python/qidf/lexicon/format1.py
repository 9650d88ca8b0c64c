"""Reading the files that qidf 0.1.0 wrote. They know no documents, repositories, labels or pieces.

preamble       magic, format version, CRC-32 of all that follows, the header's length
header         JSON, with the length of each section below. A section starts at a multiple of 8 bytes.
keys           u32 for each part, ascending
part offsets   u64 for each block of 64 parts, and one for the end
part blocks    zstd: the byte planes of each part's df and number of terms, then those of the gaps between terms
term weights   as in format 2, but not compressed
term offsets   u64 for each block of terms, and one for the end
term blocks    as in format 2
"""

import struct
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from zlib import crc32

import numpy as np
import orjson

from qidf.lexicon.arrays import Numbers, from_planes
from qidf.lexicon.frames import Frames, OpenFile
from qidf.lexicon.layout import Bundle, Header, SegmentInfo
from qidf.lexicon.postings import StoredPostings
from qidf.lexicon.segment import PartFrequencies, Segment

PREAMBLE = struct.Struct("<8sIII")
ALIGNMENT = 8
PARTS_PER_BLOCK = 64


class _Parts(StoredPostings):
    def __init__(self, frames: Frames, keys: Numbers) -> None:
        super().__init__(frames, "part")
        self.keys, self.starts = keys, np.append(np.arange(0, len(keys), PARTS_PER_BLOCK), len(keys))

    def _columns(self, number: int) -> tuple[Numbers, Numbers, memoryview]:
        block = self._frames.frame(self._blocks, number)
        count = min(PARTS_PER_BLOCK, len(self.keys) - number * PARTS_PER_BLOCK)
        counts = from_planes(block[: 8 * count])
        return counts[:count], counts[count:], memoryview(block)[8 * count :]

    def _block(self, number: int) -> tuple[Sequence[int], memoryview]:
        _, sizes, data = self._columns(number)
        return sizes.tolist(), data

    def frequencies(self) -> PartFrequencies:
        df = np.empty_like(self.keys)
        for number, (start, end) in enumerate(pairwise(self.starts.tolist())):
            df[start:end] = self._columns(number)[0]
        return PartFrequencies(self.keys, [df])


class _Pass:
    """One pass over the file, which is checked as a whole at the end."""

    def __init__(self, file: OpenFile) -> None:
        self._file, self.offset, self._checksum = file, PREAMBLE.size, 0
        _, _, self._expected, header_size = PREAMBLE.unpack(file.read(0, PREAMBLE.size))
        self.header = self.take(header_size)

    def take(self, size: int) -> bytes:
        data = self._file.read(self.offset, size)
        self.offset, self._checksum = self.offset + size, crc32(data, self._checksum)
        return data

    def section(self, size: int) -> bytes:
        self.take(-self.offset % ALIGNMENT)
        return self.take(size)

    def blocks(self, name: str, offsets_size: int) -> Frames:
        """Format 1 has no checksum for each block, so those are worked out here."""
        offsets = np.frombuffer(self.section(offsets_size), "<i8")
        self.section(0)
        start = self.offset
        checksums = np.fromiter((crc32(self.take(size)) for size in np.diff(offsets).tolist()), np.uint32)
        return Frames(self._file, offsets + start, checksums, defaultdict(lambda: (0, 0), {name: (0, len(checksums))}))

    def finish(self) -> None:
        if (self.offset, self._checksum) != (self._file.size, self._expected):
            raise self._file.damaged()


def read_header(file: OpenFile) -> Header:
    return Header.model_validate_json(_Pass(file).header)


def read_segment(file: OpenFile) -> Segment:
    reader = _Pass(file)
    try:
        keys_size, part_offsets_size, _, terms, term_offsets_size, _ = orjson.loads(reader.header)["sections"]
        keys = np.frombuffer(reader.section(keys_size), "<u4")
        parts = _Parts(reader.blocks("part blocks", part_offsets_size), keys)
        weight_codes = np.frombuffer(reader.section(terms), np.uint8)
        frames = reader.blocks("terms", term_offsets_size)
    except (ValueError, KeyError, TypeError, OverflowError):
        raise file.damaged() from None
    reader.finish()
    bundle = Bundle(size=0, directory_size=0, directory_checksum=0, sections={})
    segment = Segment(frames, SegmentInfo(bundle=bundle, terms=terms, new_terms=terms, parts=len(keys), rows=0))
    segment.parts, segment.df, segment.weight_codes = parts, parts.frequencies(), weight_codes
    segment.load()
    return segment
