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
#: Terms that the analyzer put at one position, such as synonyms. `match` scores them as one term.
Stack = tuple[str, ...]


def checked_text(text: str) -> str:
    if len(text) > LONGEST_QUERY:
        raise QidfError(f"A query has {len(text):,} characters; the limit is {LONGEST_QUERY:,}. Shorten it.")
    # JSON cannot carry half of a surrogate pair.
    return text.encode(errors="replace").decode()


def _pieces(text: str) -> list[str]:
    return [text] if len(text) <= PIECE_CHARACTERS else wrap(text, PIECE_CHARACTERS, break_on_hyphens=False)


def _is_filter(child: Json, parent: str) -> bool:
    """An alias's filter shows in the profile too, as a clause marked # or -."""
    clauses = " " + parent.lstrip("(")
    return any(f" {mark}{child['description']}" in clauses for mark in ("#", "#(", "-", "-("))


def _stacks(node: Json, field: str, times: float = 1.0) -> Iterator[tuple[Stack, float]]:
    kind, description = node["type"], node["description"]
    if kind == "BoostQuery":
        # Lucene merges a repeated term into one boosted clause.
        description, _, boost = description[1:].rpartition(")^")
        times *= float(boost)
    if node.get("children"):
        for child in node["children"]:
            if not _is_filter(child, description):
                yield from _stacks(child, field, times)
    elif synonyms := re.fullmatch(r"Synonym\((.*)\)", description, re.DOTALL):
        yield tuple(dict.fromkeys(f" {synonyms[1]}".split(f" {field}:")[1:])), times
    elif description.startswith(f"{field}:"):
        yield (description.removeprefix(f"{field}:"),), times


def query_stacks(cluster: Cluster, index: str, field: str, texts: Sequence[str]) -> list[Counter[Stack]]:
    """For each text, its stacks of terms and how often each occurs."""
    work = [(at, piece) for at, text in enumerate(texts) for piece in _pieces(checked_text(text)) if piece.strip()]

    def profiled(piece: str) -> tuple[Json, Json]:
        match = {"match": {field: {"query": piece, "auto_generate_synonyms_phrase_query": False}}}
        # With no hits wanted, Lucene drops the boosts that count repeats.
        cheap = {"size": 1, "terminate_after": 1, "stored_fields": "_none_", "track_total_hits": False}
        return {}, {"query": match, "profile": True} | cheap

    counts: list[Counter[Stack]] = [Counter() for _ in texts]
    wanted = "responses.profile.shards.searches.query"
    keep = ",".join(f"{wanted}{'.children' * depth}.{key}" for depth in range(5) for key in ("type", "description"))
    replies = search_many(cluster, index, (profiled(piece) for _, piece in work), keep=keep)
    for (at, _), reply in zip(work, replies, strict=True):
        # A shard that lacks the field, or is empty, reports no terms.
        trees = (root for shard in reply["profile"]["shards"] for one in shard["searches"] for root in one["query"][:1])
        for stack, times in next(filter(None, (list(_stacks(tree, field)) for tree in trees)), []):
            if stack and times:
                counts[at][stack] += round(times)
    return counts


def unstacked(stacks: Counter[Stack]) -> Counter[str]:
    return Counter(term for stack in stacks.elements() for term in stack)


def query_terms(cluster: Cluster, index: str, field: str, texts: Sequence[str]) -> list[Counter[str]]:
    """For each text, its terms and how often each occurs."""
    return list(map(unstacked, query_stacks(cluster, index, field, texts)))
