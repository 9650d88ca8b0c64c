"""The hapax density h_tok: terms found in exactly one live document, per token of the field.

Each hapax lies in one document, so random documents give a ratio estimate of it.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from pydantic import BaseModel

from qidf.statistics.sample import Sample
from qidf.statistics.shards import ShardStatistics
from qidf.weighting import paper_q

#: The standard error of the paper's q that a sample aims at.
WANTED_ERROR = 0.009
#: A few documents hold most of the hapaxes, so a small sample would understate its own error.
SMALLEST_SAMPLE, FIRST_DOCUMENTS, MOST_DOCUMENTS = 100, 1500, 20_000
MOST_SAMPLED_TOKENS = 1_500_000
DF_BINS = (1, 2, 10, 100, 1000)


@dataclass(frozen=True)
class HapaxDensity:
    value: float
    standard_error: float

    @property
    def interval(self) -> tuple[float, float]:
        return max(self.value - 1.96 * self.standard_error, 0.0), self.value + 1.96 * self.standard_error

    @property
    def error_in_q(self) -> float:
        """The standard error of the paper's q. It vanishes where that q is clipped."""
        highest, lowest = map(paper_q, self.interval)
        q = paper_q(self.value)
        return max(highest - q, q - lowest) / 1.96


class DfBin(BaseModel):
    df: str
    share_of_terms: float
    share_of_tokens: float


def hapax_density(sample: Sample) -> HapaxDensity:
    numbers, frequencies = map(np.concatenate, zip(*sample.documents, strict=True))
    if sample.is_whole:
        return HapaxDensity(float(np.sum(sample.df == 1) / frequencies.sum()), 0.0)
    candidate = sample.df_in_sample() == 1
    checked, is_hapax = candidate & sample.looked_up, sample.df == 1
    share, rate = (checked.sum() / candidate.sum(), is_hapax[checked].mean()) if checked.any() else (1.0, 0.0)
    # A candidate is a term that one sampled document holds. Each counts as `rate` of a hapax, and the error of that on
    # the checked candidates is scaled up to stand for the unchecked ones.
    hapax_estimate = candidate * rate + checked * (is_hapax - rate) / share
    drawn = len(sample.documents)
    owner = np.repeat(np.arange(drawn), [len(terms) for terms, _ in sample.documents])
    hapaxes, tokens = np.bincount(owner, hapax_estimate[numbers], drawn), np.bincount(owner, frequencies, drawn)
    density, read = hapaxes.sum() / tokens.sum(), drawn / sample.shards.live
    # Reading more of the index removes the error from the documents not drawn, but not from the terms not checked.
    of_documents = drawn * np.var(hapaxes - density * tokens, ddof=1)
    of_terms = candidate.sum() * rate * (1 - rate) * (1 - share) / share
    return HapaxDensity(float(density), float(math.sqrt((1 - read) * of_documents + read * of_terms) / tokens.sum()))


def sample_of(shards: ShardStatistics, exact: bool = False) -> Sample:
    """Enough documents to know the paper's q within `WANTED_ERROR`, or as many as the caps allow."""
    sample = Sample(shards)
    if exact:
        sample.read_all()
        return sample
    most = max(SMALLEST_SAMPLE, min(MOST_DOCUMENTS, int(MOST_SAMPLED_TOKENS / shards.mean_length)))
    sample.draw(min(FIRST_DOCUMENTS, most))
    while not sample.is_whole and (drawn := len(sample.documents)) < most:
        if (error := hapax_density(sample).error_in_q) <= WANTED_ERROR:
            break
        # The variance is proportional to 1/drawn - 1/live.
        needed = 1 / ((1 / drawn - 1 / shards.live) * (WANTED_ERROR / error) ** 2 + 1 / shards.live)
        # One odd document can inflate the error, so grow by steps.
        wanted = min(most, 3 * drawn, math.ceil(1.1 * needed))
        # If half of the index is needed, read all of it: that gives every df, and costs less than looking terms up.
        if shards.live <= min(2 * needed, most):
            wanted = shards.live
        sample.draw(wanted - drawn)
    return sample


def bin_labels() -> list[str]:
    spans = [f"{low:,}-{high - 1:,}" for low, high in pairwise(DF_BINS[1:])]
    return ["1", *spans, f"{DF_BINS[-1]:,}+"]


def df_distribution(sample: Sample) -> list[DfBin]:
    read = min(len(sample.documents) / sample.shards.live, 1.0)
    # A rare term seldom shows in a sample, so each one seen stands for many.
    terms = 1 / (1 - (1 - read) ** sample.df)
    numbers, frequencies = map(np.concatenate, zip(*sample.documents, strict=True))
    bins = np.digitize(sample.df, DF_BINS) - 1
    by_term = np.bincount(bins, terms, len(DF_BINS))
    by_token = np.bincount(bins[numbers], frequencies, len(DF_BINS))
    return [
        DfBin(df=label, share_of_terms=of_terms, share_of_tokens=of_tokens)
        for label, of_terms, of_tokens in zip(
            bin_labels(), by_term / by_term.sum(), by_token / by_token.sum(), strict=True
        )
    ]
