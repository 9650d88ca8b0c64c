"""Reading an index's profile, with no more than the right to search."""

from dataclasses import replace

from qidf.cluster.target import Target
from qidf.errors import ClusterError
from qidf.recommend.profile import SAMPLED_DOCUMENTS, IndexProfile, index_profile
from qidf.statistics.analysis import query_terms
from qidf.statistics.random_order import sampled_texts
from qidf.statistics.vectors import analyzed, length_of


def profile_of(target: Target) -> IndexProfile | None:
    """None where the index keeps no sources."""

    def count_tokens(text: str) -> int:
        try:
            return length_of(next(analyzed(target, [text])))
        except ClusterError as error:
            if not error.unavailable:
                raise
        # Without term vectors, the search analyzer stands in for the index's.
        return query_terms(target.cluster, target.name, target.field, [text])[0].total()

    texts = sampled_texts(target, SAMPLED_DOCUMENTS)
    if not any(texts):
        return None
    counted = all(index.fields[target.field].mapping.get("index_options") != "docs" for index in target.indices)
    return replace(index_profile(texts, target.documents(), count_tokens), has_frequencies=counted)
