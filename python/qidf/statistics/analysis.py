"""The terms that a `match` query makes of a text, read from a search's profile.

`_analyze` needs manage rights, and term vectors use the index analyzer. A profile needs only the right to search,
and shows what the field's search analyzer really produced, in each index.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from qidf.cluster.client import Cluster
from qidf.cluster.flow import Flow, run, searches
from qidf.cluster.request import Json
from qidf.errors import ClusterError, QidfError
from qidf.statistics.standard import TOKEN

#: A text is analyzed in pieces. Even if each character is a token, a piece stays under the engines' default limit of
#: 1,024 clauses. N-grams may need shorter pieces.
PIECE_CHARACTERS, SHORTEST_PIECE = 1000, 8
LONGEST_QUERY = 1_000_000
#: A generous length for a word and what follows it.
MOST_CHARACTERS_PER_WORD = 20
#: Only at these four: Python and Java disagree on which other characters are white space.
split_at_spaces = re.compile(r"[^ \t\n\r]+").findall
#: A word, or one character of Chinese, Japanese or Korean.
_LIKELY_TERM = re.compile(r"[\u2e80-\ud7ff]|[^\W\u2e80-\ud7ff]+")
_TOO_MANY_CLAUSES = re.compile("maxClauseCount|too.many.(nested.)?clauses")
_PROFILED = ",".join(
    f"responses.profile.shards.searches.query{'.children' * depth}.{key}"
    for depth in range(5)
    for key in ("type", "description")
)


class Stack(NamedTuple):
    """The terms that the analyzer put at one position, such as synonyms. `match` scores them as one term."""

    terms: tuple[str, ...]
    #: The indices whose analyzer made it, where that is not all of them.
    indices: tuple[str, ...] = ()
    #: False for a word as it was typed, which the engine has yet to analyze.
    analyzed: bool = True


def checked_text(text: str) -> str:
    if len(text) > LONGEST_QUERY:
        raise QidfError(f"A query has {len(text):,} characters; the limit is {LONGEST_QUERY:,}. Shorten it.")
    # JSON cannot carry half of a surrogate pair.
    return text.encode(errors="replace").decode()


def shortened(text: str, words: int) -> str:
    """The start of a text, as far as its first `words` words. A Chinese character counts as one."""
    if len(text) <= words:
        return text
    start = text[: words * MOST_CHARACTERS_PER_WORD]
    excess = next(islice(_LIKELY_TERM.finditer(start), words, None), None)
    return start[: excess.start()] if excess else start


def has_too_many_clauses(error: ClusterError) -> bool:
    return _TOO_MANY_CLAUSES.search(str(error)) is not None


def _pieces(text: str, longest: int) -> list[str]:
    """Cut at white space where there is some."""
    return re.findall(rf"(?s).{{1,{longest}}}(?=\s|\Z)|.{{{longest}}}", text)


def _is_filter(child: Json, parent: str) -> bool:
    """An alias's filter shows in the profile too, as a clause marked # or -."""
    clauses = " " + parent.lstrip("(")
    return any(f" {mark}{child['description']}" in clauses for mark in ("#", "#(", "-", "-("))


def _terms_in(node: Json, field: str, times: float = 1.0) -> Iterator[tuple[tuple[str, ...], float]]:
    """The terms at each position of a profiled query, and how often they occur."""
    kind, description = node["type"], node["description"]
    if kind == "BoostQuery":
        # Lucene merges a repeated term into one boosted clause.
        description, _, boost = description[1:].rpartition(")^")
        times *= float(boost)
    if node.get("children"):
        filtered = "#" in description or "-" in description
        for child in node["children"]:
            if not (filtered and _is_filter(child, description)):
                yield from _terms_in(child, field, times)
    elif synonyms := re.fullmatch(r"Synonym\((.*)\)", description, re.DOTALL):
        yield tuple(dict.fromkeys(f" {synonyms[1]}".split(f" {field}:")[1:])), times
    elif description.startswith(f"{field}:"):
        yield (description.removeprefix(f"{field}:"),), times


def _stacks_in(reply: Json, field: str) -> Counter[Stack]:
    by_index: dict[str, Counter[tuple[str, ...]]] = {}
    for shard in reply.get("profile", {}).get("shards", ()):
        # The id is [node][index][shard]. A shard that lacks the field, or is empty, may report no terms.
        if (index := shard["id"].split("][")[1]) not in by_index:
            for root in (root for search in shard.get("searches", ()) for root in search["query"][:1]):
                for terms, times in _terms_in(root, field):
                    if terms and times:
                        by_index.setdefault(index, Counter())[terms] += round(times)
    stacks: Counter[Stack] = Counter()
    for terms in dict.fromkeys(terms for counts in by_index.values() for terms in counts):
        holders = sorted(index for index, counts in by_index.items() if terms in counts)
        stacks[Stack(terms, tuple(holders) if len(holders) < len(by_index) else ())] = by_index[holders[0]][terms]
    return stacks


def _profiled(field: str, piece: str) -> Json:
    match = {"match": {field: {"query": piece, "auto_generate_synonyms_phrase_query": False}}}
    # With no hits wanted, Lucene drops the boosts that count repeats.
    cheap = {"size": 1, "terminate_after": 1, "stored_fields": "_none_", "track_total_hits": False}
    return {"query": match, "profile": True} | cheap


def query_stacks(
    index: str, field: str, texts: Sequence[str], longest: int = PIECE_CHARACTERS
) -> Flow[list[Counter[Stack]]]:
    """For each text, its stacks of terms and how often each occurs."""
    work = [(at, piece) for at, text in enumerate(texts) for piece in _pieces(text, longest) if piece.strip()]
    pairs: list[tuple[Json, Json]] = [({}, _profiled(field, piece)) for _, piece in work]
    try:
        replies = yield from searches(index, pairs, keep=f"responses.profile.shards.id,{_PROFILED}")
    except ClusterError as error:
        if has_too_many_clauses(error) and longest > SHORTEST_PIECE:
            return (yield from query_stacks(index, field, texts, longest // 4))
        # Both engines refuse a profile under document-level security, each with a status and words of its own.
        if not re.search(r"\bprofil(ed|ing)\b", str(error), re.IGNORECASE):
            raise
        return [Counter(Stack((word,), analyzed=False) for word in split_at_spaces(text)) for text in texts]
    counts: list[Counter[Stack]] = [Counter() for _ in texts]
    for (at, _), reply in zip(work, replies, strict=True):
        counts[at].update(_stacks_in(reply, field))
    return counts


def unstacked(stacks: Counter[Stack]) -> Counter[str]:
    """Each term on its own. Words that the engine would not analyze are taken as the standard analyzer takes them."""
    return Counter(
        term
        for stack in stacks.elements()
        for term in (stack.terms if stack.analyzed else re.findall(TOKEN, stack.terms[0].lower()))
    )


def query_terms(cluster: Cluster, index: str, field: str, texts: Sequence[str]) -> list[Counter[str]]:
    """For each text, its terms and how often each occurs."""
    return list(map(unstacked, run(query_stacks(index, field, list(map(checked_text, texts))), cluster.read)))
