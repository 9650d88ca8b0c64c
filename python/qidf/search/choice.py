"""Which q a search uses when the user gave none."""

from qidf.cluster.searching import has_field, hits_of, search
from qidf.cluster.target import Target
from qidf.errors import ClusterError, QidfError, UnreachableError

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
    shuffled = {"query": has_field(target.field), "random_score": {"seed": 0, "field": "_seq_no"}}
    body = {"query": {"function_score": shuffled}, "size": SAMPLED_DOCUMENTS, "track_total_hits": True}
    reply = search(target.cluster, target.name, body | {"_source": target.source_paths})
    texts = [text[:SAMPLED_CHARACTERS] for text in map(target.text_of, hits_of(reply)) if text.strip()]
    if not texts:
        return CAUTIOUS_Q, f"Neither term statistics nor sources can be read here, so q is a cautious {CAUTIOUS_Q}."
    q = q_from_texts(texts, reply["hits"]["total"]["value"])
    return q, f"Term statistics cannot be read here, so q {q:g} was estimated from {len(texts)} sampled documents."
