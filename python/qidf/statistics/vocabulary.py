"""The words that a query is likeliest to hold: the commonest in a sample of the index."""

import string
from collections import Counter

from qidf.cluster.target import Target
from qidf.statistics.shuffled import sampled_texts

SAMPLED_DOCUMENTS, SAMPLED_CHARACTERS = 4000, 20_000
LONGEST_WORD = 24
_LETTERS_ONLY = bytes(ord(chr(byte).lower()) if chr(byte) in string.ascii_letters else 32 for byte in range(256))


def common_words(target: Target, most: int) -> list[str]:
    """Runs of ASCII letters, in lower case. The standard analyzer makes each one a term as it is."""
    counts: Counter[bytes] = Counter()
    for text in sampled_texts(target, SAMPLED_DOCUMENTS):
        counts.update(set(text[:SAMPLED_CHARACTERS].encode(errors="replace").translate(_LETTERS_ONLY).split()))
    return [word.decode() for word, _ in counts.most_common(most) if len(word) <= LONGEST_WORD]
