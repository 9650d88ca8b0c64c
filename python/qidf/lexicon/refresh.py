"""Bringing a lexicon up to date, at a cost that follows what has changed."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from qidf.cluster.client import Cluster, connect
from qidf.cluster.target import Target, describe_readable
from qidf.lexicon.build import MOST_TERMS, LexiconSummary, build, take_in
from qidf.lexicon.changes import changed_shards, find_changes, was_made_again
from qidf.lexicon.draft import drafting
from qidf.lexicon.file import LexiconFile, alias_filter
from qidf.lexicon.layout import FORMAT_VERSION, LEXICON
from qidf.lexicon.reading import ShardReader, unread_shards
from qidf.outputs import check_output

#: A build is due once this share of what a lexicon counts has been deleted or rewritten.
REBUILD_FROM = 0.3
CHARACTERS_PER_WORD = 10


class Refresh:
    """A lexicon's file beside its index as that is now."""

    def __init__(
        self,
        cluster: Cluster,
        index: str,
        path: Path,
        field: str | None,
        path_field: str | None,
        repo_field: str | None,
        line_field: str | None,
    ) -> None:
        self._lexicon = lexicon = LexiconFile(path)
        header, indices = lexicon.header, describe_readable(cluster, index)
        lexicon.check(index, indices, [field or header.field])
        target = Target.where_mapped(cluster, index, header.field, indices)
        locations = header.locations(target, path_field, repo_field, line_field)
        checkpoints = list(header.checkpoints)
        if added := {one.name for one in target.indices} - {point.index for point in checkpoints}:
            checkpoints += [point for point in unread_shards(target) if point.index in added]
        locations = replace(locations, first_line=header.first_line)
        self._reader = ShardReader(target, locations, checkpoints, header.by_sequence_number)

    def is_needless(self) -> bool:
        """Whether a few small requests show that nothing has changed. Without sequence numbers, they cannot."""
        reader = self._reader
        if self._why_rebuild() or not reader.by_sequence_number:
            return False
        return not changed_shards(reader) and not was_made_again(reader, self._lexicon)

    def _why_rebuild(self) -> str | None:
        header, target, locations = self._lexicon.header, self._reader.target, self._reader.locations
        uuids = {index.name: index.settings.get("index.uuid") for index in target.indices}
        if self._lexicon.format < FORMAT_VERSION:
            return "The lexicon was of an older format"
        if target.name != header.index:
            return f"The lexicon was built through another name, `{header.index}`"
        if any(point.index not in uuids or _differ(point.uuid, uuids[point.index]) for point in header.checkpoints):
            return f"`{target.name}` is not the index that was read before"
        if _differ(header.alias_filter, alias_filter(target.name, target.indices)):
            return f"The filter of `{target.name}` has changed"
        if (locations.path, locations.repo, locations.line) != (
            header.path_field,
            header.repo_field,
            header.line_field,
        ):
            return "The path, repository or line field has changed"
        return None

    def run(self, max_terms: int) -> LexiconSummary:
        lexicon, reader = self._lexicon, self._reader
        path, header, reason = lexicon.path, lexicon.header, self._why_rebuild()
        check_output(path, LEXICON)
        if not reason and was_made_again(reader, lexicon):
            reason = f"`{header.index}` was made again"
        if reason:
            lexicon.file.close()
            return build(reader.target, reader.locations, path, max_terms).model_copy(update={"reason": reason})
        changes = find_changes(reader, lexicon)
        if not (changes.unread or len(changes.deleted)):
            return LexiconSummary.of(lexicon)
        mean_characters = CHARACTERS_PER_WORD * header.words / header.documents
        with drafting(path, header, reader.checkpoints, lexicon) as draft:
            draft.delete(changes.deleted)
            read = take_in(reader, draft, changes.unread, mean_characters, max_terms)
        return LexiconSummary.of(LexiconFile(path), read=read, removed=len(changes.deleted))


def refresh_lexicon(
    cluster: object,
    index: str,
    output: str | PathLike[str],
    field: str | None = None,
    *,
    path_field: str | None = None,
    repo_field: str | None = None,
    line_field: str | None = None,
    max_terms: int = MOST_TERMS,
) -> LexiconSummary:
    """Add new and rewritten documents to the lexicon at `output`, and drop deleted ones.

    The whole index is read if it was replaced, if its alias's filter changed, or if the lexicon is of an older format.
    """
    return Refresh(connect(cluster), index, Path(output), field, path_field, repo_field, line_field).run(max_terms)


def _differ(then: str | None, now: str | None) -> bool:
    """None stands for what a role could not see."""
    return then is not None and now is not None and then != now
