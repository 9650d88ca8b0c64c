"""The words that a query is likeliest to hold: the commonest in a sample of the index."""

import string
from collections import Counter

from qidf.cluster.target import Target
from qidf.statistics.random_order import sampled_texts

DOCUMENTS_FOR_WORDS, CHARACTERS_PER_DOCUMENT = 4000, 20_000
LONGEST_COMMON_WORD = 24
_LETTERS_ONLY = bytes(ord(chr(byte).lower()) if chr(byte) in string.ascii_letters else 32 for byte in range(256))


def common_words(target: Target, most: int) -> list[str]:
    """Runs of ASCII letters, in lower case. The standard analyzer makes each one a term as it is."""
    counts: Counter[bytes] = Counter()
    for text in sampled_texts(target, DOCUMENTS_FOR_WORDS):
        counts.update(set(text[:CHARACTERS_PER_DOCUMENT].encode(errors="replace").translate(_LETTERS_ONLY).split()))
    return [word.decode() for word, _ in counts.most_common(most) if len(word) <= LONGEST_COMMON_WORD]
