"""Building a lexicon in one read-only pass over an index."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel

from qidf import progress
from qidf.cluster.client import connect
from qidf.cluster.locations import LocationFields
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.lexicon.draft import Draft, drafting
from qidf.lexicon.file import LexiconFile, alias_filter
from qidf.lexicon.layout import LEXICON, Origin
from qidf.lexicon.reading import Selection, ShardReader, unread_shards
from qidf.outputs import check_output
from qidf.statistics.random_order import sampled_texts

#: Merging this many takes about 2 GiB.
MOST_TERMS = 50_000_000
SAMPLED_DOCUMENTS = 100


class LexiconSummary(BaseModel):
    path: Path
    index: str
    field: str
    path_field: str | None
    repo_field: str | None
    line_field: str | None
    #: The documents that this run read, and whether those were all of them.
    read: int
    full_scan: bool
    #: Why a refresh read them all.
    reason: str | None = None
    #: The documents that this run found deleted or rewritten.
    removed: int
    #: The documents that have the field now, and the share of those counted that were since deleted or rewritten.
    documents: int
    outdated: float
    terms: int
    #: A part counts once in each of the file's two segments that has it.
    parts: int
    bytes: int

    @classmethod
    def of(cls, lexicon: LexiconFile, read: int = 0, removed: int = 0, full_scan: bool = False) -> "LexiconSummary":
        header = lexicon.header
        return cls(
            **header.model_dump(include={"index", "field", "path_field", "repo_field", "line_field"}),
            path=lexicon.path,
            read=read,
            full_scan=full_scan,
            removed=removed,
            documents=header.live_documents,
            outdated=1 - header.live_documents / header.documents,
            terms=sum(info.new_terms for info in header.segments),
            parts=sum(info.parts for info in header.segments),
            bytes=lexicon.file.size,
        )


class VocabularyLimit:
    """Refuses once the limit is passed, or once the vocabulary's growth leaves no doubt that it will be."""

    def __init__(self, most: int, documents: int, name: str) -> None:
        self._most, self._documents, self._name = most, documents, name
        self._earlier = (0, 0)

    def check(self, read: int, size: int) -> None:
        expected = 0.0
        if read >= 2 * self._earlier[0] and read:
            if self._earlier[1] >= self._most / 8:
                # Heaps' law: a vocabulary grows as a power of the text, here taken from the last doubling.
                power = math.log(size / self._earlier[1]) / math.log(read / self._earlier[0])
                expected = size * (self._documents / read) ** min(power, 1)
            self._earlier = (read, size)
        if size > self._most or expected > 3 * self._most:
            raise QidfError(
                f"`{self._name}` has too many distinct terms: {size:,} in its first {read:,} of "
                f"{self._documents:,} documents, and the limit is {self._most:,}. Build on an alias that filters out "
                "generated files and data, or raise --max-terms: each million takes about 40 MiB."
            )


def take_in(
    reader: ShardReader, draft: Draft, wanted: Sequence[Selection], mean_characters: float, max_terms: int
) -> int:
    """Count the documents into the draft. Returns how many there were."""
    total, before = sum(selection.documents for selection in wanted), draft.documents
    limit = VocabularyLimit(max_terms, before + total, reader.target.name)
    shown = before
    with (
        progress.task("Reading documents", total) as advance,
        closing(reader.pages(wanted, mean_characters)) as pages,
        closing(
            draft.add(((page, reader.tokenizer(page[0].shard)) for page in pages), total * mean_characters)
        ) as steps,
    ):
        for _ in steps:
            limit.check(draft.documents, draft.terms)
            advance(draft.documents - shown)
            shown = draft.documents
    return draft.documents - before


def _no_text(target: Target) -> QidfError:
    return QidfError(
        f"The documents of `{target.name}` show no words in `{target.field}`. A lexicon needs the field's text in "
        "`_source`. Choose another --field, or search without a lexicon."
    )


def build(target: Target, locations: LocationFields, output: Path, max_terms: int) -> LexiconSummary:
    locations = replace(locations, first_line=1).checked_against_documents(target)
    reader = ShardReader(target, locations, unread_shards(target), target.has_sequence_numbers)
    if not (wanted := reader.everything()):
        raise target.why_empty()
    sample = list(map(len, sampled_texts(target, SAMPLED_DOCUMENTS)))
    if not any(sample) and (not sample or len(sample) == SAMPLED_DOCUMENTS):
        raise _no_text(target)
    origin = Origin(
        index=target.name,
        field=target.field,
        tokenizer=reader.tokenizer(wanted[0].shard),
        path_field=locations.path,
        repo_field=locations.repo,
        line_field=locations.line,
        first_line=locations.first_line,
        alias_filter=alias_filter(target.name, target.indices),
        by_sequence_number=reader.by_sequence_number,
    )
    with drafting(output, origin, reader.checkpoints) as draft:
        read = take_in(reader, draft, wanted, fmean(sample), max_terms)
        if draft.is_empty:
            raise _no_text(target)
    return LexiconSummary.of(LexiconFile(output), read, full_scan=True)


def build_lexicon(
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
    """Read every document of `index`, and write the lexicon of its `field` to `output`.

    The fields that hold a document's path, repository and first line are detected unless they are named.
    """
    check_output(output, LEXICON)
    target = Target.where_mapped(connect(cluster), index, field)
    return build(target, LocationFields.detect(target, path_field, repo_field, line_field), Path(output), max_terms)
