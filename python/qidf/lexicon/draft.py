"""A lexicon in the making. What outgrows memory goes to disk as segments, which are merged at the end."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from qidf import progress
from qidf.lexicon.arrays import Integers
from qidf.lexicon.counting import Document, counted
from qidf.lexicon.file import LexiconFile
from qidf.lexicon.frames import BundleWriter, Frames, OpenFile
from qidf.lexicon.layout import FORMAT_VERSION, LEXICON, MAGIC, PREAMBLE, Checkpoint, Header, Origin, SegmentInfo
from qidf.lexicon.merging import merged
from qidf.lexicon.segment import Segment, write_segment
from qidf.lexicon.tally import Tally
from qidf.outputs import replacing
from qidf.text.tokenizer import Tokenizer

#: Counting this many takes up to 1.2 GiB.
SEGMENT_TERMS = 3_000_000
#: The recent segment, which every refresh rewrites, joins the base once it has this share of the base's rows.
RECENT_SHARE = 0.05


class Draft:
    def __init__(self, folder: Path, stack: ExitStack, checkpoints: list[Checkpoint], old: LexiconFile | None) -> None:
        """`old` is the lexicon that this one adds to. `stack` closes the files that are opened in `folder`."""
        self._folder, self._stack, self._checkpoints, self._old = folder, stack, list(checkpoints), old
        self._repo_numbers = {name: number for number, name in enumerate(old.header.repos if old else ())}
        self._tally = Tally(self._repo_numbers)
        self._spilled: list[Segment] = []
        self._live = old.table.live.copy() if old else np.zeros(0, np.bool_)
        self._documents, self._words = (old.header.documents, old.header.words) if old else (0, 0)
        self._terms = sum(info.terms for info in old.header.segments) if old else 0

    @property
    def documents(self) -> int:
        return self._documents + self._tally.documents

    @property
    def terms(self) -> int:
        """A term counts once in each segment that has it."""
        return self._terms + self._tally.terms

    @property
    def is_empty(self) -> bool:
        return not (self._old or self._tally.keys or any(segment.info.parts for segment in self._spilled))

    def add(
        self, pages: Iterable[tuple[Sequence[Document], Tokenizer]], characters: float = 0
    ) -> Generator[None, None, None]:
        """Count pages, each of one shard, that have about so many characters in all.

        Yields after each megabyte or so, for the caller to check the limits and to show progress.
        """
        with closing(counted(pages, characters)) as batches:
            for documents, counts in batches:
                yield from self._tally.add(documents, counts)
                newest = max(documents, key=lambda document: document.revision)
                revisions = [document.revision for document in documents]
                self._checkpoints[newest.shard] = self._checkpoints[newest.shard].after(revisions, newest.id)
                if self._tally.size >= SEGMENT_TERMS:
                    self._spill()
        yield

    def delete(self, numbers: Integers) -> None:
        """Forget these documents of the old lexicon. This comes before any are added."""
        assert self._old
        table, self._live[numbers] = self._old.table, False
        for shard in np.unique(table.shard[numbers]).tolist():
            left = np.flatnonzero(self._live & (table.shard == shard))
            revisions, point = table.revision[left], self._checkpoints[shard]
            point = Checkpoint(index=point.index, uuid=point.uuid, shard=point.shard)
            if len(left):
                point = point.after(revisions.tolist(), table.ids([left[revisions.argmax()]])[0])
            self._checkpoints[shard] = point

    def _spill(self) -> None:
        tally, self._tally = self._tally, Tally(self._repo_numbers)
        self._documents, self._words = self._documents + tally.documents, self._words + tally.words
        self._terms += tally.terms
        if tally.documents:
            with (path := self._folder / str(len(self._spilled))).open("wb") as file:
                info = write_segment(file, tally.contents(), self._documents)
            self._stack.callback((opened := OpenFile(path)).close)
            self._spilled.append(Segment(Frames.of(opened, 0, info.bundle), info))

    def write(self, file: BinaryIO, origin: Origin) -> None:
        documents, words = self.documents, self._words + self._tally.words
        file.seek(PREAMBLE.size)
        segments, live = self._write_segments(file)
        writer = BundleWriter(file)
        writer.ascending("deleted", np.flatnonzero(~live).astype(np.uint32))
        header = Header(
            **{name: getattr(origin, name) for name in Origin.model_fields},
            built_at=datetime.now(UTC),
            checkpoints=self._checkpoints,
            documents=documents,
            words=words,
            repos=list(self._repo_numbers),
            segments=segments,
            deleted=writer.finish(),
        )
        offset = file.tell()
        file.write(text := header.model_dump_json().encode())
        file.seek(0)
        file.write(PREAMBLE.pack(MAGIC, FORMAT_VERSION, crc32(text), offset))

    def _write_segments(self, file: BinaryIO) -> tuple[list[SegmentInfo], NDArray[np.bool_]]:
        """Returns them, and which rows of the first are live. The second has no others."""
        old, documents = self._old, self.documents
        if not old and not self._spilled:
            with progress.task("Writing the lexicon"):
                return [write_segment(file, self._tally.contents(), documents)], self._live
        self._spill()
        segments, base = [*(old.segments if old else ()), *self._spilled], None
        live = np.concatenate((self._live, np.ones(sum(one.info.rows for one in self._spilled), np.bool_)))
        kept, kept_live = [], live[:0]
        if old and np.count_nonzero(live[(rows := segments[0].info.rows) :]) <= RECENT_SHARE * rows:
            base, kept, kept_live, live = segments.pop(0), old.header.segments[:1], live[:rows], live[rows:]
            base.frames.verify()
            file.writelines(old.file.chunks(*old.segment_offsets[:2]))
        if segments:
            with progress.task("Merging", sum(one.info.terms + one.info.parts for one in segments)) as advance:
                kept.append(write_segment(file, merged(segments, live, advance), documents, base))
        return kept, kept_live


@contextmanager
def drafting(
    output: Path, origin: Origin, checkpoints: list[Checkpoint], old: LexiconFile | None = None
) -> Iterator[Draft]:
    """A draft that replaces `output` in one step once it is whole, and otherwise leaves no trace. It closes `old`."""
    # The files are closed before the rename, since Windows cannot replace or delete one that is open.
    with replacing(output, LEXICON) as path, ExitStack() as stack:
        if old:
            stack.callback(old.file.close)
        yield (draft := Draft(path.parent, stack, checkpoints, old))
        with path.open("wb") as file:
            draft.write(file, origin)
