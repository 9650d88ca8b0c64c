"""The lexicon file, format 2. It holds JSON and arrays of little-endian numbers, so loading it runs no code.

    preamble   magic, format version, CRC-32 of the header, the header's offset
    bundles    the base segment; the segment of recent documents, if any; the numbers of deleted documents, if any
    header     JSON, to the end of the file

A bundle is a run of zstd frames in named sections, and then a directory of each frame's size and CRC-32 (frames.py).
Its offsets count from its own start, so a refresh copies it as it is. A section `NAME dictionary` holds the zstd
dictionary of the section `NAME`. segment.py lists a segment's sections.
"""

import struct
from datetime import datetime

from pydantic import BaseModel, Field

from qidf.cluster.locations import LocationFields, can_be_read
from qidf.cluster.target import Target
from qidf.outputs import FileKind
from qidf.text.tokenizer import Tokenizer

MAGIC = b"qidf-lex"
FORMAT_VERSION = 2
PREAMBLE = struct.Struct("<8sIIQ")
LEXICON = FileKind("a qidf lexicon", lambda head: head.startswith(MAGIC), private=True)


class Checkpoint(BaseModel, frozen=True):
    """What the lexicon holds of one shard."""

    index: str
    #: None where the role may not read settings.
    uuid: str | None
    #: None for the whole index: where it is the only shard, or the host cannot search one shard alone.
    shard: int | None
    #: How many live documents, the sum of their revisions, the highest of those, and the id that has it.
    documents: int = 0
    revision_sum: int = 0
    highest: int = -1
    newest: str | None = None

    def after(self, revisions: list[int], newest: str) -> "Checkpoint":
        """With more documents, of which `newest` has the highest revision."""
        sums = {"documents": self.documents + len(revisions), "revision_sum": self.revision_sum + sum(revisions)}
        latest = {"highest": max(revisions), "newest": newest} if max(revisions) > self.highest else {}
        return self.model_copy(update=sums | latest)


class Bundle(BaseModel, frozen=True):
    """Its length in bytes, and its directory's length and CRC-32. By name: a section's first frame, and its end."""

    size: int = Field(ge=0)
    directory_size: int = Field(ge=0)
    directory_checksum: int
    sections: dict[str, tuple[int, int]]


class SegmentInfo(BaseModel, frozen=True):
    bundle: Bundle
    terms: int
    #: Those that the base segment lacks.
    new_terms: int
    parts: int
    #: The rows of its table of documents, deleted ones included.
    rows: int


class Origin(BaseModel, frozen=True):
    """What a lexicon is built from, and how that is read."""

    index: str
    field: str
    #: That of the first index with documents.
    tokenizer: Tokenizer
    path_field: str | None = None
    repo_field: str | None = None
    line_field: str | None = None
    #: What the line field holds for a file's first line: 0 or 1.
    first_line: int = 1
    #: A digest of the alias's filter and routing. Empty where there is none, and None where the role cannot see it.
    alias_filter: str | None = None
    #: A document's revision is its `_seq_no`, or its `_version` where the index bars sequence numbers.
    by_sequence_number: bool = True

    def locations(self, target: Target, *named: str | None) -> LocationFields:
        """The path, repository and line fields that are named now, or else those recorded, if the index has them."""
        usual, recorded = LocationFields.detect(target), (self.path_field, self.repo_field, self.line_field)
        rows = zip(named, recorded, (usual.path, usual.repo, usual.line), strict=True)
        kept = (
            now or (then if then and then != found and can_be_read(target, then) else None) for now, then, found in rows
        )
        return LocationFields.detect(target, *kept)


class Header(Origin, frozen=True):
    built_at: datetime
    checkpoints: list[Checkpoint]
    #: Every version of a document that was ever read counts, as it does in each df.
    documents: int = Field(gt=0)
    words: int = Field(gt=0)
    #: A repository's number is its place here. Documents that name none have the empty name.
    repos: list[str] = []
    segments: list[SegmentInfo] = []
    deleted: Bundle | None = None

    @property
    def live_documents(self) -> int:
        return sum(point.documents for point in self.checkpoints)
