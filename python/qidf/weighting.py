"""The formulas, as pure functions over numpy arrays.

Source: Radha and Goktas, "Improving BM25 Code Retrieval Under Fixed Generic Tokenization: Adaptive q-Log Odds as a
Drop-In BM25 Fix", arXiv 2605.18561.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qidf.errors import QidfError

Floats = NDArray[np.float64]
IdfForm = Literal["lucene", "rsj"]

PAPER_SLOPE = 7.28
LOWEST_Q = 0.05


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


def saturation(tf: ArrayLike, length: ArrayLike, mean_length: ArrayLike, k1: float, b: float) -> Floats:
    frequency = np.asarray(tf, dtype=np.float64)
    relative: Floats = np.divide(length, mean_length)
    return frequency / (frequency + k1 * (1 - b + b * relative))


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
class Formula:
    """How one term scores in one document. The defaults are Lucene's BM25."""

    q: float = 1.0
    form: IdfForm = "lucene"
    k1: float = 1.2
    b: float = 0.75
    #: (k1 + 1) where the engine's BM25 has that factor, else 1.
    gain: float = 1.0
    #: The constant that keeps the median score where BM25 had it.
    scale: float = 1.0

    @property
    def bm25(self) -> "Formula":
        """What the index scored by before any install."""
        return replace(self, q=1.0, form="lucene", scale=1.0)

    def weight(self, df: ArrayLike, documents: ArrayLike) -> Floats:
        return self.scale * self.gain * idf(df, documents, self.q, self.form)

    def score(
        self, df: ArrayLike, documents: ArrayLike, tf: ArrayLike, length: ArrayLike, mean_length: ArrayLike
    ) -> Floats:
        return self.weight(df, documents) * saturation(tf, length, mean_length, self.k1, self.b)
