"""Building a lexicon in one read-only pass over an index."""

import math
from collections.abc import Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel

from qidf import progress
from qidf.cluster.client import connect
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.lexicon.draft import Draft, drafting, writable
from qidf.lexicon.file import Lexicon
from qidf.lexicon.reading import Stretch, pages, stretches
from qidf.lexicon.tokenizer import Tokenizer
from qidf.statistics.shuffled import sampled_texts

#: Merging this many takes about 2 GiB.
MOST_TERMS = 50_000_000
SAMPLED_DOCUMENTS = 100


class LexiconSummary(BaseModel):
    path: Path
    index: str
    field: str
    #: The documents that this run read, and whether those were all of them.
    read: int
    full_scan: bool
    #: The documents that have the field now, and the share of those counted that were since deleted or rewritten.
    documents: int
    outdated: float
    terms: int
    parts: int
    bytes: int

    @classmethod
    def of(cls, lexicon: Lexicon, read: int, full_scan: bool, documents: int) -> "LexiconSummary":
        header = lexicon.header
        return cls(
            path=lexicon.path,
            index=header.index,
            field=header.field,
            read=read,
            full_scan=full_scan,
            documents=documents,
            outdated=max(0.0, 1 - documents / header.documents),
            terms=lexicon.term_count,
            parts=len(lexicon.keys),
            bytes=lexicon.path.stat().st_size,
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


def take_in(target: Target, draft: Draft, wanted: Sequence[Stretch], max_terms: int) -> int:
    """Count the documents into the draft. Returns how many there were."""
    total, before = sum(stretch.documents for stretch in wanted), draft.documents
    sample = list(map(len, sampled_texts(target, SAMPLED_DOCUMENTS)))
    if not any(sample) and (total > len(sample) == SAMPLED_DOCUMENTS):
        raise _no_text(target)
    limit = VocabularyLimit(max_terms, before + total, target.name)
    with (
        progress.task("Reading documents", total) as advance,
        closing(pages(target, wanted, fmean(sample or [0]))) as read,
    ):
        for page in read:
            for _ in draft.add(page):
                limit.check(draft.documents, draft.terms)
            advance(len(page))
    if draft.is_empty:
        raise _no_text(target)
    return draft.documents - before


def _no_text(target: Target) -> QidfError:
    return QidfError(
        f"The documents of `{target.name}` show no words in `{target.field}`. A lexicon needs the field's text in "
        "`_source`. Choose another --field, or search without a lexicon."
    )


def build_lexicon(
    cluster: object, index: str, output: str | PathLike[str], field: str | None = None, *, max_terms: int = MOST_TERMS
) -> LexiconSummary:
    """Read every document of `index`, and write the lexicon of its `field` to `output`."""
    writable(Path(output))
    target = Target.resolve(connect(cluster), index, field)
    wanted = stretches(target)
    if not any(stretch.documents for stretch in wanted):
        raise target.why_empty()
    checkpoints = [stretch.checkpoint for stretch in wanted]
    with drafting(Path(output), index, target.field, Tokenizer.of(target), checkpoints) as draft:
        read = take_in(target, draft, wanted, max_terms)
    return LexiconSummary.of(Lexicon(Path(output)), read, True, read)
