"""One query's way through the ranker: what to ask the engine for, whose text to fetch, and the final order."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qidf.lexicon.file import Lexicon
from qidf.memo import Memo
from qidf.rank import labels as rows
from qidf.rank.diversity import repeats
from qidf.rank.document import READ_CHARACTERS, Fetched, ParsedText, parse_text, without
from qidf.rank.expand import expand, unseen
from qidf.rank.features import TextEvidence, TextReader
from qidf.rank.labels import QueryLabels
from qidf.rank.literals import LiteralReader
from qidf.rank.model import Columns, fitted_model, length_of
from qidf.rank.query import GUESS, parse_query
from qidf.rank.shortlist import Candidates, gather, label_features, largest_in_group, relative, share_of
from qidf.text.labels import Keys, labels_of, module_key
from qidf.text.paths import Role, read_path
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
#: The engine's best hits are always fetched, since only the text shows a literal match.
ALWAYS_FETCHED, ALWAYS_FETCHED_FOR_CODE = 2, 10
#: The sums that are also given as shares of the query's weight, which says how good the best candidate is.
AS_SHARES = (
    *("text: present", "passages: best line", "passages: best short one", "passages: best long one"),
    *("passages: first line", "passages: 2 parts in order", "passages: 3 parts in order"),
    *("declarations: first name, covered", "declarations: best covered name"),
)


class Ranked(NamedTuple):
    #: Its place among the fetched candidates.
    place: int
    #: 1 for the last hit, plus the reasons: what each group of features added, beside what it added to that hit.
    score: float
    reasons: dict[str, float]


class Ranker:
    """Shared by all the searches of one lexicon."""

    def __init__(self, lexicon: Lexicon, room: int) -> None:
        """`room` is for a cache of parsed texts, in bytes."""
        self.lexicon, self.model = lexicon, fitted_model()
        self._parsed: Memo[ParsedText] = Memo(room, lambda parsed: parsed.bytes)
        self.mean_words = lexicon.header.words / lexicon.header.documents
        self.window = int(np.clip(FETCHED_WORDS / self.mean_words, FEWEST_FETCHED, MOST_FETCHED))

    def parsed(self, texts: Sequence[str], paths: Sequence[str | None]) -> list[ParsedText]:
        """Large files are candidates again and again, and reading them takes most of a search's time."""
        keys = [f"{len(text)} {hash(text)} {path}" for text, path in zip(texts, paths, strict=True)]
        sources = dict(zip(keys, zip(texts, paths, strict=True), strict=True))
        parsed = self._parsed.values(keys, lambda missing: [parse_text(*sources[key]) for key in missing])
        return [parsed[key] for key in keys]


class Ranking:
    """Call `shortlist` with the engine's hits for `expansions`, and then `order` with the best texts of those."""

    def __init__(
        self, ranker: Ranker, text: str, repos: Sequence[str] | None, q: float | None = None, form: IdfForm = "lucene"
    ) -> None:
        lexicon = ranker.lexicon
        self.ranker, self.q, self.scope = ranker, LEXICON_Q if q is None else q, lexicon.scope(repos)
        self.query = query = parse_query(text, self.scope, ranker.model, self.q, form)
        self.expansions = [*expand(query, self.scope, lexicon.scope(None)), *unseen(query, lexicon.header.tokenizer)]

    @cached_property
    def _labels(self) -> QueryLabels:
        return QueryLabels(self.query, self.scope, self.ranker.lexicon.table.file)

    def context(self, found: Candidates) -> dict[str, float]:
        """The facts about the search on which the weights depend."""
        length, no_paths = length_of(self.query.length), float(not found.traits.any())
        chunks = float((found.file_words > found.words).any())
        return {
            "always": 1.0,
            "length": length,
            "one word": float(len(self.query.text.split(maxsplit=1)) == 1),
            "chunks": chunks,
            "chunks, length": chunks * length,
            "no paths": no_paths,
            "no paths, length": no_paths * length,
            "no paths, long texts": no_paths * float(np.clip(np.log10(self.ranker.mean_words / 150) * 2, 0, 1)),
        }

    def shortlist(self, hits: Sequence[tuple[str, float]], is_narrowed: bool = False) -> list[str]:
        """From the engine's (id, score) pairs, the ids of all candidates, most promising first."""
        table, most = self.ranker.lexicon.table, LABELLED_UNDER_A_FILTER if is_narrowed else LABELLED
        self.pool = found = gather(self.query, self._labels, table, hits, most)
        self.pool_ids = [key for key, _ in hits] + table.ids(found.numbers[len(hits) :])
        scores = self.ranker.model.shortlist.contributions(label_features(self.query, found), self.context(found)).sum(
            0
        )
        order, seen = np.argsort(-scores, kind="stable"), Counter[int]()
        alike = np.where(found.traits > 0, found.traits << 32 | found.file_words, found.files)
        for at, key in zip(order.tolist(), alike[order].tolist(), strict=True):
            if key in seen:
                scores[at] -= REPEAT_COST * seen[key] ** 0.5
            seen[key] = seen.get(key, 0) + 1
        scores[: min(len(hits), ALWAYS_FETCHED_FOR_CODE if self.query.mentions.is_code else ALWAYS_FETCHED)] = np.inf
        return [self.pool_ids[at] for at in np.argsort(-scores, kind="stable").tolist()]

    def order(
        self,
        fetched: Sequence[Fetched],
        field_weights: Sequence[float] = (1.0,),
        leave_out: Mapping[str, str] | None = None,
        diverse: bool = True,
    ) -> list[Ranked]:
        if not fetched:
            return []
        model, kept = self.ranker.model.order, list(fetched)
        found, paths = self._candidates(fetched), [one.path for one in fetched]
        for at, one in enumerate(fetched):
            if leave_out and one.id in leave_out:
                kept[at] = one._replace(texts=tuple(without(text, leave_out[one.id]) for text in one.texts))
        parsed = self.ranker.parsed([one.texts[0] for one in kept], paths)
        columns = self.features(kept, parsed, found, field_weights, fetched)
        added = model.by_group(model.contributions(columns, self.context(found)))
        scores = sum(added.values(), np.zeros(len(fetched)))
        step = float(np.ptp(scores)) + 1
        if diverse:
            order = np.argsort(-scores, kind="stable").tolist()
            is_repeat = np.zeros(len(fetched))
            is_repeat[order] = repeats([fetched[at] for at in order], [parsed[at] for at in order])
            added["repeats a better hit"] = -step * is_repeat
        added["exact match"] = 2 * step * self._is_exact(columns)
        table = np.array(list(added.values()))
        order = np.argsort(-table.sum(axis=0), kind="stable").tolist()
        table -= table[:, order[-1], None]
        return [
            Ranked(at, 1 + max(sum(own), 0), {name: value for name, value in zip(added, own, strict=True) if value})
            for at, own in zip(order, table.T[order].tolist(), strict=True)
        ]

    def _is_exact(self, columns: Columns) -> Floats:
        """A file's name ranks that file first. One identifier, or an expression, ranks first whatever holds it."""
        mentions = self.query.mentions
        is_qualified = bool(mentions.chains) and " " not in mentions.literal
        if not mentions.is_code or is_qualified:
            return columns["path: is the query"] * (is_qualified or mentions.literal.startswith("."))
        return np.maximum(columns["literals: holds the query"], columns["path: name is the query"])

    def _candidates(self, fetched: Sequence[Fetched]) -> Candidates:
        if new := [(one.id, 0.0) for one in fetched if one.id not in self.pool_ids]:
            Ranking.shortlist(self, [*zip(self.pool_ids, self.pool.scores.tolist(), strict=True), *new])
        places = {key: at for at, key in reversed(list(enumerate(self.pool_ids)))}
        return self.pool[np.array([places[one.id] for one in fetched])]

    def _label_unread(self, fetched: Sequence[Fetched], parsed: Sequence[ParsedText], found: Candidates) -> None:
        """Label from their texts the documents that are newer than the lexicon, or were rewritten since."""
        files: dict[tuple[str | None, str | None], int] = {}
        for at, (one, own, words) in enumerate(zip(fetched, parsed, found.words.tolist(), strict=True)):
            if words == own.words or (words and len(one.texts[0]) > READ_CHARACTERS):
                continue
            labels, found.traits[at] = labels_of(one.texts[0], one.path)
            evidence, others = self._labels.of_labels(labels), found.file_words[at] - words
            found.evidence[:, at] = np.maximum(evidence, found.evidence[:, at] * (others > 0))
            found.declares[at] = evidence[rows.DECLARED : rows.DECLARED_PARTS + 1].sum()
            found.words[at], found.file_words[at] = own.words, others + own.words
            found.start_lines[at] = one.start_line or 0
            if one.path and not words:
                found.files[at] = files.setdefault((one.repo, one.path), found.files[at])

    def _spread(self, keys: Keys) -> Floats:
        """How widely each name is used: 0 in no document, and 1 in all."""
        spread: Floats = np.log1p(self.scope.df(keys)) / np.log(self.scope.documents + 2)
        return spread

    def _use_of_names(self, parsed: Sequence[ParsedText]) -> Floats:
        """A soft sum, over the names of several parts that a text declares, of how widely each is used."""
        names = [one.names[one.name_sizes > 1][:100] for one in parsed]
        owners = np.repeat(np.arange(len(names)), list(map(len, names)))
        return np.log1p(np.bincount(owners, 10 * self._spread(np.concatenate(names)) ** 2, len(names))) / 3

    def read(self, parsed: Sequence[ParsedText]) -> TextEvidence:
        return self._reader.read(parsed, self.scope.words / max(self.scope.documents, 1))

    @cached_property
    def _reader(self) -> TextReader:
        return TextReader(self.query)

    def features(
        self,
        fetched: Sequence[Fetched],
        parsed: Sequence[ParsedText],
        found: Candidates,
        field_weights: Sequence[float],
        as_indexed: Sequence[Fetched],
    ) -> Columns:
        """`as_indexed` is `fetched` with the passages that were left out."""
        query, paths = self.query, [one.path for one in fetched]
        self._label_unread(fetched, parsed, found)
        sums, by_part, imports = self.read(parsed)
        body, present = by_part["text: BM25"], by_part["text: present"]
        if shortened := [at for at, one in enumerate(as_indexed) if one.texts != fetched[at].texts]:
            # The engine saw the passage. Its score is lowered as ours is, and its rank follows.
            before = self.read([parse_text(as_indexed[at].texts[0], paths[at]) for at in shortened]).sums["text: BM25"]
            share = np.minimum(sums["text: BM25"][shortened] / np.maximum(before, 1e-9), 1)
            found.file_scores[shortened] -= found.scores[shortened] ** 2 * (1 - share**2) * 0.999
            found.scores[shortened] *= share
            found.ranks[shortened] = (self.pool.scores[:, None] > found.scores[shortened]).sum(axis=0)
        own_share = field_weights[0] / max(field_weights)
        table = np.array(list(sums.values())) * own_share
        for at, weight in enumerate(field_weights[1:], 1):
            others = self.ranker.parsed([one.texts[at] for one in fetched], paths)
            read = self._reader.read(others, max(float(np.mean([one.words for one in others])), 1.0))
            table += np.array(list(read.sums.values())) * weight / max(field_weights)
        sums, roles = dict(zip(sums, table, strict=True)), found.roles
        columns = label_features(query, found)
        if own_share < 1:
            columns |= {name: own * own_share for name, own in columns.items() if name.startswith("declarations")}
        columns |= zip(sums, relative(table, roles), strict=True)
        columns |= {f"{name}, as a share": share_of(query, sums[name]) for name in AS_SHARES}

        groups = np.unique(found.files, return_inverse=True)[1]
        in_file = np.zeros_like(body)
        np.maximum.at(in_file, groups, body)
        is_source, typed = roles == Role.SOURCE, ~query.marked(GUESS)
        lacking = query.weights * typed * ~present[is_source].any(axis=0)
        has_all = list(present[:, typed & (query.df > 0)].min(axis=1, initial=1) > 0)
        files = [read_path(path or "") for path in paths]
        columns |= LiteralReader(query).read(fetched, parsed, files, has_all)
        scarcity = np.log((len(fetched) + 1) / (present.sum(axis=0) + 0.5))
        folders = np.array([hash(file.folders) for file in files])
        siblings = (folders[:, None] == folders) & (groups[:, None] != groups)
        neighbours = siblings @ columns["text: BM25"]
        holds = columns["literals: holds the query"]
        return columns | {
            "text: BM25 of the file's best chunk": largest_in_group(columns["text: BM25"], groups),
            "text: BM25 of the file's chunks": relative((in_file @ query.weights)[groups], roles),
            "text: BM25 of parts that few candidates hold": relative(body @ (query.weights * scarcity), roles),
            "text: BM25 of the folder's other files": neighbours / np.maximum(siblings.sum(axis=1), 1),
            "size: use of the file's name": self._spread(np.array([module_key(file) for file in files], np.uint32)),
            "size: use of its declared names": self._use_of_names(parsed),
            "role: imports": imports,
            "role: holds words that no source does": share_of(query, present @ lacking),
            "role: holds the query, as no source does": holds * (not holds[is_source].any()),
        }
