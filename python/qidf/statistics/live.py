"""Samples that need only the right to search, taken through the user's own name for the index."""

from dataclasses import replace

from qidf.cluster.target import Target
from qidf.errors import ClusterError
from qidf.statistics.sample import random_page

FIRST_LOOK = 8
SAMPLE_CHARACTERS = 8_000_000


def sampled_texts(target: Target, most: int) -> list[str]:
    """The texts of up to `most` random documents; of fewer, where they are large; of none, without `_source`."""
    # A role may cover an alias and not the indices behind it.
    named = replace(target, indices=[replace(target.indices[0], name=target.name)])
    try:
        first = random_page(named, min(FIRST_LOOK, most), source=target.source_paths)
    except ClusterError as error:
        if "_source is disabled" in str(error):
            return []
        raise
    texts = list(map(target.text_of, first))
    more = min(most, SAMPLE_CHARACTERS * len(texts) // (1 + sum(map(len, texts)))) - len(texts)
    if len(texts) == FIRST_LOOK and more > 0:
        texts += map(target.text_of, random_page(named, more, first[-1], target.source_paths))
    return texts
