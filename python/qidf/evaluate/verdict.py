"""The verdict: the winning route, and what to install, in words."""

from collections.abc import Sequence

from qidf.evaluate.result import MeasuredRoute, RouteName
from qidf.recommend.judged_choice import JudgedChoice
from qidf.recommend.presets import Recipe
from qidf.recommend.reasons import with_interval

ADVICE: dict[RouteName, str] = {
    "tuned bm25": "Set the field's similarity to {label}.",
    "search": "Search through `qidf search` or `Searcher`, which weigh terms by the whole index and not by each shard.",
    "lexicon": "Use the lexicon, through `qidf serve`, `qidf mcp` or `qidf search`. It needs no change to the index.",
    "reindex": "Reindex with an analyzer that splits identifiers.",
}


def _rise(bm25: MeasuredRoute, route: MeasuredRoute) -> str:
    basis = "on held-out queries: " if route.name in ("install", "tuned bm25") else ""
    return f"NDCG@10 rises from {bm25.ndcg:.3f} to {route.ndcg:.3f} ({basis}{with_interval(route.gain)})"


def _about_install(routes: Sequence[MeasuredRoute], recipe: Recipe, choice: JudgedChoice, is_winner: bool) -> str:
    bm25, install = routes[:2]
    queries = f"These {len(choice.held_out):,} queries"
    if recipe.is_bm25:
        if not is_winner:
            return "No install clearly beats BM25."
        doubt = "" if choice.is_decided else " for now"
        return f"Keep BM25{doubt}. {queries} show nothing that clearly beats its NDCG@10 of {bm25.ndcg:.3f}."
    opening = "Install" if is_winner else "For applications that search the cluster as they do now, install"
    if choice.is_decided:
        return f"{opening} {recipe}. {_rise(bm25, install)}."
    return (
        f"{opening} {recipe}, if you trust what suits such indices as a rule. {queries} are too few to prove it: "
        f"NDCG@10 goes from {bm25.ndcg:.3f} to {install.ndcg:.3f} ({with_interval(install.gain)})."
    )


def verdict_of(routes: Sequence[MeasuredRoute], winner: RouteName, recipe: Recipe, choice: JudgedChoice) -> str:
    if winner not in ADVICE:
        return _about_install(routes, recipe, choice, is_winner=True)
    route = next(route for route in routes if route.name == winner)
    verdict = f"{ADVICE[winner].format(label=route.label)} {_rise(routes[0], route)}."
    return f"{verdict} {_about_install(routes, recipe, choice, is_winner=False)}"
