"""Corpora of any size, grown from real code by renaming its identifiers, so that the vocabulary grows too."""

import itertools
import random
import re

from benchmarks.corpora import Corpus

LANGUAGES = ("go", "java", "python", "ruby", "php")
#: The end of a compound identifier.
COMPOUND = re.compile(r"(?:[a-z][A-Z]|[A-Za-z]_[A-Za-z])\w*")


def suffixes():
    return ("".join(letters).title() for letters in itertools.product("bdfgklmnprstvz", "aeiou", "xqj"))


def renamed(text, suffix):
    return COMPOUND.sub(rf"\g<0>{suffix}", text)


def grown(folders, size):
    """`size` (id, text) pairs. The first set's judged documents come first, under their own ids."""
    corpora = [Corpus(folder) for folder in folders]
    originals = {key: text for corpus in reversed(corpora) for key, text in corpus.documents().items()}
    judged = {key for grades in corpora[0].judged("test")[1].values() for key in grades}
    keys = sorted(originals)
    random.Random(0).shuffle(keys)
    keys.sort(key=lambda key: key not in judged)
    copies = ((f"{key}-{suffix}", renamed(originals[key], suffix)) for suffix in suffixes() for key in keys)
    return itertools.islice(itertools.chain(((key, originals[key]) for key in keys), copies), size)


def with_copies(documents, copies):
    """`documents()` gives a real set's (id, source) pairs. Each copy of a repository has a name of its own."""
    yield from documents()
    for suffix in itertools.islice(suffixes(), copies):
        for key, source in documents():
            yield (
                key + suffix,
                source | {"repo": source["repo"] + suffix, "content": renamed(source["content"], suffix)},
            )
