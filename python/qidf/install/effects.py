"""What redefining a field's similarity would touch, break or cost."""

from collections.abc import Iterator, Sequence

from qidf.cluster.target import Index, Target
from qidf.errors import QidfError
from qidf.install import checks
from qidf.install.plan import Finding
from qidf.judgments.queries import Query
from qidf.similarity.record import records_of
from qidf.weighting import Formula

BUILT_IN = ("BM25", "LegacyBM25", "boolean", "classic")


def similarity_of(index: Index, field: str) -> str:
    """The name of the similarity that the field follows, if qidf may redefine it."""
    name = index.fields[field].similarity
    kind = index.settings.get(f"index.similarity.{name}.type", "BM25")
    where = f"`{field}` in `{index.name}`"
    if name in BUILT_IN:
        raise QidfError(
            f'{where} is pinned to the built-in similarity "{name}", which no setting can change. '
            f"Use {checks.READ_ONLY_ROUTE}."
        )
    if kind not in ("BM25", "LegacyBM25") and name not in records_of(index):
        what = "a scripted similarity that qidf did not install" if kind == "scripted" else f"{kind}, not BM25"
        raise QidfError(f"{where} follows `{name}`, which is {what}. qidf leaves it alone; choose another --field.")
    return name


def _fields_following(index: Index, similarity: str) -> list[str]:
    scored = (field for field in index.fields.values() if field.type in ("text", "keyword", "search_as_you_type"))
    return [field.name for field in scored if field.similarity == similarity and field.mapping.get("index", True)]


def side_effects(target: Target, queries: Sequence[Query]) -> Iterator[Finding]:
    for index in target.indices:
        similarity = similarity_of(index, target.field)
        for field in (index.fields[name] for name in _fields_following(index, similarity)):
            options = field.mapping.get("index_options", "docs" if field.type == "keyword" else "positions")
            if options == "docs" and field.mapping.get("norms", field.type != "keyword"):
                yield Finding(
                    message=f"`{field.name}` in `{index.name}` has index_options: docs. Documents written while the "
                    "script is installed get other lengths there, which a rollback cannot undo.",
                    risk="docs-only-norms",
                )
    if not target.cluster.engine.opensearch and any("combined_fields" in query.kinds for query in queries):
        message = "Your queries use combined_fields, which Elasticsearch refuses once the similarity is not BM25."
        yield Finding(message=f"{message} Change them to multi_match first.", risk="combined-fields")


def consequences(target: Target, formula: Formula, has_queries: bool) -> Iterator[str]:
    yield "The analyzer, the mappings and the documents are untouched. `qidf rollback` restores settings and scores."
    others = {name for index in target.indices for name in _fields_following(index, similarity_of(index, target.field))}
    if others := others - {target.field}:
        names = ", ".join(f"`{name}`" for name in sorted(others))
        if formula.preset:
            yield (
                f"These fields follow the same similarity: {names}. Those with a mean length under "
                f"{formula.short_field:g} terms keep their BM25 scores; longer ones change too."
            )
        else:
            yield f"These fields follow the same similarity, and change too: {names}."
    if formula.preset and (formula.k1, formula.b) != (Formula.k1, Formula.b):
        yield f"The preset takes the place of the index's own k1 of {formula.k1:g} and b of {formula.b:g}."
    if (scale := formula.scale) != 1:
        basis = "your queries" if has_queries else "queries made from sampled documents (--queries uses yours)"
        yield (
            f"Scores are multiplied by {scale:g}, to keep the median top score of {basis}. "
            "Their spread widens: check any min_score."
        )
    if target.cluster.engine.serial_search_settings:
        yield "Concurrent segment search is turned off for the index, since it gives a script wrong scores."
    if not target.cluster.engine.opensearch and not has_queries:
        yield "Elasticsearch refuses combined_fields queries under a scripted similarity. --queries checks yours."
    if target.shards > 1:
        yield (
            f"Each of the {target.shards} shards scores by its own df, which q-log magnifies: expect to lose about a "
            "fifth of the gain on 5 shards, and half on 20. Searching with search_type=dfs_query_then_fetch "
            "wins it back, for one more round trip to the shards."
        )
