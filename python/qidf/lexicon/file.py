"""An open lexicon file. It is mapped into memory, and only the blocks that a query needs are unpacked."""

import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple
from zlib import crc32

import numpy as np
import zstandard
from numpy.typing import NDArray

from qidf.cluster.target import Index
from qidf.errors import QidfError
from qidf.lexicon import layout
from qidf.lexicon.contents import Numbers, Postings
from qidf.lexicon.layout import PARTS_PER_BLOCK, PREAMBLE, TERMS_PER_BLOCK, Header, from_planes, numbers_in
from qidf.text.words import key_of
from qidf.weighting import Floats

LARGEST_BLOCK = 2**28
AGAIN = "Make it again with `qidf lexicon build`."


class Part(NamedTuple):
    df: int
    #: The numbers of the terms that hold it, as gaps.
    gaps: NDArray[np.uint8]

    def terms(self) -> NDArray[np.int64]:
        return from_planes(self.gaps).cumsum(dtype=np.int64)


class Lexicon:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise QidfError(f"There is no lexicon file at {path}. Make one with `qidf lexicon build`.")
        try:
            with path.open("rb") as file:
                length = self._verified(file)
                data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        except OSError as error:
            raise QidfError(f"Cannot read {path}: {error.strerror}. A lexicon is made for its owner alone.") from None
        with self._refusing_damage():
            end = PREAMBLE.size + length
            self.header = Header.model_validate_json(bytes(data[PREAMBLE.size : end]))
            sections = []
            for size in self.header.sections:
                start = end + -end % layout.ALIGNMENT
                sections.append(data[start : (end := start + size)])
            keys, part_offsets, self._part_blocks, codes, term_offsets, self._term_blocks = sections
            self.keys, self._codes = np.frombuffer(keys, "<u4"), np.frombuffer(codes, np.uint8)
            self._part_offsets = np.frombuffer(part_offsets, "<u8")
            self._term_offsets = np.frombuffer(term_offsets, "<u8")
            if end != len(data) or not len(self.keys):
                raise ValueError

    def _verified(self, file: BinaryIO) -> int:
        """The header's length, once the checksum has been found right."""
        preamble = file.read(PREAMBLE.size)
        if len(preamble) < PREAMBLE.size or not preamble.startswith(layout.MAGIC):
            raise QidfError(f"{self.path} is not a qidf lexicon. Make one with `qidf lexicon build`.")
        _, version, expected, length = PREAMBLE.unpack(preamble)
        if version > layout.FORMAT_VERSION:
            raise QidfError(f"A newer qidf wrote {self.path} (format {version}). Upgrade qidf, or build it again.")
        checksum = 0
        while chunk := file.read(2**20):
            checksum = crc32(chunk, checksum)
        if checksum != expected or not version:
            raise QidfError(f"The lexicon {self.path} is damaged. {AGAIN}")
        return int(length)

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, IndexError, zstandard.ZstdError):
            raise QidfError(f"The lexicon {self.path} is damaged. {AGAIN}") from None

    def check(self, name: str, indices: Sequence[Index], fields: Sequence[str]) -> None:
        """Refuse an index or a field that this lexicon was not built on."""
        header = self.header
        same = name == header.index or {point.index for point in header.checkpoints} & {one.name for one in indices}
        if not same or header.field not in fields:
            raise QidfError(
                f"{self.path} is the lexicon of `{header.field}` in `{header.index}`, not of `{'`, `'.join(fields)}` "
                f"in `{name}`. Make one for that with `qidf lexicon build`."
            )

    def is_of_another_generation(self, indices: Sequence[Index]) -> bool:
        then, now = {p.uuid for p in self.header.checkpoints}, {one.settings.get("index.uuid") for one in indices}
        return None not in then | now and not then & now

    @property
    def term_count(self) -> int:
        return len(self._codes)

    def weights(self, terms: NDArray[np.int64]) -> Floats:
        """The summed IDF of each term's parts."""
        with self._refusing_damage():
            return layout.WEIGHTS[self._codes[terms]]

    def parts(self, stems: Sequence[str]) -> dict[str, Part]:
        """Those of the stems that the index holds."""
        keys = np.array([key_of(stem) for stem in stems], np.uint32)
        places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        unpacker, found = zstandard.ZstdDecompressor(), {}
        with self._refusing_damage():
            for at in np.flatnonzero(self.keys[places] == keys).tolist():
                block, own = divmod(int(places[at]), PARTS_PER_BLOCK)
                df, sizes, gaps = self._part_block(unpacker, block)
                start = sum(sizes[:own].tolist())
                found[stems[at]] = Part(int(df[own]), gaps[:, start : start + int(sizes[own])].copy())
        return found

    def terms(self, numbers: Sequence[int]) -> list[tuple[str, int]]:
        """The spelling and the df of each term."""
        unpacker, blocks, found = zstandard.ZstdDecompressor(), {}, []
        with self._refusing_damage():
            for number in numbers:
                block, own = divmod(number, TERMS_PER_BLOCK)
                if block not in blocks:
                    blocks[block] = self._term_block(unpacker, block)
                df, spellings = blocks[block]
                spelling = spellings.split(b"\n", own + 1)[own].decode(errors="ignore")
                found.append((spelling, int.from_bytes(df[own :: len(df) // 4], "little")))
        return found

    def every_term(self) -> Iterator[tuple[bytes, int]]:
        """Each spelling in order, with its df."""
        unpacker = zstandard.ZstdDecompressor()
        with self._refusing_damage():
            for block in range(len(self._term_offsets) - 1):
                df, spellings = self._term_block(unpacker, block)
                yield from zip(spellings.split(b"\n"), numbers_in(df, len(df) // 4).tolist(), strict=True)

    def postings(self, start: int, end: int) -> Postings:
        """Those of the parts whose keys are `keys[start:end]`."""
        unpacker, (first, skipped) = zstandard.ZstdDecompressor(), divmod(start, PARTS_PER_BLOCK)
        with self._refusing_damage():
            blocks = [self._part_block(unpacker, at) for at in range(first, (end - 1) // PARTS_PER_BLOCK + 1)]
            df, sizes, gaps = (np.concatenate(column, axis=-1) for column in zip(*blocks, strict=True))
            own, before = slice(skipped, skipped + end - start), int(sizes[:skipped].sum())
            df, sizes = df[own], sizes[own]
            # The sums wrap around at 32 bits, and the subtraction wraps them back.
            owners = from_planes(gaps[:, before : before + int(sizes.sum())]).cumsum(dtype=np.uint32)
            owners -= np.repeat(np.insert(owners, 0, 0)[sizes.cumsum() - sizes], sizes)
        return Postings(df, sizes, owners)

    def _part_block(self, unpacker: zstandard.ZstdDecompressor, at: int) -> tuple[Numbers, Numbers, NDArray[np.uint8]]:
        block = _unpacked(unpacker, self._part_blocks, self._part_offsets, at)
        count = min(PARTS_PER_BLOCK, len(self.keys) - at * PARTS_PER_BLOCK)
        numbers = numbers_in(block, 2 * count)
        return numbers[:count], numbers[count:], np.frombuffer(block, np.uint8, offset=8 * count).reshape(4, -1)

    def _term_block(self, unpacker: zstandard.ZstdDecompressor, at: int) -> tuple[bytes, bytes]:
        block = _unpacked(unpacker, self._term_blocks, self._term_offsets, at)
        count = min(TERMS_PER_BLOCK, len(self._codes) - at * TERMS_PER_BLOCK)
        return block[: 4 * count], block[4 * count :]


def _unpacked(unpacker: zstandard.ZstdDecompressor, blocks: memoryview, offsets: NDArray[np.uint64], at: int) -> bytes:
    frame = blocks[offsets[at] : offsets[at + 1]]
    if not 0 <= zstandard.frame_content_size(frame) <= LARGEST_BLOCK:
        raise ValueError
    return unpacker.decompress(frame)
