"""Bringing a lexicon up to date from the documents written since it was made."""

from os import PathLike
from pathlib import Path

from qidf.cluster.client import connect
from qidf.cluster.searching import counting, has_field, search, total_of
from qidf.cluster.target import Target, describe_readable
from qidf.lexicon.build import MOST_TERMS, LexiconSummary, build_lexicon, store, take_in
from qidf.lexicon.file import Lexicon
from qidf.lexicon.reading import stretches
from qidf.lexicon.writing import writable


def refresh_lexicon(
    cluster: object, index: str, output: str | PathLike[str], field: str | None = None, *, max_terms: int = MOST_TERMS
) -> LexiconSummary:
    """Add new and rewritten documents to the lexicon at `output`. An index that was replaced is read in full."""
    connected, lexicon = connect(cluster), Lexicon(Path(output))
    writable(lexicon.path)
    header, indices = lexicon.header, describe_readable(connected, index)
    lexicon.check(index, indices, [field or header.field])
    target = Target.resolve(connected, index, header.field, indices)
    # Another name for the same index may have another filter, and so other documents.
    wanted = stretches(target, header.checkpoints if index == header.index else ())
    if not any(stretch.continues for stretch in wanted):
        del lexicon
        return build_lexicon(connected, index, output, header.field, max_terms=max_terms)
    read = 0
    if any(stretch.documents for stretch in wanted):
        tally = lexicon.tally()
        # Windows cannot replace a file that is mapped.
        del lexicon
        read = take_in(target, tally, wanted, max_terms)
        lexicon = store(target, tally, wanted, Path(output))
    documents = total_of(search(connected, index, counting(has_field(target.field))))
    return LexiconSummary.of(lexicon, read, False, documents)
