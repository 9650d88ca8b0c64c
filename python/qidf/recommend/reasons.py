"""Each choice of a recipe, in plain words."""

import re
from collections.abc import Iterator

from qidf.metrics.bootstrap import Difference
from qidf.recommend.judged_choice import JudgedChoice
from qidf.recommend.predictor import FEWEST_DOCUMENTS, case_of, preset_for
from qidf.recommend.presets import Recipe
from qidf.recommend.profile import IndexProfile, LogProfile
from qidf.replay.judged import Judged

BEYOND_WEIGHTS = (
    'No weight lets "parse config" match parseConfig. `qidf lexicon` does that with no reindex, and is likely to gain '
    "more than any install; so is reindexing with an analyzer that splits identifiers. `qidf evaluate` compares them."
)
KINDS = {"files": "whole files", "chunks": "chunks of even size", "functions": "functions"}
#: The ids that `qidf judgments` gives: a commit's hash, and a function's path, line and name.
COMMIT_ID, COMMENT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}"), re.compile(r".+:\d+:.*")


def with_interval(gain: Difference) -> str:
    return f"{gain.mean:+.3f}, 95 % interval {gain.low:+.3f} to {gain.high:+.3f}"


def about_index(index: IndexProfile) -> str:
    share = f"{index.identifiers:.0%} of its words are compound identifiers"
    if index.documents < FEWEST_DOCUMENTS:
        return (
            f"The index has too few documents ({index.documents}) for rarity to mean much, so BM25 is best. "
            f"Ask again once it has {FEWEST_DOCUMENTS}."
        )
    if not index.is_code:
        return (
            f"The field reads as prose ({share}), where BM25 already weighs rare words well. An analyzer that stems, "
            "such as `english`, is likelier to help; with judgments, `qidf evaluate` also tries other k1 and b."
        )
    sentence = (
        f"The field is code ({share}), in documents that look like {KINDS[preset_for(index)]}: half have over "
        f"{index.median_words:,.0f} words, and a tenth over {index.long_words:,.0f}."
    )
    if not index.has_frequencies:
        sentence += " It keeps no term frequencies, which a preset needs."
    if index.splits_identifiers:
        return f"{sentence} Its analyzer splits them, which leaves less to gain."
    if case_of(index) == "no comments":
        return f"{sentence} It has few comments for ordinary words to match, so rare identifiers can count for more."
    return f"{sentence} Its comments give ordinary words much to match, which calls for a q near 1."


def about_log(index: IndexProfile, log: LogProfile) -> str:
    effect = "They quote code, which lowers q." if case_of(index, log) == "quoted code" else "That leaves q as it is."
    return (
        f"Of {log.queries:,} queries, {log.naming:.0%} name a term that at most two documents hold, and the median one "
        f"has {log.median_terms:g} terms. {effect}"
    )


def about_judgments(choice: JudgedChoice, queries: int, predicted: Recipe) -> str:
    gain = with_interval(choice.gain)
    if not choice.is_decided:
        return f"The {queries:,} judged queries are too few to tell any formula from BM25, so they were not used."
    if choice.row == 0:
        return f"On {queries:,} judged queries nothing clearly beats BM25, and {predicted} lowers NDCG@10 ({gain})."
    return f"On {queries:,} judged queries, cross-validated, this raises NDCG@10 above BM25's ({gain})."


def about_made_queries(judged: Judged) -> Iterator[str]:
    """What queries that no user typed do not prove."""
    commits = sum(bool(COMMIT_ID.fullmatch(key)) for key in judged.ids)
    pairs = zip(judged.ids, judged.queries, strict=True)
    comments = sum(bool(query.leave_out or COMMENT_ID.fullmatch(key)) for key, query in pairs)
    if max(commits, comments) > len(judged.ids) / 2:
        yield (
            f"These queries are {'commit messages' if commits > comments else 'doc comments'}, by authors who knew the "
            "code's own names. They do not prove the same gain for what users type, where it is usually smaller and "
            "the best q higher. Judge some real searches before relying on it."
        )
