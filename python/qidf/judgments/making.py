"""What the two ways of making judgments share: which texts are fit to be queries, and the result."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from qidf.errors import QidfError
from qidf.judgments.locating import Located
from qidf.judgments.queries import Query
from qidf.judgments.writing import checked_beir_files, write_beir

DEFAULT_LIMIT = 1000
FEWEST_WORDS = 3
#: Chinese and Japanese put no spaces between words, so there a character counts as one.
WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")

Origin = TypeVar("Origin")


class Judgments(BaseModel):
    """Judgments made by a script, and how well their source matched the index."""

    index: str
    queries_file: Path
    qrels_file: Path
    #: The field that the paths were found in, or `_id`.
    path_field: str
    #: What the index puts before each path, and what it leaves off the front of each.
    added_prefix: str
    removed_prefix: str
    files: int
    matched_files: int
    #: The commits or the comments that are fit to be queries, and those of them whose files are in the index.
    candidates: int
    matched: int
    #: Chosen comments that were passed over, because no document of their file holds their function.
    not_found: int
    queries: int
    judgments: int
    #: The queries whose comment is itself indexed, and is recorded so that `evaluate` leaves it out.
    left_out: int


def saved(
    output: Path,
    queries: Mapping[str, Query],
    qrels: Mapping[str, Mapping[str, int]],
    located: Located,
    candidates: int,
    matched: int,
    not_found: int = 0,
) -> Judgments:
    queries_file, qrels_file = write_beir(output, queries, qrels)
    return Judgments(
        index=located.index,
        queries_file=queries_file,
        qrels_file=qrels_file,
        path_field=located.field,
        added_prefix=located.added,
        removed_prefix=located.removed,
        files=located.files,
        matched_files=len(located.paths),
        candidates=candidates,
        matched=matched,
        not_found=not_found,
        queries=len(queries),
        judgments=sum(map(len, qrels.values())),
        left_out=sum(bool(query.leave_out) for query in queries.values()),
    )


def check_request(output: Path, limit: int) -> None:
    """Refuse before the long work what would fail after it."""
    if limit < 1:
        raise QidfError(f"The limit must be at least 1, not {limit}.")
    checked_beir_files(output)


def fit_for_queries(texts: Iterable[tuple[str, Origin]], seed: int) -> list[Origin]:
    """The origins of the texts that are long enough and that occur once, in a seeded order.

    The order is that of a hash of each text, so the choice changes little as a project grows.
    """
    origins: dict[bytes, Origin | None] = {}
    for text, origin in texts:
        if len(words := WORD.findall(text.lower())) >= FEWEST_WORDS:
            digest = hashlib.blake2b(f"{seed} {' '.join(words)}".encode(), digest_size=8).digest()
            origins[digest] = None if digest in origins else origin
    return [found for digest in sorted(origins) if (found := origins[digest]) is not None]
