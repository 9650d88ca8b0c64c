"""An index's mapping, as far as the right to read documents reveals it: the names and types of its fields."""

import re
from contextlib import suppress

from more_itertools import flatten

from qidf.cluster.client import Cluster
from qidf.cluster.dsl import explaining, has_field
from qidf.cluster.mapping import USUAL_NAMES, Field, fields_of, values_at
from qidf.cluster.request import Json, Request, path
from qidf.errors import ClusterError

MOST_FIELDS_TRIED = 50
CHARACTERS_TRIED = 200


def mappings_from_field_caps(cluster: Cluster, name: str) -> dict[str, Json]:
    """By the name of each index."""
    reply = cluster.read(Request("GET", path(name, "_field_caps"), {"fields": "*"}))
    mappings: dict[str, Json] = {index: {} for index in reply["indices"]}
    for key, kinds in sorted(reply["fields"].items()):
        for kind, about in () if key.startswith("_") else kinds.items():
            # The indices are listed only where they differ.
            for index in about.get("indices") or mappings:
                place = _place_of(key, mappings[index])
                place["type"] = kind
                if not about.get("searchable", True) and index in (about.get("non_searchable_indices") or [index]):
                    place["index"] = False
    fields = [field for one in mappings.values() for field in fields_of(one).values() if field.is_text]
    with suppress(ClusterError):
        true_types = _true_types(cluster, name, fields)
        for field in fields:
            field.mapping["type"] = true_types.get(field.name, "text")
    return mappings


def _place_of(key: str, mappings: Json) -> Json:
    owner, inside = mappings, "properties"
    for part in key.split("."):
        owner = owner.setdefault(inside, {}).setdefault(part, {})
        inside = "properties" if owner.get("type", "object") in ("object", "nested") else "fields"
    return owner


def _true_types(cluster: Cluster, name: str, fields: list[Field]) -> dict[str, str]:
    """Elasticsearch reports several types as `text` that BM25 does not score. A trial search shows the real type."""
    distinct = {field.name: field for field in fields if not field.nested_in}.values()
    tried = sorted(distinct, key=lambda field: field.name.rpartition(".")[2] not in USUAL_NAMES)[:MOST_FIELDS_TRIED]

    def first_hits(bodies: list[Json]) -> list[Json]:
        # `read` would refuse a reply in which one search failed, and here the error names the field's type.
        request = Request("POST", path(name, "_msearch"), body=list(flatten(({}, body) for body in bodies)))
        replies = cluster.send(request)["responses"] if bodies else []
        return [next(iter(reply.get("hits", {}).get("hits", ())), reply) for reply in replies]

    samples = first_hits([explaining(has_field(f.name)) | {"explain": False, "_source": [f.root]} for f in tried])
    texts = (" ".join(values_at(hit.get("_source"), field.root)) for field, hit in zip(tried, samples, strict=True))
    # On `semantic_text`, a `match` would call the model, while this is refused with the name of the type.
    queries = (
        {"multi_match": {"query": text[:CHARACTERS_TRIED] or "qidf", "fields": [field.name]}}
        for field, text in zip(tried, texts, strict=True)
    )
    types = {}
    for field, outcome in zip(tried, first_hits(list(map(explaining, queries))), strict=True):
        if named := re.search(r"of type \[(\w+)\]", str(outcome.get("error", ""))):
            types[field.name] = named[1]
        elif "_explanation" in outcome and "weight(" not in str(outcome["_explanation"]):
            # It may be `pattern_text`, which scores alike.
            types[field.name] = "match_only_text"
    return types
