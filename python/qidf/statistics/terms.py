"""From texts to terms, asking the cluster as seldom as the field's analyzer allows."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from more_itertools import flatten

from qidf.cluster.flow import Flow, run
from qidf.cluster.target import Index, Target
from qidf.memo import OVERHEAD, Memo
from qidf.statistics.analysis import Stack, query_stacks, shortened, split_at_spaces
from qidf.statistics.standard import standard_terms

#: How a query's terms are found. `standard`: by qidf itself. `by word`: the engine is asked once for each word, since a
#: word's terms never depend on its neighbours. `by text`: the engine is asked for each whole text.
AnalyzerKind = Literal["standard", "by word", "by text"]
WORDWISE_ANALYZERS = {"standard", "simple", "whitespace", "stop", "pattern", "english", "snowball", "classic"}
WORDWISE_TOKENIZERS = {"standard", "whitespace", "letter", "lowercase", "classic", "uax_url_email"}
WORDWISE_FILTERS = {
    *("lowercase", "uppercase", "asciifolding", "apostrophe", "decimal_digit", "length", "stop", "trim", "truncate"),
    *("stemmer", "porter_stem", "kstem", "snowball", "keyword_marker", "stemmer_override"),
}
#: Each new word is a search of its own. Past this many, one search for the whole text is cheaper.
MOST_NEW_WORDS = 48
#: The engine analyzes this many words of a text at most. That is three times what a `match` query may hold.
MOST_ASKED_WORDS = 3000


def _analyzer_kind(index: Index, field: str) -> AnalyzerKind:
    if "index.uuid" not in index.settings:
        return "by text"
    analysis = {key.removeprefix("index.analysis."): value for key, value in index.settings.items()}
    defined = {key.split(".")[1] for key in analysis if key.startswith("analyzer.")}
    mapping = index.fields[field].mapping
    default = next((name for name in ("default_search", "default") if name in defined), "standard")
    # The engines differ on whether `default_search` overrides a field's own analyzer.
    if "default_search" in defined and "analyzer" in mapping and "search_analyzer" not in mapping:
        return "by text"
    name = mapping.get("search_analyzer") or mapping.get("analyzer") or default
    if name not in defined:
        return "standard" if name == "standard" else "by word" if name in WORDWISE_ANALYZERS else "by text"
    if f"analyzer.{name}.tokenizer" not in analysis:
        return "by word" if analysis.get(f"analyzer.{name}.type") in WORDWISE_ANALYZERS - {"pattern"} else "by text"

    def types(stage: str) -> set[str]:
        names = analysis.get(f"analyzer.{name}.{stage}", [])
        return {analysis.get(f"{stage}.{one}.type", one) for one in ([names] if isinstance(names, str) else names)}

    wordwise = types("tokenizer") <= WORDWISE_TOKENIZERS and types("filter") <= WORDWISE_FILTERS
    return "by word" if wordwise and not types("char_filter") else "by text"


class Analysis:
    """A field's search analyzer."""

    def __init__(self, target: Target, room: int = 0) -> None:
        """`room` is the most bytes that its cache may take."""
        kinds = {_analyzer_kind(index, target.field) for index in target.indices}
        kind = kinds.pop() if len(kinds) == 1 else "by text"
        # Asking word by word pays only where the answers are kept.
        self._analyzer_kind = "by text" if kind == "by word" and not room else kind
        self._target = target
        self._memo: Memo[Counter[Stack]] = Memo(room, lambda stacks: OVERHEAD * len(stacks))

    @property
    def is_standard(self) -> bool:
        return self._analyzer_kind == "standard"

    def stacks(self, texts: Sequence[str]) -> list[Counter[Stack]]:
        """`analyze`, through the target's own cluster."""
        return run(self.analyze(texts), self._target.cluster.read)

    def analyze(self, texts: Sequence[str]) -> Flow[list[Counter[Stack]]]:
        """For each text, its stacks of terms and how often each occurs."""
        split = list(map(self._split, texts))
        asked = [[shortened(piece, MOST_ASKED_WORDS) for piece in pieces] for _, pieces in split]
        if wanted := dict.fromkeys(flatten(asked)):
            answers = self._memo.known(wanted)
            if new := [piece for piece in wanted if piece not in answers]:
                found = yield from query_stacks(self._target.name, self._target.field, new)
                answers |= (learned := dict(zip(new, found, strict=True)))
                self._memo.keep(learned)
            for (stacks, _), pieces in zip(split, asked, strict=True):
                for piece in pieces:
                    stacks.update(answers[piece])
        return [stacks for stacks, _ in split]

    def is_too_long(self, text: str) -> bool:
        """Whether `analyze` leaves out some of the text."""
        pieces = self._split(text)[1] if len(text) > MOST_ASKED_WORDS else []
        return any(shortened(piece, MOST_ASKED_WORDS) != piece for piece in pieces)

    def _split(self, text: str) -> tuple[Counter[Stack], list[str]]:
        """The terms that are known without the cluster, and the pieces of the text that are not."""
        if self._analyzer_kind == "by text":
            return Counter(), [text]
        if self._analyzer_kind == "standard" and (terms := standard_terms(text)) is not None:
            return Counter(Stack((term,)) for term in terms), []
        stacks: Counter[Stack] = Counter()
        words = []
        for word in split_at_spaces(text):
            if self._analyzer_kind == "standard" and (terms := standard_terms(word)) is not None:
                stacks.update(Stack((term,)) for term in terms)
            else:
                words.append(word)
        new, joined = len(set(words)) - len(self._memo.known(words)), " ".join(words)
        return stacks, words if new <= MOST_NEW_WORDS and len(joined) <= MOST_ASKED_WORDS else [joined]
