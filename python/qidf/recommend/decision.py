"""The one way from evidence to a recipe, for every command: judgments, else a query log, else the index alone."""

from dataclasses import dataclass, replace

from qidf.recommend import reasons
from qidf.recommend.judged_choice import JudgedChoice, choose_by_judgments
from qidf.recommend.predictor import CAUTIOUS_Q, FEWEST_QUERIES, predict
from qidf.recommend.presets import Recipe
from qidf.recommend.profile import IndexProfile, log_profile
from qidf.recommend.result import Source
from qidf.recommend.sweep import Sweep
from qidf.replay.queries import AnalyzedQueries


@dataclass(frozen=True)
class Decision:
    recipe: Recipe
    source: Source
    reason: str

    def adding(self, *sentences: str) -> "Decision":
        return replace(self, reason=" ".join([self.reason, *sentences]))


def from_index(profile: IndexProfile | None) -> Decision:
    if profile is None:
        reason = f"There are no sources to tell code from prose by, so this is a cautious {CAUTIOUS_Q}."
        return Decision(Recipe(CAUTIOUS_Q), "index", reason)
    return Decision(predict(profile), "index", reasons.about_index(profile))


def from_log(profile: IndexProfile | None, queries: AnalyzedQueries) -> Decision:
    """Where the queries add nothing, this is the index's own decision."""
    df = queries.stored_df.sum(axis=0)
    log = log_profile([[df[queries.column[term]] for term in counts] for counts in queries.counts])
    if profile is None or log.queries < FEWEST_QUERIES:
        return from_index(profile)
    decision = Decision(predict(profile, log), "query log", reasons.about_index(profile))
    unmatched = len(queries.counts) - log.queries
    remarks = [f"Another {unmatched:,} have no word that the field holds."] if unmatched else []
    return decision.adding(reasons.about_log(profile, log), *remarks)


def from_judgments(profile: IndexProfile | None, sweep: Sweep) -> tuple[Decision, JudgedChoice]:
    """`sweep` has all of `recipes_to_try()`."""
    predicted = from_log(profile, sweep.analyzed)
    choice = choose_by_judgments(sweep.recipes, sweep.ndcg, predicted.recipe)
    reason = reasons.about_judgments(choice, len(sweep.judged.ids), predicted.recipe)
    if choice.is_decided:
        return Decision(sweep.recipes[choice.row], "judgments", reason), choice
    return replace(predicted, reason=f"{reason} {predicted.reason}"), choice
