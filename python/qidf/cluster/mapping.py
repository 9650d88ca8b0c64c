"""The fields of a mapping, and which of them to work on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from qidf.cluster.request import Json
from qidf.errors import QidfError

USUAL_NAMES = ("content", "text", "code", "body", "contents", "page_content")


@dataclass(frozen=True)
class Field:
    name: str
    mapping: Json
    #: The field that a multi-field takes its text from; else the field itself.
    root: str
    nested_in: str | None = None

    @property
    def type(self) -> str:
        return str(self.mapping.get("type", "object"))

    @property
    def similarity(self) -> str:
        return str(self.mapping.get("similarity", "default"))

    @property
    def is_searchable(self) -> bool:
        """The engines search a keyword that is not indexed by its doc values."""
        return bool(self.mapping.get("index", True) or self.mapping.get("doc_values", self.type != "text"))

    @property
    def is_text(self) -> bool:
        return self.type == "text" and self.mapping.get("index", True)


def fields_of(mappings: Json) -> dict[str, Field]:
    def walk(properties: Json, prefix: str, nested_in: str | None) -> Iterator[Field]:
        for key, mapping in properties.items():
            name = prefix + key
            yield Field(name, mapping, name, nested_in)
            for suffix, inner in mapping.get("fields", {}).items():
                yield Field(f"{name}.{suffix}", inner, name, nested_in)
            inside = name if mapping.get("type") == "nested" else nested_in
            yield from walk(mapping.get("properties", {}), f"{name}.", inside)

    return {field.name: field for field in walk(mappings.get("properties", {}), "", None)}


def choose_field(fields: Mapping[str, Field], wanted: str | None, index: str) -> str:
    """`wanted` if qidf can work on it, or else the one obvious text field."""
    texts = [field for field in fields.values() if field.is_text and not field.nested_in]
    listed = f"Its text fields: {', '.join(f'`{field.name}`' for field in texts)}." if texts else ""
    listed = listed or "It has no text field outside nested objects."
    if wanted is None:
        main = [field.name for field in texts if field.root == field.name] or [field.name for field in texts]
        usual = [name for name in main if name.rpartition(".")[2] in USUAL_NAMES]
        if len(main) == 1 or len(usual) == 1:
            return (usual or main)[0]
        if not fields:
            raise QidfError(f"`{index}` is empty: it has no fields yet. Index some documents first.")
        raise QidfError(f"Choose a field of `{index}` with --field. {listed}")
    field = fields.get(wanted)
    if field is None:
        raise QidfError(f"No field `{wanted}` in `{index}`. {listed}")
    if field.nested_in:
        raise QidfError(
            f"`{wanted}` is inside the nested field `{field.nested_in}`, whose statistics cannot be read. {listed}"
        )
    if not field.is_text:
        kind = "not indexed" if field.type == "text" else f"of type `{field.type}`"
        raise QidfError(f"`{wanted}` in `{index}` is {kind}, so BM25 has no term frequencies to rank it by. {listed}")
    return wanted


def source_paths(fields: Mapping[str, Field], name: str) -> list[str]:
    """The places in a document's source that a field's text comes from."""
    root = fields[name].root
    return [root, *(field.name for field in fields.values() if root in field.mapping.get("copy_to", ()))]


def values_at(source: Any, dotted: str) -> list[str]:
    """The values at a dotted path, whether the source spells it with objects, arrays or dotted keys."""
    if isinstance(source, list):
        return [value for item in source for value in values_at(item, dotted)]
    if not isinstance(source, dict):
        return [str(source)] if source is not None and not dotted else []
    return [
        value
        for key, inner in source.items()
        if dotted == key or dotted.startswith(f"{key}.")
        for value in values_at(inner, dotted[len(key) + 1 :])
    ]
