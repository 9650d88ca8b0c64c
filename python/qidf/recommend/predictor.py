"""A recipe from a profile: the preset by the kind of document, and q by how much rare terms are likely to count.

`python -m benchmarks.predictor` measures these rules, and refits the values of q leaving repositories out.
"""

from dataclasses import replace
from itertools import product
from typing import Literal

from qidf.recommend.presets import PresetName, Recipe, checked_preset
from qidf.recommend.profile import IndexProfile, LogProfile
from qidf.weighting import checked_q

#: Where the documents cannot be read: it keeps much of the gain on code, and costs little on prose.
CAUTIOUS_Q = 0.8
#: A smaller move of the paper's q is within the sampling error.
NOTICEABLE_Q = 0.05
FEWEST_DOCUMENTS, FEWEST_QUERIES = 100, 20

#: Chunks have a 90th percentile of length under twice their median; functions have 3 times or more, and files 5.
EVEN_LENGTHS = 2.5
#: In words. Chunks of 20 lines have a median of about 60.
SHORTEST_CHUNKS = 45
#: In words, at the 90th percentile. Functions with their comments reach 270, and files without any start at 450.
LONGEST_FUNCTIONS = 350
#: Code without comments is at 0.25 or less, and whole repositories at 0.5 or more.
FEW_COMMENTS = 0.35

#: `plain words` is also for when nothing is known of the queries, so its q must do no harm to any.
Case = Literal["plain words", "no comments", "quoted code"]
Q: dict[PresetName, dict[Case, float]] = {
    "files": {"plain words": 0.8, "no comments": 0.6, "quoted code": 0.5},
    # No set has chunks without comments.
    "chunks": {"plain words": 0.95, "no comments": 0.95, "quoted code": 0.65},
    "functions": {"plain words": 0.95, "no comments": 0.65, "quoted code": 0.55},
}


def preset_for(index: IndexProfile) -> PresetName:
    if index.median_words >= SHORTEST_CHUNKS and index.long_words < EVEN_LENGTHS * index.median_words:
        return "chunks"
    return "files" if index.long_words > LONGEST_FUNCTIONS else "functions"


def case_of(index: IndexProfile, log: LogProfile | None = None) -> Case:
    if index.splits_identifiers:
        return "plain words"
    # In a small index, ordinary words are rare too, so only long queries count there.
    if log and log.naming >= 0.5 and (index.documents >= 2000 or log.median_terms >= 20):
        return "quoted code"
    return "no comments" if index.comments < FEW_COMMENTS else "plain words"


def predict(index: IndexProfile, log: LogProfile | None = None) -> Recipe:
    if index.documents < FEWEST_DOCUMENTS or not index.is_code:
        return Recipe()
    preset = preset_for(index)
    return Recipe(Q[preset][case_of(index, log)], preset if index.has_frequencies else None)


def given_recipe(q: float | None, preset: str | None) -> Recipe | None:
    """What the user's options ask for, or None if they leave it to qidf. A preset alone comes with its usual q."""
    name = checked_preset(preset)
    if q is not None:
        return Recipe(checked_q(q), name)
    return Recipe(Q[name]["plain words"], name) if name else None


def within_sampling_error(index: IndexProfile) -> set[Recipe]:
    """What another sample of the same index might lead to."""
    return {
        predict(
            replace(
                index,
                median_words=index.median_words * median,
                long_words=index.long_words * long,
                identifiers=index.identifiers * identifiers,
                comments=index.comments * comments,
            )
        )
        for median, long, identifiers, comments in product((0.8, 1, 1.25), repeat=4)
    }
