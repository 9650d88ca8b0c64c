"""Bringing a lexicon up to date from the documents written since it was made."""

from os import PathLike
from pathlib import Path

from qidf.cluster.client import connect
from qidf.cluster.target import Target, describe_readable
from qidf.lexicon.build import MOST_TERMS, LexiconSummary, build_lexicon, take_in
from qidf.lexicon.draft import drafting, writable
from qidf.lexicon.file import Lexicon
from qidf.lexicon.reading import stretches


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
        checkpoints = [stretch.checkpoint for stretch in wanted]
        with drafting(Path(output), index, header.field, header.tokenizer, checkpoints) as draft:
            draft.include(lexicon)
            # Windows cannot replace a file that is mapped.
            del lexicon
            read = take_in(target, draft, wanted, max_terms)
        lexicon = Lexicon(Path(output))
    return LexiconSummary.of(lexicon, read, False, target.documents())
