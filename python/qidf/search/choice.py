"""Which q a search uses when the user gave none."""

from qidf.cluster.searching import counting, has_field, search, total_of
from qidf.cluster.target import Target
from qidf.errors import ClusterError, QidfError, UnreachableError
from qidf.statistics.live import sampled_texts

SAMPLED_DOCUMENTS = 300
SAMPLED_CHARACTERS = 20_000
#: Keeps most of the gain on code, and costs little on prose.
CAUTIOUS_Q = 0.7


def automatic_q(target: Target) -> tuple[float, str]:
    """The q, and a sentence on where it came from."""
    # These load scipy, which a search with a given q should not wait for.
    from qidf.recommend.predictor import q_from_texts
    from qidf.recommend.recommendation import recommend_q

    try:
        q = recommend_q(target.cluster, target.name, target.field).q
        return q, f"q {q:g} was chosen from the index's statistics. Pass it as q to skip that step."
    except QidfError as error:
        if isinstance(error, UnreachableError) or (isinstance(error, ClusterError) and not error.unavailable):
            raise
    texts = [text[:SAMPLED_CHARACTERS] for text in sampled_texts(target, SAMPLED_DOCUMENTS) if text.strip()]
    if not texts:
        return CAUTIOUS_Q, f"Neither term statistics nor sources can be read here, so q is a cautious {CAUTIOUS_Q}."
    q = q_from_texts(texts, total_of(search(target.cluster, target.name, counting(has_field(target.field)))))
    return q, f"Term statistics cannot be read here, so q {q:g} was estimated from {len(texts)} sampled documents."
