"""How a field scores now, from the explanation of one real search. This needs only the right to search."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from qidf.cluster.client import Cluster
from qidf.cluster.dsl import explaining, term_query
from qidf.cluster.request import Json
from qidf.cluster.searching import hits_of, search
from qidf.errors import QidfError
from qidf.similarity.scripts import formula_in
from qidf.weighting import Formula

#: Each input of `Formula.score`: its name in BM25's explanation, and in a script's.
INPUTS = (("n", "term.docFreq"), ("N", "field.docCount"), ("freq", "doc.freq"), ("dl", "doc.length"))


@dataclass(frozen=True)
class Probe:
    formula: Formula
    scripted: bool
    score: float
    #: The df, documents, tf, length and mean length behind `score`; under a script, the term's total frequency too.
    inputs: tuple[float, ...]

    def agrees_with(self, formula: Formula) -> bool:
        expected = formula.on_field(self.inputs[4]).score(*self.inputs)
        return abs(self.score - float(expected)) <= 1e-5 * self.score + 1e-30


def _nodes(explanation: Json) -> Iterator[Json]:
    yield explanation
    for detail in explanation.get("details", []):
        yield from _nodes(detail)


def read_explanation(hit: Json, field: str) -> Probe:
    nodes = list(_nodes(hit["_explanation"]))
    values = {node["description"].partition(",")[0]: node["value"] for node in nodes}
    # For synonyms and phrases, the frequency has another name, and its value in the description.
    values.setdefault("freq", next((values[name] for name in values if "Freq=" in name), 1.0))
    # OpenSearch's document-level security adds a clause, whose constant score is no part of the term's.
    term = next((node for node in nodes if node["description"].startswith("weight(")), nodes[0])
    score = hit["_score"] if term is nodes[0] else term["value"]
    script = next((node["description"] for node in nodes if "ScriptedSimilarity" in node["description"]), None)
    if script and (formula := formula_in(script)):
        mean_length = values["field.sumTotalTermFreq"] / values["field.docCount"]
        inputs = (*(values[name] for _, name in INPUTS), mean_length, values["term.totalTermFreq"])
        return Probe(formula.on_field(mean_length), True, score, inputs)
    if script is None and values.keys() >= {"k1", "b", "avgdl"}:
        formula = Formula(k1=values["k1"], b=values["b"], gain=round(values.get("boost", 1.0), 6))
        return Probe(formula, False, score, (*(values[name] for name, _ in INPUTS), values["avgdl"]))
    what = "a scripted similarity that qidf did not install" if script else "a similarity other than BM25"
    raise QidfError(f"`{field}` in `{hit['_index']}` is scored by {what}. qidf works on BM25 fields; choose another.")


def probe(cluster: Cluster, index: str, field: str, terms: Iterable[str]) -> Probe | None:
    """Search for each term in turn, until one has a hit."""
    for term in terms:
        for hit in hits_of(search(cluster, index, explaining(term_query(field, term)))):
            return read_explanation(hit, field)
    return None
