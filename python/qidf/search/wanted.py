"""What the caller wants of each hit: the part of the request that asks for it, and the hits that come of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from qidf.cluster.dsl import LARGEST_PAGE
from qidf.cluster.mapping import values_at
from qidf.cluster.request import Json
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.search.budget import fitting, tokens_in
from qidf.search.lines import matching_lines
from qidf.search.results import Hit

USUAL_SIZE = 10
#: With a budget and no size, the hits are chosen among this many.
BUDGET_SIZE = 100
PATH_NAMES = ("path", "file_path", "filepath", "filename", "file_name", "file")


def path_field(target: Target) -> str | None:
    fields = [field for field in target.indices[0].fields.values() if field.type in ("keyword", "text", "wildcard")]
    names = [field.name for field in fields if field.root == field.name and not field.nested_in]
    found = (name for usual in PATH_NAMES for name in names if name.rpartition(".")[2].lower() == usual)
    return next(found, None)


@dataclass(frozen=True)
class Wanted:
    size: int | None = None
    filters: Json | Sequence[Json] | None = None
    source: bool | str | Sequence[str] = True
    highlight: bool | Json = False
    budget: int | None = None
    lines: int = 0
    explain: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.count <= LARGEST_PAGE:
            raise QidfError(f"The size must be from 0 to {LARGEST_PAGE:,}, not {self.size}.")
        if self.budget is not None and self.budget < 1:
            raise QidfError(f"The budget must be 1 token or more, not {self.budget}.")

    @property
    def count(self) -> int:
        return self.size if self.size is not None else BUDGET_SIZE if self.budget else USUAL_SIZE

    @property
    def _selected(self) -> list[str]:
        return (
            [] if isinstance(self.source, bool) else [self.source] if isinstance(self.source, str) else [*self.source]
        )

    @property
    def _shows_text(self) -> bool:
        return bool(self.source or self.budget or self.lines)

    def in_request(self, targets: Sequence[Target], path: str | None, texts: bool = False) -> Json:
        """`texts` asks for the text of each field, whatever the caller wants."""
        needed = [place for target in targets for place in target.source_paths]
        if not (texts or self.budget or self.lines):
            needed = []
        elif path:
            needed.append(path)
        body: Json = {"_source": self.source is True or [*self._selected, *needed] or False, "track_total_hits": False}
        if self.highlight:
            options = self.highlight if isinstance(self.highlight, Mapping) else {}
            body["highlight"] = {"fields": {target.field: {} for target in targets}, **options}
        return body

    def hits(
        self, found: list[Json], targets: Sequence[Target], path: str | None, words: Mapping[str, float]
    ) -> list[Hit]:
        # A lexicon fetches every text, and a batch's results would otherwise keep them all.
        texts = [max((t.text_of(hit) for t in targets), key=len) if self._shows_text else "" for hit in found]
        if self.budget and found and not any(texts):
            raise QidfError(f"A budget needs the text of `{targets[0].field}`, which these hits' sources do not hold.")
        kept = fitting(map(tokens_in, texts), self.budget) if self.budget else range(len(found))
        return [self._hit(found[at], texts[at], path, words) for at in kept]

    def _hit(self, hit: Json, text: str, path: str | None, words: Mapping[str, float]) -> Hit:
        source = hit.get("_source", {})
        paths = values_at(source, path) if path else None
        if self.source is not True:
            # What qidf fetched for its own use is not passed on.
            roots = [pattern.partition(".")[0] for pattern in self._selected]
            source = {k: v for k, v in source.items() if any(fnmatchcase(k.partition(".")[0], r) for r in roots)}
        return Hit(
            id=hit["_id"],
            index=hit["_index"],
            score=hit["_score"],
            path=paths[0] if paths else None,
            text=text or None,
            tokens=tokens_in(text) or None,
            source=source,
            highlight=hit.get("highlight", {}),
            lines=matching_lines(text, words, self.lines) if self.lines else [],
        )
