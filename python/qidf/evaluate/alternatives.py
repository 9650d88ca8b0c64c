"""The comparison of q-log with its alternatives, in the words that the terminal and the report share."""

from typing import NamedTuple

from qidf.evaluate.result import Evaluation
from qidf.metrics.bootstrap import Difference


class Option(NamedTuple):
    label: str
    ndcg: float
    gain: Difference | None


def options_of(result: Evaluation) -> list[Option]:
    options = [Option("BM25", result.runs[0].ndcg, None)]
    if tuned := result.tuned_bm25:
        label = "BM25 with k1 {k1:g}, b {b:g} (held out)".format(**tuned.settings)
        options.append(Option(label, tuned.ndcg, tuned.gain))
    options.append(Option(f"q-log, q {result.best.settings['q']:g} (held out)", result.best.ndcg, result.best.gain))
    options += [Option("q-log with the lexicon", run.ndcg, run.gain) for run in result.runs if run.name == "lexicon"]
    if estimate := result.reindexed:
        basis = "estimate" if estimate.share_read == 1 else f"estimate from {estimate.share_read:.0%} of the index"
        options.append(Option(f"Reindexed, identifiers split ({basis})", estimate.ndcg, estimate.gain))
    return options


def advice_of(result: Evaluation) -> list[str]:
    """The alternatives that would do better than the best q."""
    advice = []
    if (
        (tuned := result.tuned_bm25)
        and tuned.gain.p_value < 0.05
        and tuned.ndcg > max(result.best.ndcg, result.runs[0].ndcg)
    ):
        advice.append("Plain BM25 with k1 {k1:g} and b {b:g} would do better than any q.".format(**tuned.settings))
    if result.reindexed and result.reindexed.is_better:
        advice.append(
            "Reindexing with an identifier-aware analyzer would do better than any q. "
            "If you cannot reindex, `qidf lexicon` aims at the same gain from outside the cluster."
        )
    return advice
