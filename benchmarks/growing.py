"""Corpora of any size, grown from real code by renaming its identifiers, so that the vocabulary grows too."""

import itertools
import random
import re

from benchmarks.corpora import Corpus

LANGUAGES = ("go", "java", "python", "ruby", "php")
#: The end of a compound identifier.
COMPOUND = re.compile(r"(?:[a-z][A-Z]|[A-Za-z]_[A-Za-z])\w*")


def grown(folders, size):
    """`size` (id, text) pairs. The first set's judged documents come first, under their own ids."""
    corpora = [Corpus(folder) for folder in folders]
    originals = {key: text for corpus in reversed(corpora) for key, text in corpus.documents().items()}
    judged = {key for grades in corpora[0].judged("dev")[1].values() for key in grades}
    keys = sorted(originals)
    random.Random(0).shuffle(keys)
    keys.sort(key=lambda key: key not in judged)
    suffixes = ("".join(letters).title() for letters in itertools.product("bdfgklmnprstvz", "aeiou", "xqj"))
    renamed = (
        (f"{key}-{suffix}", COMPOUND.sub(lambda name, suffix=suffix: name[0] + suffix, originals[key]))
        for suffix in suffixes
        for key in keys
    )
    return itertools.islice(itertools.chain(((key, originals[key]) for key in keys), renamed), size)
