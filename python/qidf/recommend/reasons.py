"""Each choice of q, in plain words."""

from qidf.recommend.judged_choice import JudgedChoice
from qidf.recommend.predictor import FEWEST_DOCUMENTS
from qidf.recommend.profile import IndexProfile, LogProfile

REINDEX = (
    "If you can reindex, an analyzer that splits identifiers is likely to help more than any q: no weight lets "
    '"parse config" match parseConfig. `qidf evaluate` estimates that gain and prints the analyzer, and `qidf lexicon` '
    "aims at it with no reindex."
)


def about_index(index: IndexProfile) -> str:
    share = f"{index.identifiers:.0%} of its words are compound identifiers"
    if index.documents < FEWEST_DOCUMENTS:
        return f"The index has too few documents ({index.documents}) for rarity to mean much, so BM25 is best."
    if not index.is_code:
        return f"The field reads as prose ({share}), where BM25 already weighs rare words well."
    if index.splitting > 0.5:
        sentence = f"The field is code ({share}), but its analyzer splits them, which leaves q little to gain."
    else:
        sentence = f"The field is code ({share}). Its analyzer keeps them whole, and BM25 underweights the rare ones."
    if index.comments > 0.5:
        sentence += " Its comments give ordinary words much to match, which calls for a q nearer 1."
    if index.comments > 0.5 and index.median_words > 100:
        sentence += " On such files, queries that name identifiers gain, and ones in plain words can lose a little."
    return sentence


def about_log(log: LogProfile) -> str:
    return (
        f"Of {log.queries:,} queries, {log.naming:.0%} name a term that at most two documents hold, and the median one "
        f"has {log.median_terms:g} terms. The more of either, the lower the best q."
    )


def about_judgments(choice: JudgedChoice, queries: int, predicted: float) -> str:
    gain = f"{choice.gain.mean:+.3f} NDCG@10 (95 % interval {choice.gain.low:+.3f} to {choice.gain.high:+.3f})"
    if choice.q is None:
        return f"The {queries:,} judged queries are too few to tell any q from BM25, so they were not used."
    if choice.q == 1:
        return f"On {queries:,} judged queries no q clearly beats BM25, and q = {predicted:g} does harm: {gain}."
    return f"On {queries:,} judged queries, cross-validated, this q gives {gain} against BM25."
