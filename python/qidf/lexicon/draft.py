"""A lexicon in the making. What outgrows memory goes to disk as segments, which are merged at the end."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from qidf import progress
from qidf.errors import QidfError
from qidf.lexicon.file import Lexicon
from qidf.lexicon.layout import Checkpoint, Header
from qidf.lexicon.merging import merged
from qidf.lexicon.tally import Tally
from qidf.lexicon.tokenizer import Tokenizer
from qidf.lexicon.writing import write

#: Counting this many takes up to 1.2 GiB.
SEGMENT_TERMS = 3_000_000


def writable(output: Path) -> Path:
    """Where to write, checked before the work. A link is followed, since the rename would replace it."""
    place = output.resolve()
    if place.exists() and not place.is_file():
        raise QidfError(f"{output} is not an ordinary file. Choose another --output.")
    if not place.parent.is_dir() or not os.access(place.parent, os.W_OK):
        raise QidfError(f"The folder of {output} does not exist, or cannot be written to. Choose another --output.")
    return place


class Draft:
    def __init__(self, folder: Path, index: str, field: str, tokenizer: Tokenizer) -> None:
        self._folder, self._index, self._field = folder, index, field
        self._tally = Tally(tokenizer)
        self._segments: list[Lexicon] = []
        self._documents = self._words = self._terms = 0

    @property
    def documents(self) -> int:
        return self._documents + self._tally.documents

    @property
    def terms(self) -> int:
        """A term counts once in each segment that has it."""
        return self._terms + self._tally.size

    @property
    def is_empty(self) -> bool:
        return not (self._segments or self._tally.keys)

    def include(self, lexicon: Lexicon) -> None:
        self._segments.append(lexicon)
        self._documents += lexicon.header.documents
        self._words += lexicon.header.words
        self._terms += lexicon.term_count

    def add(self, texts: Sequence[str]) -> Iterator[None]:
        """Count documents. Yields after each megabyte or so, for the caller to check the limits."""
        yield from self._tally.add(texts)
        if self._tally.size >= SEGMENT_TERMS:
            self._spill()

    def finish(self, checkpoints: list[Checkpoint]) -> Path:
        """Write the whole lexicon, in the draft's folder."""
        path, header = self._folder / "whole", self._header(checkpoints)
        if not self._segments:
            with progress.task("Writing the lexicon"):
                write(path, self._tally.contents(), header)
            return path
        self._spill()
        # Let go of on return: Windows cannot replace or delete a file that is mapped.
        segments, self._segments = self._segments, []
        with progress.task("Merging", sum(one.term_count + len(one.keys) for one in segments)) as advance:
            write(path, merged(segments, advance), header)
        return path

    def _header(self, checkpoints: list[Checkpoint]) -> Header:
        return Header(
            index=self._index,
            field=self._field,
            tokenizer=self._tally.tokenizer,
            built_at=datetime.now(UTC),
            checkpoints=checkpoints,
            documents=self.documents,
            words=self._words + self._tally.words,
            sections=(0, 0, 0, 0, 0, 0),
        )

    def _spill(self) -> None:
        tally, terms = self._tally, self.terms
        # A term without parts can never be looked up.
        if tally.keys:
            write(path := self._folder / str(len(self._segments)), tally.contents(), self._header([]))
            self._segments.append(Lexicon(path))
        self._documents, self._words, self._terms = self.documents, self._words + tally.words, terms
        self._tally = Tally(tally.tokenizer)


@contextmanager
def drafting(
    output: Path, index: str, field: str, tokenizer: Tokenizer, checkpoints: list[Checkpoint]
) -> Iterator[Draft]:
    """A draft that replaces `output` in one step once it is whole, and otherwise leaves no trace."""
    place = writable(output)
    # Beside the output, because a rename cannot cross file systems, and the system's temporary folder may be memory.
    with tempfile.TemporaryDirectory(prefix=".qidf-lexicon-", dir=place.parent, ignore_cleanup_errors=True) as folder:
        yield (draft := Draft(Path(folder), index, field, tokenizer))
        draft.finish(checkpoints).replace(place)
