"""An estimate of what reindexing with an identifier-aware analyzer would give: BM25 over the sources, run here."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain, pairwise

import numpy as np

from qidf import progress
from qidf.cluster.dsl import has_field
from qidf.cluster.request import Json
from qidf.cluster.searching import Address, scan
from qidf.evaluate.identifiers import analyze
from qidf.evaluate.result import Reindexed
from qidf.evaluate.sweep import Sweep
from qidf.metrics.bootstrap import paired_bootstrap
from qidf.metrics.ranking import ndcg
from qidf.replay.judged import held_out
from qidf.search.budget import tokens_in
from qidf.statistics.shuffled import Shuffled, sampled_texts
from qidf.statistics.vectors import batch_size, texts_of
from qidf.text.analyzer import IDENTIFIER_ANALYZER
from qidf.weighting import idf, saturation, stored_length

#: An index with more tokens than this is sampled.
MOST_TOKENS = 6_000_000
#: BM25 all but ignores a document this long, and splitting all of it would take gigabytes.
LONGEST_TEXT = 2_000_000


def _everything(sweep: Sweep) -> Iterator[tuple[Address, str]]:
    shards = sweep.analyzed.shards
    target = shards.target
    body: Json = {"query": has_field(target.field), "size": 5 * batch_size(shards.mean_length)}
    with closing(scan(target.cluster, target.name, body | {"_source": target.source_paths})) as pages:
        yield from ((Address.of(hit), target.text_of(hit)) for page in pages for hit in page)


def _rivals(sweep: Sweep) -> list[Address]:
    """The documents that matter most: the relevant ones, and those that rank high today."""
    tops = (ranking.addresses for row in {0, sweep.best_row} for ranking in sweep.replay.rank(sweep.formulas[row], 3))
    return list(dict.fromkeys(chain(sweep.judged.relevant, *tops)))


def estimate_reindexed(sweep: Sweep, sizes: dict[Address, int]) -> Reindexed | None:
    """None where the index keeps no sources to analyze. Notes the tokens of each document that it reads in `sizes`."""
    shards, queries, formula = sweep.analyzed.shards, sweep.analyzed.queries, sweep.formulas[0][0]
    if not any(sampled_texts(shards.target, 8)):
        return None
    addresses: list[Address] = []
    if shards.live * shards.mean_length <= MOST_TOKENS:
        certain, total, documents = shards.live, shards.live, _everything(sweep)
    else:
        rivals = _rivals(sweep)
        drawn = Shuffled(shards.target, shards.target.whole).addresses(int(MOST_TOKENS / shards.mean_length))
        chosen = list(dict.fromkeys(chain(rivals, drawn)))
        certain, total = len(rivals), len(chosen)
        documents = zip(chosen, texts_of(shards.target, chosen, shards.mean_length), strict=True)

    def texts() -> Iterator[str]:
        with progress.task("Analyzing sources as a reindex would", total) as advance:
            for address, text in documents:
                addresses.append(address)
                sizes[address] = tokens_in(text)
                advance(1)
                yield text[:LONGEST_TEXT]

    left = [(at, *item) for at, query in enumerate(queries) for item in query.leave_out.items()]
    counts = analyze(chain((query.text for query in queries), (text for _, _, text in left), texts())).counts
    asked, without, held = (counts[a:b] for a, b in pairwise((0, len(queries), len(queries) + len(left), None)))
    # Each document drawn at random stands for its share of those not read.
    stands_for = np.ones(len(addresses))
    stands_for[certain:] = (shards.live - certain) / max(len(addresses) - certain, 1)
    lengths, postings = held.sum(axis=1), held.tocsc()
    mean_length, df = np.average(lengths, weights=stands_for), (postings > 0).T @ stands_for
    count = stands_for.sum()
    postings.data = saturation(
        postings.data, stored_length(lengths)[postings.indices], mean_length, formula.k1, formula.b
    )
    row_of = {address.id: row for row, address in enumerate(addresses)}
    left_row = {(at, document): row for row, (at, document, _) in enumerate(left)}
    scores = []
    for at, (start, end) in enumerate(pairwise(asked.indptr)):
        terms, repeats = asked.indices[start:end], asked.data[start:end]
        frequencies, rests = df[terms], {}
        for document in queries[at].leave_out.keys() & row_of.keys():
            whole = held[[row_of[document]]]
            rest = (whole - without[[left_row[at, document]]]).maximum(0)
            rests[row_of[document]] = tf, _ = rest[:, terms].toarray()[0], rest.sum()
            frequencies = frequencies - ((whole[:, terms].toarray()[0] > 0) & (tf == 0))
        weights = idf(frequencies, count) * repeats
        score = postings[:, terms] @ weights
        for row, (tf, length) in rests.items():
            score[row] = weights @ saturation(tf, stored_length(length), mean_length, formula.k1, formula.b)
        top = np.argpartition(-score, min(10, len(score) - 1))[:10]
        ranking = []
        for row in sorted((row for row in top.tolist() if score[row] > 0), key=lambda row: (-score[row], row)):
            ranking += [addresses[row].id, *(f"{row}\0{n}" for n in range(1, min(round(stands_for[row]), 10)))]
        scores.append(ndcg(ranking, sweep.judged.grades[at]))
    gain, over_q = (paired_bootstrap(np.array(scores), other)[0] for other in (sweep.ndcg[0], held_out(sweep.ndcg)))
    return Reindexed(
        ndcg=float(np.mean(scores)),
        gain=gain,
        share_read=min(len(addresses) / count, 1.0),
        is_better=over_q.mean > 0 and over_q.p_value < 0.05,
        analysis=IDENTIFIER_ANALYZER,
    )
