"""One query's way through the ranker: what to ask the engine for, whose text to fetch, and the final order."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress
from statistics import fmean
from typing import NamedTuple

import numpy as np

from qidf.lexicon.file import Lexicon
from qidf.rank.diversity import repeated_hits
from qidf.rank.document import PARSED_CHARACTERS, Fetched, ParsedText, ParsedTexts, parse_text, without
from qidf.rank.expand import expand, unseen
from qidf.rank.features import all_features
from qidf.rank.labels import Evidence, QueryLabels
from qidf.rank.model import Columns, fitted_model, length_context
from qidf.rank.passages import TextEvidence, TextReader
from qidf.rank.query import GUESS, WHOLE, parse_query
from qidf.rank.shortlist import Candidates, candidates_of, label_features
from qidf.text.labels import labels_of
from qidf.text.paths import read_path
from qidf.weighting import Floats, IdfForm

#: Parts are much commoner than whole identifiers, and want a milder q than those do.
LEXICON_Q = 0.9
#: How many hits the engine is asked for. The lexicon adds this many files by path, and as many by declarations; or
#: the larger number, where a filter that it cannot read may hide most of them.
POOL, LABELLED, LABELLED_UNDER_A_FILTER = 100, 40, 400
#: Texts to fetch: as many as hold about this many words, within these bounds.
FETCHED_WORDS, FEWEST_FETCHED, MOST_FETCHED = 10_000, 24, 40
#: What the second chunk of a file, or a likely copy of it, loses in the shortlist. Further ones lose more.
REPEAT_COST = 1.5
#: In words. Where the texts to fetch have more than the first, each that is longer than the second must earn its place.
#: On Go files with much generated code that reads a quarter as much, for about .01 of NDCG@10 on the dev split.
HEAVY_WINDOW, LONG_TEXT = 150_000, 3000
#: The engine's best hits are always fetched, since only the text shows a literal match.
ALWAYS_FETCHED, ALWAYS_FETCHED_FOR_CODE = 2, 10
#: For a query that is one name, so are the files that best declare it, and those that best have it as their path.
ALWAYS_FETCHED_BY_NAME = 3
#: In steps that are larger than the spread of the model's scores. So a name's declaration comes first, then its other
#: holders, then repeats of those, and then the rest.
DECLARES, REPEATS, HOLDS = 1, 2, 4


class Ranked(NamedTuple):
    #: Its place among the fetched candidates.
    place: int
    #: 1 for the last hit, plus all of `added`.
    score: float
    #: The groups of features, and how much more each added to this hit than to the last one.
    groups: list[str]
    added: list[float]

    @property
    def reasons(self) -> dict[str, float]:
        return {name: value for name, value in zip(self.groups, self.added, strict=True) if value}


class Ranker:
    """Shared by all the searches of one lexicon."""

    def __init__(self, lexicon: Lexicon, parsed: ParsedTexts) -> None:
        self.lexicon, self.parsed, self.model = lexicon, parsed, fitted_model()
        self.mean_words = lexicon.header.words / lexicon.header.documents
        self.window = int(np.clip(FETCHED_WORDS / self.mean_words, FEWEST_FETCHED, MOST_FETCHED))


class Ranking:
    """Call `shortlist` with the engine's hits for `expansions`, and then `order` with the best texts of those."""

    def __init__(
        self, ranker: Ranker, text: str, repos: Sequence[str] | None, q: float | None = None, form: IdfForm = "lucene"
    ) -> None:
        lexicon = ranker.lexicon
        self.ranker, self.q, self.scope = ranker, LEXICON_Q if q is None else q, lexicon.scope(repos)
        self.query = query = parse_query(text, self.scope, ranker.model, self.q, form)
        self.expansions = [*expand(query, self.scope, lexicon.scope(None)), *unseen(query, lexicon.header.tokenizer)]
        #: For each field, where the parts lie in the texts that were last ordered.
        self.evidence: list[TextEvidence] = []

    @cached_property
    def _labels(self) -> QueryLabels:
        return QueryLabels(self.query, self.scope, self.ranker.lexicon.table.file)

    def context(self, found: Candidates) -> dict[str, float]:
        """The facts about the search on which the weights depend."""
        length, no_paths = length_context(self.query.length), float(not found.traits.any())
        chunks = float((found.file_words > found.words).any())
        return {
            "always": 1.0,
            "length": length,
            "one word": (one_word := float(len(self.query.text.split(maxsplit=1)) == 1)),
            "identifier among words": (1 - one_word) * bool(self.query.marked(WHOLE).any()),
            "chunks": chunks,
            "chunks, length": chunks * length,
            # Held within the sizes of the repositories that the weights were fitted on.
            "words in the scope": (1 - no_paths) * min(max(math.log10(self.scope.words + 1) - 6, -1.5), 0.5),
            "no paths": no_paths,
            "no paths, length": no_paths * length,
            "no paths, long texts": no_paths * min(max(math.log10(self.ranker.mean_words / 150) * 2, 0), 1),
        }

    def _gather(self, hits: Sequence[tuple[str, float]], most_labelled: int) -> Candidates:
        lexicon, handles, scores = self.ranker.lexicon, [one for one, _ in hits], [score for _, score in hits]
        found = lexicon.handles.numbers(handles)
        self.pool = candidates_of(self.query, self._labels, lexicon.table, found, scores, most_labelled)
        self.pool_handles = handles + lexicon.handles.of_numbers(self.pool.numbers[len(hits) :])
        return self.pool

    def shortlist(self, hits: Sequence[tuple[str, float]], is_narrowed: bool = False) -> list[str]:
        """From the engine's (handle, score) pairs, the handles of all candidates, most promising first."""
        found = self._gather(hits, LABELLED_UNDER_A_FILTER if is_narrowed else LABELLED)
        added = self.ranker.model.shortlist.contributions(label_features(self.query, found), self.context(found))
        scores = added.sum(axis=0)
        # The chunks of a file are alike in this, and so are files with the same name, role and length.
        alike = np.where(found.traits > 0, found.traits << 32 | found.file_words, found.files)
        order = np.lexsort((-scores, alike))
        better_ones = np.arange(len(order)) - alike[order].searchsorted(alike[order])
        scores[order] -= REPEAT_COST * np.sqrt(better_ones)
        if found.words[(-scores).argsort(kind="stable")[: self.ranker.window]].sum() > HEAVY_WINDOW:
            # A score is a log of odds, so this weighs each long text's chance against the time that it takes to read.
            scores -= np.log(np.maximum(found.words / LONG_TEXT, 1))
        if self.query.mentions.is_one_token:
            for row in (Evidence.DECLARED, Evidence.MENTIONED):
                best = np.lexsort((-scores, -found.evidence[row]))[:ALWAYS_FETCHED_BY_NAME]
                scores[best[found.evidence[row, best] > 0]] = np.inf
        scores[: min(len(hits), ALWAYS_FETCHED_FOR_CODE if self.query.mentions.is_code else ALWAYS_FETCHED)] = np.inf
        return [self.pool_handles[at] for at in np.argsort(-scores, kind="stable").tolist()]

    def order(
        self,
        fetched: Sequence[Fetched],
        field_weights: Sequence[float] = (1.0,),
        leave_out: Mapping[str, str] | None = None,
        diverse: bool = True,
    ) -> list[Ranked]:
        if not fetched:
            return []
        model, found = self.ranker.model.order, self.candidates(fetched)
        columns, parsed = self.features(fetched, found, field_weights, leave_out or {})
        added = model.by_group(contributions := model.contributions(columns, self.context(found)))
        scores = contributions.sum(axis=0)
        step = float(scores.max() - scores.min()) + 1
        if diverse:
            order = np.argsort(-scores, kind="stable").tolist()
            is_repeat = np.zeros(len(fetched))
            is_repeat[order] = repeated_hits([fetched[at] for at in order], [parsed[at] for at in order])
            added["diversity"] = -REPEATS * step * is_repeat
        added["exact match"] = step * self._exactness(columns, found)
        table = np.array(list(added.values()))
        order = np.argsort(-table.sum(axis=0), kind="stable").tolist()
        table -= table[:, order[-1], None]
        groups, rows = list(added), zip(order, table.T[order].tolist(), strict=True)
        return [Ranked(at, 1 + max(sum(own), 0), groups, own) for at, own in rows]

    def words(self) -> dict[str, float]:
        """The weighted stems. A guess comes from the lexicon, so it is given only if a fetched text holds it."""
        query, shown = self.query, ~self.query.marked(GUESS)
        for field in self.evidence:
            shown |= field.by_part["text: present"].any(axis=0)
        return dict(compress(zip(query.stems, query.weights.tolist(), strict=True), shown))

    def _exactness(self, columns: Columns, found: Candidates) -> Floats:
        """In steps, where the query is a name or an expression and nothing else."""
        mentions, is_source = self.query.mentions, found.is_source
        if mentions.is_one_token and (mentions.chains or mentions.literal.startswith(".")):
            holds, declares = columns["path: is the query"], columns["declarations: declares the member"]
        elif mentions.is_code:
            holds = np.maximum(columns["literals: holds the query"], columns["path: name is the query"])
            declares = columns["declarations: declares the query"]
        else:
            return np.zeros(len(is_source))
        exactness: Floats = HOLDS * holds + DECLARES * declares * is_source
        return exactness

    def candidates(self, fetched: Sequence[Fetched]) -> Candidates:
        """The pool's entries for these texts. One that was found by a scan for a literal joins the pool."""
        known = set(self.pool_handles)
        if new := [(one.handle, 0.0) for one in fetched if one.handle not in known]:
            self._gather([*zip(self.pool_handles, self.pool.scores.tolist(), strict=True), *new], LABELLED)
        places = dict(zip(reversed(self.pool_handles), range(len(self.pool_handles) - 1, -1, -1), strict=True))
        return self.pool[np.array([places[one.handle] for one in fetched])]

    def _label_unread(self, fetched: Sequence[Fetched], parsed: Sequence[ParsedText], found: Candidates) -> None:
        """Label from their texts the documents that are newer than the lexicon, or were rewritten since."""
        files: dict[tuple[str | None, str | None], int] = {}
        for at, (one, own, words) in enumerate(zip(fetched, parsed, found.words.tolist(), strict=True)):
            if words == own.words or (words and len(one.texts[0]) > PARSED_CHARACTERS):
                continue
            labels, found.traits[at] = labels_of(one.texts[0], one.path)
            evidence, others = self._labels.of_labels(labels), found.file_words[at] - words
            found.evidence[:, at] = np.maximum(evidence, found.evidence[:, at] * (others > 0))
            found.declares[at] = evidence[Evidence.DECLARING].sum()
            found.words[at], found.file_words[at] = own.words, others + own.words
            found.start_lines[at] = one.start_line or 0
            if one.path and not words:
                found.files[at] = files.setdefault((one.repo, one.path), found.files[at])

    def features(
        self,
        fetched: Sequence[Fetched],
        found: Candidates,
        field_weights: Sequence[float],
        leave_out: Mapping[str, str],
    ) -> tuple[Columns, list[ParsedText]]:
        """Also the texts of the lexicon's field, as they were read."""
        shortened = {at: one for at, one in enumerate(fetched) if one.handle in leave_out}
        fetched, paths = list(fetched), [one.path for one in fetched]
        for at, one in shortened.items():
            fetched[at] = one._replace(texts=tuple(without(text, leave_out[one.handle]) for text in one.texts))
        parsed = [self.ranker.parsed.of(texts, paths) for texts in zip(*(one.texts for one in fetched), strict=True)]
        self._label_unread(fetched, parsed[0], found)
        means = [self.scope.words / max(self.scope.documents, 1), *(fmean(t.words for t in own) for own in parsed[1:])]
        reader, files = TextReader(self.query), [read_path(path or "") for path in paths]
        self.evidence = [reader.read(own, files, max(mean, 1)) for own, mean in zip(parsed, means, strict=True)]
        for at, one in shortened.items():
            # The engine saw the passage that was left out. Its score is lowered as ours is, and its rank follows.
            before = reader.read([parse_text(one.texts[0], one.path)], [files[at]], max(means[0], 1)).sums["text: BM25"]
            score = found.scores[at] * min(self.evidence[0].sums["text: BM25"][at] / max(before[0], 1e-9), 1)
            found.file_scores[at] = max(found.file_scores[at] - found.scores[at] ** 2, 0) + score**2
            found.scores[at], found.ranks[at] = score, np.sum(self.pool.scores > score)
        weighted = list(zip(self.evidence, field_weights, strict=True))
        return all_features(self.query, self.scope, found, fetched, files, parsed[0], weighted), parsed[0]
