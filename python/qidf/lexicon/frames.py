"""Compressed frames in a file, each checked as it is read.

The file is not mapped into memory, where a truncation would kill the process. The checksums are kept in memory, so a
frame of another file that was copied over this one never passes for its own.
"""

import os
import threading
import weakref
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO
from zlib import crc32

import numpy as np
import zstandard
from more_itertools import spy
from numpy.typing import DTypeLike, NDArray

from qidf.errors import QidfError
from qidf.lexicon.arrays import Integers, Numbers, from_planes, gaps, planes
from qidf.lexicon.layout import Bundle

LARGEST_FRAME = 2**30
VALUES_PER_FRAME = 2**18
COPY_BYTES = 2**22
LEVEL = 5
DICTIONARY_BYTES, FEWEST_SAMPLES, FRAMES_IN_VIEW = 8192, 200, 16_384


class DamagedLexiconError(QidfError):
    """The file is not as it was written, or no longer the one that was opened."""


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class OpenFile:
    """Reads name their offset, so threads and forked processes can share the descriptor."""

    def __init__(self, path: Path) -> None:
        self.path, self._absolute = path, path.absolute()
        if not path.is_file():
            raise QidfError(f"There is no lexicon file at {path}. Make one with `qidf lexicon build`.")
        try:
            self._descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        except OSError as error:
            raise QidfError(f"Cannot read {path}: {error.strerror}. A lexicon is made for its owner alone.") from None
        self.close = weakref.finalize(self, os.close, self._descriptor)
        status = os.fstat(self._descriptor)
        self.size, self._identity, self._seeking = status.st_size, _identity(status), threading.Lock()

    def changed(self) -> bool:
        """Whether the path now leads to other contents. A missing file offers nothing newer, so it does not count."""
        try:
            return _identity(self._absolute.stat()) != self._identity
        except OSError:
            return False

    def damaged(self) -> DamagedLexiconError:
        if self.changed():
            return DamagedLexiconError(
                f"The lexicon {self.path} was overwritten while it was open. Open it again. To replace a lexicon "
                "that is in use, rename the new file onto it."
            )
        return DamagedLexiconError(f"The lexicon {self.path} is damaged. Make it again with `qidf lexicon build`.")

    def read(self, offset: int, size: int, checksum: int | None = None) -> bytes:
        if not 0 <= offset <= offset + size <= self.size:
            raise self.damaged()
        try:
            if hasattr(os, "pread"):
                data = os.pread(self._descriptor, size, offset)
            else:  # Windows, which has no fork either.
                with self._seeking:
                    os.lseek(self._descriptor, offset, os.SEEK_SET)
                    data = os.read(self._descriptor, size)
        except OSError as error:
            raise DamagedLexiconError(f"Cannot read {self.path}: {error.strerror}. Open it again.") from None
        if len(data) != size or (checksum is not None and crc32(data) != checksum):
            raise self.damaged()
        return data

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        return (self.read(at, min(COPY_BYTES, end - at)) for at in range(start, end, COPY_BYTES))


class _Decompressor(threading.local):
    """A decompressor holds state, so each thread gets its own."""

    def __init__(self, dictionary: bytes = b"") -> None:
        self._decompress = zstandard.ZstdDecompressor(zstandard.ZstdCompressionDict(dictionary)).decompress

    def __call__(self, file: OpenFile, frame: bytes) -> bytes:
        try:
            if 0 <= zstandard.frame_content_size(frame) <= LARGEST_FRAME:
                return self._decompress(frame)
        except zstandard.ZstdError:
            pass
        raise file.damaged()


_decompressed = _Decompressor()


class Frames:
    """The frames of one bundle. Frame n runs from `offsets[n]` to `offsets[n + 1]` in the file."""

    def __init__(
        self, file: OpenFile, offsets: Integers, checksums: Numbers, sections: dict[str, tuple[int, int]]
    ) -> None:
        self.file, self.sections = file, sections
        self._offsets, self._checksums = offsets, checksums
        self._decompressors: dict[str, _Decompressor] = {}

    @classmethod
    def of(cls, file: OpenFile, start: int, bundle: Bundle) -> "Frames":
        size = bundle.directory_size
        directory = file.read(start + bundle.size - size, size, bundle.directory_checksum)
        sizes, checksums = np.split(from_planes(_decompressed(file, directory)), 2)
        offsets = np.concatenate(([0], sizes.cumsum(dtype=np.int64))) + start
        return cls(file, offsets, checksums.copy(), bundle.sections)

    def frame(self, section: str, number: int) -> bytes:
        at = self.sections[section][0] + number
        start, end = self._offsets.item(at), self._offsets.item(at + 1)
        if (decompressed := self._decompressors.get(section)) is None:
            trained = (name := f"{section} dictionary") in self.sections
            decompressed = self._decompressors[section] = (
                _Decompressor(self.frame(name, 0)) if trained else _decompressed
            )
        return decompressed(self.file, self.file.read(start, end - start, self._checksums.item(at)))

    def each(self, section: str) -> Iterator[bytes]:
        first, end = self.sections[section]
        return (self.frame(section, number) for number in range(end - first))

    def array(self, section: str, dtype: DTypeLike = "<u4") -> NDArray[Any]:
        # Grown in place: joining the frames' arrays would take twice the memory.
        data = bytearray()
        for frame in self.each(section):
            data += from_planes(frame, dtype).view(np.uint8).data
        return np.frombuffer(data, dtype)

    def ascending(self, section: str) -> Numbers:
        values: Numbers = self.array(section)
        return np.cumsum(values, dtype=np.uint32, out=values)

    def verify(self) -> None:
        """Check every frame, and unpack none."""
        at, offsets = 0, self._offsets
        while at < len(self._checksums):
            end = max(int(offsets.searchsorted(offsets[at] + COPY_BYTES, "right")) - 1, at + 1)
            cuts = (offsets[at : end + 1] - offsets[at]).tolist()
            data = memoryview(self.file.read(offsets.item(at), cuts[-1]))
            if list(map(crc32, map(data.__getitem__, map(slice, cuts, cuts[1:])))) != self._checksums[at:end].tolist():
                raise self.file.damaged()
            at = end


class BundleWriter:
    """Appends one bundle to a file, a section at a time."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._compress = file, zstandard.ZstdCompressor(LEVEL).compress
        self._sizes, self._checksums = array("I"), array("I")
        self._sections: dict[str, tuple[int, int]] = {}

    def frames(self, section: str, frames: Iterable[bytes]) -> None:
        self._write(section, map(self._compress, frames))

    def small_frames(self, section: str, frames: Iterable[bytes]) -> None:
        """As `frames`, with a dictionary trained on the first of them. That makes text an eighth smaller."""
        first, frames = spy(frames, FRAMES_IN_VIEW)
        compress = self._compress
        if len(first) >= FEWEST_SAMPLES:
            # Training fails on samples that are too much alike, and those compress well as they are.
            with suppress(zstandard.ZstdError):
                samples = first[:: len(first) // FEWEST_SAMPLES]
                dictionary = zstandard.train_dictionary(DICTIONARY_BYTES, [*samples], k=200, d=6, level=LEVEL)
                compress = zstandard.ZstdCompressor(LEVEL, dictionary, write_dict_id=False).compress
                self.frames(f"{section} dictionary", [dictionary.as_bytes()])
        self._write(section, map(compress, frames))

    def _write(self, section: str, compressed: Iterable[bytes]) -> None:
        first = len(self._sizes)
        for frame in compressed:
            self._sizes.append(self._file.write(frame))
            self._checksums.append(crc32(frame))
        self._sections[section] = first, len(self._sizes)

    def array(self, section: str, values: NDArray[Any]) -> None:
        starts = range(0, len(values), VALUES_PER_FRAME)
        self.frames(section, (planes(values[at : at + VALUES_PER_FRAME]) for at in starts))

    def ascending(self, section: str, values: Numbers) -> None:
        self.array(section, gaps(values))

    def finish(self) -> Bundle:
        directory = self._compress(planes(np.array(self._sizes + self._checksums, np.uint32)))
        return Bundle(
            size=sum(self._sizes) + self._file.write(directory),
            directory_size=len(directory),
            directory_checksum=crc32(directory),
            sections=self._sections,
        )
