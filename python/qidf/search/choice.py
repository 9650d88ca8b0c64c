"""Which q a search uses when the user gave none."""

from dataclasses import replace

from qidf.cluster.target import Target
from qidf.recommend.predictor import CAUTIOUS_Q, q_from_index
from qidf.recommend.profiling import profile_of


def automatic_q(target: Target) -> tuple[float, str]:
    """The q, and a sentence on where it came from."""
    if not (profile := profile_of(target)):
        return CAUTIOUS_Q, f"There are no sources to choose q by, so it is a cautious {CAUTIOUS_Q}."
    # This route scores by index-wide df, as one shard would.
    q = q_from_index(replace(profile, shards=1))
    return q, f"q {q:g} was estimated from sampled documents. Pass it as q to skip that step."
