"""Which hits repeat a better one: further chunks of its file, and copies of it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from qidf.lexicon.arrays import positions
from qidf.rank.document import Fetched, ParsedText
from qidf.text.paths import read_path

#: Two files of one name are versions of each other if they share this much of their distinct parts. A file that was
#: edited on a branch stays well above it, and two different `index.js` well below.
SAME_SHARE = 0.9


def _are_versions(one: ParsedText, other: ParsedText) -> bool:
    if min(one.words, other.words) < SAME_SHARE * max(one.words, other.words):
        return False
    first, second = one.distinct_keys, other.distinct_keys
    shared = int(np.count_nonzero(positions(first, second) >= 0))
    return shared >= SAME_SHARE * (len(first) + len(second) - shared)


def repeated_hits(hits: Sequence[Fetched], parsed: Sequence[ParsedText]) -> list[bool]:
    """`hits` come best first."""
    files, texts, found = set(), set(), []
    by_name: dict[str, list[ParsedText]] = defaultdict(list)
    for hit, own in zip(hits, parsed, strict=True):
        file, namesakes = (hit.repo, hit.path), by_name[read_path(hit.path).name] if hit.path else []
        is_repeat = (hit.path and file in files) or hit.texts in texts or any(_are_versions(own, n) for n in namesakes)
        found.append(bool(is_repeat))
        files.add(file)
        texts.add(hit.texts)
        if not is_repeat:
            namesakes.append(own)
    return found
