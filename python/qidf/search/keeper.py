"""Keeping a searcher's snapshot current. Reading the index and opening the lexicon happen on other threads."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from more_itertools import chunked

from qidf.cluster.client import Cluster
from qidf.cluster.flow import Flow, run
from qidf.cluster.target import Index
from qidf.errors import QidfError
from qidf.lexicon.file import Lexicon
from qidf.memo import BackgroundJobs
from qidf.recommend.decision import from_index
from qidf.recommend.presets import Recipe
from qidf.recommend.profiling import profile_of
from qidf.search.field import SearchedField
from qidf.search.options import SearcherSettings
from qidf.search.snapshot import IndexDescription, IndexSnapshot
from qidf.statistics.vocabulary import common_words

log = logging.getLogger(__name__)
#: A search waits for a new lexicon of up to this many bytes, which opens in a few milliseconds.
AWAITED_LEXICON = 8 * 2**20
#: The automatic q is estimated again once the index has grown or shrunk by this factor.
NOTICEABLE_GROWTH = 1.25
#: A command or a short script never gets this far, and so costs the cluster nothing more.
LOOK_UPS_BEFORE_READING_AHEAD = 16
#: This many words hold all the words of 60 to 80 % of typed queries. Small requests leave room for searches between.
MOST_COMMON_WORDS, WORDS_AT_ONCE = 20_000, 1000
#: The name and the UUID of each index.
Identities = list[tuple[str, str | None]]
Result = TypeVar("Result")


class FileState(NamedTuple):
    """What changes whenever a file is written, replaced or made readable. All 0 for a missing file."""

    size: int = 0
    inode: int = 0
    modified: int = 0
    changed: int = 0

    @classmethod
    def of(cls, path: Path) -> "FileState":
        try:
            status = path.stat()
        except OSError:
            return cls()
        return cls(status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)


class AutomaticQ(NamedTuple):
    recipe: Recipe
    note: str
    #: The indices that it was estimated from, and how many documents they had.
    indices: Identities
    documents: int


class SnapshotKeeper(BackgroundJobs):
    """The only part of a searcher that sends requests itself. They carry the searcher's own credentials."""

    def __init__(self, cluster: Callable[[], Cluster], settings: SearcherSettings) -> None:
        """`cluster` is called where a flow runs, for a cluster that another thread can use."""
        super().__init__()
        self._cluster, self._settings = cluster, settings
        self._snapshot: IndexSnapshot | None = None
        #: The lexicon file when it was last opened, and the lexicon or why there is none.
        self._file: FileState | None = None
        self._opened: Lexicon | QidfError | None = None
        self._automatic: AutomaticQ | None = None
        #: By field. They outlast the caches, since they change little and take a sample to find.
        self._common_words: dict[str, tuple[Identities, list[str]]] = {}

    def current(self) -> Flow[IndexSnapshot]:
        if self._snapshot is None:
            yield self._start("first reading", self._read_first)
        elif time.monotonic() - self._snapshot.made >= self._settings.cache_seconds:
            self._publish(keep_caches=False)
            self._in_background("reading", partial(self._read_index, keep_caches=True))
        if self._snapshot and (path := self._settings.lexicon) and (file := FileState.of(path)) != self._file:
            opening = self._in_background("lexicon", self._reopen)
            if file.size <= AWAITED_LEXICON:
                yield opening
        assert self._snapshot is not None
        return self._snapshot

    def renew(self, outdated: IndexSnapshot) -> Flow[None]:
        """For a search that found the index to have changed, and must wait for what it is now."""
        if self._snapshot and self._snapshot.description is outdated.description:
            log.info("`%s` has changed, and is being read again.", outdated.name)
            yield self._start("renewal", partial(self._read_index, keep_caches=False))

    def replace_lexicon(self, failed: IndexSnapshot) -> Flow[bool]:
        """For a search whose lexicon could not be read. False unless the file has changed since it was opened."""
        path = self._settings.lexicon
        if path and FileState.of(path) != self._file:
            yield self._in_background("lexicon", self._reopen)
        return self._snapshot is not None and self._snapshot.lexicon is not failed.lexicon

    def automatic_q(self, snapshot: IndexSnapshot) -> Flow[AutomaticQ]:
        field = next(iter(snapshot.fields))
        indices, documents = _identities(snapshot.indices), field.documents

        def estimate(cluster: Cluster) -> AutomaticQ:
            profile = profile_of(replace(field.target, cluster=cluster))
            recipe = (decision := from_index(profile)).recipe
            given = "both as q and preset" if recipe.preset else "it as q"
            note = f"{recipe} was estimated from sampled documents. Pass {given} to skip that step."
            note = note if profile else decision.reason
            log.info(note)
            self._automatic = AutomaticQ(recipe, note, indices, documents)
            return self._automatic

        known = self._automatic
        # A count of 1 also stands for one that is not yet known.
        grown = known and documents > 1 and not 1 / NOTICEABLE_GROWTH < documents / known.documents < NOTICEABLE_GROWTH
        if known is None or known.indices != indices or grown:
            known = yield self._start("estimate", estimate)
        assert known is not None
        return known

    def read_ahead(self, field: SearchedField) -> None:
        """Once a searcher is in steady use, learn what makes new queries cheap: above all, the df of common words."""
        if field.is_read_ahead or field.frequencies.look_ups < LOOK_UPS_BEFORE_READING_AHEAD:
            return
        field.is_read_ahead, most = True, min(field.frequencies.cheap_terms, MOST_COMMON_WORDS)

        def learn_routings(cluster: Cluster) -> None:
            run(field.frequencies.learn_routings(), cluster.read)

        def read(cluster: Cluster) -> None:
            indices = _identities(field.target.indices)
            if self._common_words.get(field.name, (None,))[0] != indices:
                self._common_words[field.name] = indices, common_words(replace(field.target, cluster=cluster), most)
            for words in chunked(self._common_words[field.name][1], WORDS_AT_ONCE):
                if field.frequencies.cheap_terms:
                    run(field.frequencies.of(words), cluster.read)

        self._in_background(f"routing of {field.name}", learn_routings, logging.INFO)
        if most >= WORDS_AT_ONCE and field.analysis.is_standard:
            self._in_background(f"vocabulary of {field.name}", read, logging.INFO)

    def _start(self, name: str, work: Callable[[Cluster], Result]) -> Future[Result]:
        return self.start(name, partial(work, self._cluster()))

    def _in_background(self, name: str, work: Callable[[Cluster], None], level: int = logging.WARNING) -> Future[None]:
        def logged(cluster: Cluster) -> None:
            try:
                work(cluster)
            except QidfError as error:
                log.log(level, "The %s of `%s` failed, and searches go on: %s", name, self._settings.index, error)

        return self._start(name, logged)

    def _read_first(self, cluster: Cluster) -> None:
        if self._snapshot is None:
            self._open_lexicon()
            if self._settings.require_lexicon and isinstance(self._opened, QidfError):
                raise self._opened
            self._read_index(cluster, keep_caches=False)

    def _read_index(self, cluster: Cluster, keep_caches: bool) -> None:
        origin = self._opened.header if isinstance(self._opened, Lexicon) else None
        field = origin.field if origin else None
        if field is None and self._snapshot:
            field = self._snapshot.description.field
        self._publish(keep_caches, IndexDescription.read(cluster, self._settings, field, origin))

    def _open_lexicon(self) -> None:
        if path := self._settings.lexicon:
            # Read first, so that a change during the opening is noticed afterwards.
            file = FileState.of(path)
            try:
                self._opened = Lexicon(path)
            except QidfError as error:
                self._opened = error
            if self._snapshot:
                self._publish(keep_caches=True)
            self._file = file

    def _reopen(self, cluster: Cluster) -> None:
        self._open_lexicon()
        snapshot, opened = self._snapshot, self._opened
        assert snapshot is not None
        if isinstance(opened, Lexicon) and (snapshot.notes or not snapshot.lexicon):
            # It may have been built on an index, or a field, that the snapshot does not yet know.
            self._read_index(cluster, keep_caches=True)

    def _publish(self, keep_caches: bool, description: IndexDescription | None = None) -> None:
        with self.lock:
            before = self._snapshot
            if before and (description is None or (keep_caches and description == before.description)):
                description = before.description
            assert description is not None
            lexicon, notes = self._usable_lexicon(description)
            kept = before if before and keep_caches and description is before.description else None
            self._snapshot = IndexSnapshot(description, self._settings, lexicon, notes, kept)
        for note in set(notes) - set(before.notes if before else ()):
            log.info(note)

    def _usable_lexicon(self, description: IndexDescription) -> tuple[Lexicon | None, list[str]]:
        opened, settings = self._opened, self._settings
        if isinstance(opened, Lexicon):
            try:
                opened.check(settings.index, description.indices, list(settings.fields) or [description.field])
            except QidfError as error:
                if settings.require_lexicon and self._snapshot is None:
                    raise
                opened = error
        if not isinstance(opened, Lexicon):
            return None, [f"Searching without the lexicon. {opened}"] if opened else []
        if opened.is_of_another_generation(description.indices):
            return opened, [
                f"`{settings.index}` was replaced after {opened.path} was built. Run `qidf lexicon refresh`."
            ]
        return opened, []


def _identities(indices: list[Index]) -> Identities:
    return [(index.name, index.settings.get("index.uuid")) for index in indices]
