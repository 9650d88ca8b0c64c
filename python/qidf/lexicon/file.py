"""An open lexicon: its file as it is stored, and the view of it that searches use."""

from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import accumulate
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np
import orjson
from pydantic import ValidationError

from qidf.cluster.target import Index
from qidf.errors import QidfError
from qidf.lexicon import format1
from qidf.lexicon.arrays import Numbers
from qidf.lexicon.frames import Frames, OpenFile
from qidf.lexicon.handles import Handles
from qidf.lexicon.layout import FORMAT_VERSION, MAGIC, PREAMBLE, Header
from qidf.lexicon.scope import RecentValues, Scope, Shared, Terms
from qidf.lexicon.segment import Segment
from qidf.lexicon.table import Table

#: Bytes for the scopes that were used last, and for the lists and spellings that were read last.
SCOPES_ROOM, LISTS_ROOM = 32 * 2**20, 32 * 2**20
#: The base segments that are open. A refreshed file has the same one, which then takes no more memory or time.
_open_bases: WeakValueDictionary[tuple[Path, str], Segment] = WeakValueDictionary()


def alias_filter(name: str, indices: Sequence[Index]) -> str | None:
    """A digest of what the name hides of its indices. Empty if it hides nothing, and None if the role cannot tell."""
    limits = set()
    for index in indices:
        aliases = [index.aliases[one] for one in name.split(",") if one in index.aliases]
        if not aliases and not index.settings.get("index.uuid") and index.name not in name.split(","):
            return None
        limits |= {
            orjson.dumps([alias.get("filter"), alias.get("search_routing")], option=orjson.OPT_SORT_KEYS)
            for alias in aliases
            if alias.keys() & {"filter", "search_routing"}
        }
    return blake2b(b"".join(sorted(limits)), digest_size=8).hexdigest() if limits else ""


class LexiconFile:
    """Opening reads the header alone."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = file = OpenFile(path)
        if file.size < PREAMBLE.size or not (preamble := file.read(0, PREAMBLE.size)).startswith(MAGIC):
            raise QidfError(f"{path} is not a qidf lexicon. Make one with `qidf lexicon build`.")
        _, version, checksum, offset = PREAMBLE.unpack(preamble)
        self.format: int = version
        if version > FORMAT_VERSION:
            raise QidfError(f"A newer qidf wrote {path} (format {version}). Upgrade qidf, or build it again.")
        try:
            if version == 1:
                self.header = format1.read_header(file)
                return
            self.header = Header.model_validate_json(file.read(offset, file.size - offset, checksum))
        except ValidationError:
            raise file.damaged() from None
        if not version or not 1 <= len(self.header.segments) <= 2:
            raise file.damaged()

    @cached_property
    def segment_offsets(self) -> list[int]:
        """Where each segment starts, and where the last one ends."""
        return list(accumulate((info.bundle.size for info in self.header.segments), initial=PREAMBLE.size))

    @cached_property
    def segments(self) -> list[Segment]:
        """The base segment, and then that of the recent documents, if there is one."""
        if self.format == 1:
            return [format1.read_segment(self.file)]
        placed = zip(self.segment_offsets, self.header.segments, strict=False)
        return [Segment(Frames.of(self.file, start, info.bundle), info) for start, info in placed]

    @cached_property
    def deleted(self) -> Numbers:
        """The numbers of the documents that were deleted or rewritten after they were read."""
        if self.header.deleted is None:
            return np.zeros(0, np.uint32)
        return Frames.of(self.file, self.segment_offsets[-1], self.header.deleted).ascending("deleted")

    @cached_property
    def table(self) -> Table:
        rows = np.concatenate([segment.documents() for segment in self.segments])
        return Table(rows, b"".join(segment.ids() for segment in self.segments), self.deleted)

    def verify(self) -> None:
        """Check every byte."""
        for segment in self.segments:
            segment.frames.verify()
        _ = self.deleted

    def check(self, name: str, indices: Sequence[Index], fields: Sequence[str]) -> None:
        """Refuse an index, a field or a filtered alias that this lexicon was not built on."""
        header, read = self.header, {point.index for point in self.header.checkpoints}
        same = name == header.index
        if not same and read & {one.name for one in indices}:
            # The lexicon of a whole index serves any alias of it. That of a part serves only the same part.
            then = header.alias_filter
            if then is None and any(header.index in (one.name, *one.aliases) for one in indices):
                then = alias_filter(header.index, indices)
            same = then == "" or (then is not None and then == alias_filter(name, indices))
        if not same or header.field not in fields:
            raise QidfError(
                f"{self.path} is the lexicon of `{header.field}` in `{header.index}`, not of `{'`, `'.join(fields)}` "
                f"in `{name}`. Make one for that with `qidf lexicon build`."
            )

    def is_of_another_generation(self, indices: Sequence[Index]) -> bool:
        then, now = {p.uuid for p in self.header.checkpoints}, {one.settings.get("index.uuid") for one in indices}
        return None not in then | now and not then & now


class Lexicon(LexiconFile):
    """Opening checks the whole file, and loads what every search needs. Threads and forked processes can share it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.verify()
        if self.header.segments:
            base = path, self.header.segments[0].model_dump_json()
            self.segments[0].load(_open_bases.get(base))
            _open_bases[base] = self.segments[0]
        for recent in self.segments[1:]:
            recent.load()
        cache, table = RecentValues(LISTS_ROOM), self.table
        self._shared = Shared(self.header, self.segments, Terms(self.segments, cache), table, cache)
        self._whole, self._scopes = Scope(self._shared, None), RecentValues(SCOPES_ROOM)
        self._repo_numbers = {name: number for number, name in enumerate(self.header.repos) if name}
        self.handles = Handles(table, [point.index for point in self.header.checkpoints])
        # Now, so that no search waits for it.
        _ = table.by_revision if len(self.header.checkpoints) == 1 else None

    def scope(self, repos: Sequence[str] | None) -> Scope:
        """That of these repositories, or of the whole index if any of them is not known."""
        if not repos or any(name not in self._repo_numbers for name in repos):
            return self._whole
        numbers = tuple(sorted({self._repo_numbers[name] for name in repos}))
        if len(numbers) == len(self.header.repos):
            return self._whole
        scope: Scope | None = self._scopes.get(numbers)
        if scope is None:
            scope = Scope(self._shared, numbers)
            self._scopes.put(numbers, scope, scope.bytes)
        return scope
