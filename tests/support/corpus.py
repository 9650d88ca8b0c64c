"""A small, seeded corpus that looks like code: common keywords, a long tail of identifiers."""

import random

WORDS = """parse read write load save open close find make build config file path user token cache index query stream
buffer header request response socket record schema table column value error result option client server handler
event timer queue worker batch""".split()  # noqa: SIM905
KEYWORDS = ("return", "if", "self", "for", "in", "none", "def", "else", "the", "a")


def make(size=400, seed=0, local_names=0):
    """Documents by id, and for each a query that names its function among common words."""
    chance = random.Random(seed)
    documents, queries = {}, {}
    for number in range(size):
        first, *rest = parts = chance.sample(WORDS, 3)
        name = first + "".join(map(str.title, rest)) + str(number)
        body = chance.choices(KEYWORDS, k=chance.randint(4, 40)) + chance.choices(WORDS, k=chance.randint(2, 14))
        body += [f"helper{int(chance.paretovariate(0.5))}" for _ in range(2)]
        body += [f"local{chance.choice(WORDS).title()}{chance.randrange(size)}" for _ in range(local_names)]
        chance.shuffle(body)
        documents[f"d{number}"] = f"def {name}(self):\n    {' '.join(body)}"
        queries[f"d{number}"] = " ".join([name, *parts, *chance.choices(WORDS, k=8), "the"])
    return documents, queries
