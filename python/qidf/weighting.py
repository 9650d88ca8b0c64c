"""The formulas, as pure functions over numpy arrays.

Source: Radha and Goktas, "Improving BM25 Code Retrieval Under Fixed Generic Tokenization: Adaptive q-Log Odds as a
Drop-In BM25 Fix", arXiv 2605.18561. `Preset` and what it changes are qidf's own.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qidf.errors import QidfError

Floats = NDArray[np.float64]
IdfForm = Literal["lucene", "rsj"]

PAPER_SLOPE = 7.28
LOWEST_Q = 0.05
#: The share of a term's occurrences that usually repeat an earlier one in their document: 0.5 in chunks, 0.75 in files.
USUAL_REPEATS = 0.6
#: A term's own share is smoothed with this many usual occurrences. 20 and 60 rank alike.
USUAL_OCCURRENCES = 20.0


def checked_q(q: float) -> float:
    if not 0 <= q <= 2:
        raise QidfError(f"q must be a number from 0 to 2, not {q}. 1 is BM25; lower gives rare terms more weight.")
    return float(q)


def checked_form(form: str) -> IdfForm:
    if form not in ("lucene", "rsj"):
        raise QidfError(f"The IDF form must be `lucene` or `rsj`, not `{form}`.")
    return "lucene" if form == "lucene" else "rsj"


def ln_q(x: ArrayLike, q: float) -> Floats:
    """(x^(1-q) - 1) / (1 - q), written to stay exact as q nears 1, where it is ln x."""
    logarithm: Floats = np.log(np.asarray(x, dtype=np.float64))
    return logarithm if q == 1 else np.expm1((1 - q) * logarithm) / (1 - q)


def odds(df: ArrayLike, documents: ArrayLike) -> Floats:
    # `cross_fields` can blend in another field's df, which may exceed this field's document count.
    held = np.minimum(df, documents).astype(np.float64)
    return (np.asarray(documents, dtype=np.float64) - held + 0.5) / (held + 0.5)


def idf(df: ArrayLike, documents: ArrayLike, q: float = 1.0, form: IdfForm = "lucene") -> Floats:
    """With the defaults, the engines' own IDF. Lucene forbids negative scores, so `rsj` stops at 0."""
    return np.maximum(ln_q(odds(df, documents) + (form == "lucene"), q), 0.0)


def repeats(df: ArrayLike, ttf: ArrayLike) -> Floats:
    """How far a term repeats within documents, from its total frequency `ttf`: 1 as usual, near 0 if it never does."""
    occurrences = np.maximum(ttf, df).astype(np.float64)
    repeated: Floats = np.subtract(occurrences, df) + USUAL_OCCURRENCES * USUAL_REPEATS
    return repeated / (occurrences + USUAL_OCCURRENCES) / USUAL_REPEATS


def saturation(tf: ArrayLike, length: ArrayLike, mean_length: ArrayLike, k1: ArrayLike, b: float) -> Floats:
    frequency = np.asarray(tf, dtype=np.float64)
    relative: Floats = np.divide(length, mean_length)
    return frequency / (frequency + np.asarray(k1, dtype=np.float64) * (1 - b + b * relative))


def stored_length(length: ArrayLike) -> Floats:
    """A length as Lucene's one-byte norm keeps it: exact up to 24, then four significant bits of the rest."""
    exact = np.asarray(length, dtype=np.int64)
    rest = np.maximum(exact - 24, 0)
    dropped = np.maximum(np.frexp(rest)[1] - 4, 0)
    stored: Floats = (exact - rest + (rest >> dropped << dropped)).astype(np.float64)
    return stored


def boost(wanted: Floats, current: Floats) -> Floats:
    """What turns the weight that the engine gives a term into the wanted one. No boost can lift a weight of 0."""
    return np.divide(wanted, current, out=np.ones(len(wanted)), where=current > 0)


def paper_q(hapax_density: float) -> float:
    return float(np.clip(1 - PAPER_SLOPE * hapax_density, LOWEST_Q, 1.0))


@dataclass(frozen=True)
class Preset:
    """What is changed besides q, to suit one kind of document. `recommend/presets.py` has the values."""

    name: str
    #: The power of `repeats` in a term's weight.
    burstiness: float
    #: The k1 of a term that is in most documents.
    common_k1: float
    #: A term in this share of the documents has half of that k1.
    rare_share: float
    b: float
    #: A document counts as at least this long, relative to the mean.
    shortest: float = 0.0

    def k1(self, df: ArrayLike, documents: ArrayLike) -> Floats:
        held = np.asarray(df, dtype=np.float64)
        return self.common_k1 * held / np.maximum(held + self.rare_share * np.asarray(documents, np.float64), 1e-30)


@dataclass(frozen=True)
class Formula:
    """How one term scores in one document. The defaults are Lucene's BM25."""

    q: float = 1.0
    form: IdfForm = "lucene"
    #: The index's own k1 and b. Under a preset, only short fields score by them.
    k1: float = 1.2
    b: float = 0.75
    #: (k1 + 1) where the engine's BM25 has that factor, else 1.
    gain: float = 1.0
    #: The constant that keeps the median score where BM25 had it.
    scale: float = 1.0
    #: None for the paper's plain q-log.
    preset: Preset | None = None
    #: Under a preset, a field with a mean length below this keeps BM25.
    short_field: float = 0.0

    @property
    def bm25(self) -> "Formula":
        """What the index scored by before any install."""
        return Formula(k1=self.k1, b=self.b, gain=self.gain)

    def on_field(self, mean_length: float) -> "Formula":
        """What a field of this mean length scores by. The other methods are for a field that is not short."""
        return self.bm25 if self.preset and mean_length < self.short_field else self

    def weight(self, df: ArrayLike, documents: ArrayLike, ttf: ArrayLike | None = None) -> Floats:
        """Without the term's total frequency `ttf`, it is taken to repeat as much as usual."""
        weight = self.scale * self.gain * idf(df, documents, self.q, self.form)
        if self.preset is None or ttf is None:
            return weight
        return weight * repeats(np.minimum(df, documents), ttf) ** self.preset.burstiness

    def saturation(
        self, df: ArrayLike, documents: ArrayLike, tf: ArrayLike, length: ArrayLike, mean_length: ArrayLike
    ) -> Floats:
        if not (preset := self.preset):
            return saturation(tf, length, mean_length, self.k1, self.b)
        counted = np.maximum(length, np.multiply(preset.shortest, mean_length))
        return saturation(tf, counted, mean_length, preset.k1(df, documents), preset.b)

    def saturates_as(self, other: "Formula") -> bool:
        """Whether the two differ in weights alone, so that boosts can turn one into the other exactly."""
        return self.preset == other.preset and (self.k1, self.b) == (other.k1, other.b)

    def score(
        self,
        df: ArrayLike,
        documents: ArrayLike,
        tf: ArrayLike,
        length: ArrayLike,
        mean_length: ArrayLike,
        ttf: ArrayLike | None = None,
    ) -> Floats:
        return self.weight(df, documents, ttf) * self.saturation(df, documents, tf, length, mean_length)

    def weight_under(self, current: "Formula", df: ArrayLike, documents: ArrayLike, ttf: ArrayLike) -> Floats:
        """The weight that ranks most like this formula on an index that keeps the k1 and b of `current`.

        A preset's lower k1 for a rare term is made up for by the score that it adds to a typical match. Not so where
        the preset also lowers b: the index's own b would then hand the heavier rare terms to short documents.
        """
        weight = self.weight(df, documents, ttf)
        if self.preset is None or current.preset or self.preset.b < current.b:
            return weight
        typical = (df, documents, np.maximum(np.divide(ttf, np.maximum(df, 1)), 1), 1, 1)
        return weight * self.saturation(*typical) / current.saturation(*typical)
