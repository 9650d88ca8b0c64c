"""The terms that a `match` query makes of a text, read from a search's profile.

`_analyze` needs manage rights, and term vectors use the index analyzer. A profile needs only the right to search,
and shows what the field's search analyzer really produced.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import wrap

from qidf.cluster.client import Cluster
from qidf.cluster.request import Json
from qidf.cluster.searching import search_many
from qidf.errors import QidfError

#: Even at a token a character, a piece stays under the engines' default of 1,024 clauses.
PIECE_CHARACTERS = 1000
LONGEST_QUERY = 1_000_000


def _pieces(text: str) -> list[str]:
    if len(text) > LONGEST_QUERY:
        raise QidfError(f"A query has {len(text):,} characters; the limit is {LONGEST_QUERY:,}. Shorten it.")
    text = text.encode(errors="replace").decode()
    return [text] if len(text) <= PIECE_CHARACTERS else wrap(text, PIECE_CHARACTERS, break_on_hyphens=False)


def _terms(node: Json, field: str, times: float = 1.0) -> Iterator[tuple[str, float]]:
    kind, description = node["type"], node["description"]
    if kind == "BoostQuery":
        # Lucene merges a repeated term into one boosted clause.
        description, _, boost = description[1:].rpartition(")^")
        times *= float(boost)
    if node.get("children"):
        for child in node["children"]:
            yield from _terms(child, field, times)
    elif synonyms := re.fullmatch(r"Synonym\((.*)\)", description, re.DOTALL):
        for term in f" {synonyms[1]}".split(f" {field}:")[1:]:
            yield term, times
    elif description.startswith(f"{field}:"):
        yield description.removeprefix(f"{field}:"), times


def query_terms(cluster: Cluster, index: str, field: str, texts: Sequence[str]) -> list[Counter[str]]:
    """For each text, its terms and how often each occurs."""
    work = [(at, piece) for at, text in enumerate(texts) for piece in _pieces(text) if piece.strip()]

    def profiled(piece: str) -> tuple[Json, Json]:
        match = {"match": {field: {"query": piece, "auto_generate_synonyms_phrase_query": False}}}
        # With no hits wanted, Lucene drops the boosts that count repeats.
        cheap = {"size": 1, "terminate_after": 1, "stored_fields": "_none_", "track_total_hits": False}
        return {}, {"query": match, "profile": True} | cheap

    counts: list[Counter[str]] = [Counter() for _ in texts]
    wanted = "responses.profile.shards.searches.query"
    keep = ",".join(f"{wanted}{'.children' * depth}.{key}" for depth in range(5) for key in ("type", "description"))
    replies = search_many(cluster, index, (profiled(piece) for _, piece in work), keep=keep)
    for (at, _), reply in zip(work, replies, strict=True):
        # A shard that lacks the field, or is empty, reports no terms.
        trees = (root for shard in reply["profile"]["shards"] for one in shard["searches"] for root in one["query"][:1])
        for term, times in next(filter(None, (list(_terms(tree, field)) for tree in trees)), []):
            counts[at][term] += round(times)
    return counts
