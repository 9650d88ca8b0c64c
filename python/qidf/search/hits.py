"""From the engine's hits to the caller's: locations, sources, lines and excerpts. Pure."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from qidf.cluster.locations import LocationFields
from qidf.cluster.request import Json
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.search.budget import excerpt_tokens, tokens_in
from qidf.search.options import HitOptions
from qidf.search.passages import LineFinder, joined
from qidf.search.results import Hit, TermWeight
from qidf.text.words import parts_of, words_in


class HitMaker:
    def __init__(self, options: HitOptions, targets: Sequence[Target], locations: LocationFields) -> None:
        self._options, self._targets, self._locations = options, targets, locations
        self._text_paths = [place for target in targets for place in target.source_paths]
        # The engine's own rule for `_source`: `*` is the only wildcard, and an object comes with all that it holds.
        names = "|".join(re.escape(name).replace(r"\*", ".*") for name in options.selected)
        self._is_selected = re.compile(rf"(?s)(?:{names})(?:\..*)?").fullmatch if names else lambda name: None
        self._shows_text = bool(
            options.source is True or options.budget or options.lines or any(map(self._is_selected, self._text_paths))
        )

    def source(self, for_ranking: bool) -> bool | list[str]:
        """The `_source` to ask the engine for."""
        options = self._options
        if options.source is True:
            return True
        needed = [*options.selected, *(self._text_paths if for_ranking or self._shows_text else ())]
        return [*needed, *self._locations.source_paths] if needed else False

    def highlighting(self) -> Json:
        """What to add to a request for the highlights, if they are wanted."""
        if not (wanted := self._options.highlight):
            return {}
        fields: Json = {target.field: {} for target in self._targets}
        return {"highlight": {"fields": fields, **(wanted if isinstance(wanted, Mapping) else {})}}

    def hits(self, found: list[Json], finder: LineFinder) -> list[Hit]:
        """With a budget, each hit in turn is kept whole if it fits, and else as an excerpt while there is room."""
        texts = [""] * len(found)
        for target in self._targets if self._shows_text else ():
            texts = [max(longest, target.text_of(hit), key=len) for longest, hit in zip(texts, found, strict=True)]
        room, hits = self._options.budget, list[Hit]()
        if room and found and not any(texts):
            raise QidfError(f"A budget needs the text of `{self._targets[0].field}`, which these hits' sources lack.")
        for raw, text in zip(found, texts, strict=True):
            limit = None
            if room is not None and tokens_in(text) > room:
                limit = excerpt_tokens(room, is_first=not hits, is_last=raw is found[-1])
            if limit != 0:
                hits.append(self._hit(raw, text, finder, limit))
                room = room and room - (hits[-1].tokens or 0)
        return hits

    def _hit(self, raw: Json, text: str, finder: LineFinder, limit: int | None) -> Hit:
        options, source = self._options, raw.get("_source", {})
        # What qidf fetched for its own use is not passed on, so that a result is the same with a lexicon or without.
        repo, path, start = self._locations.of(raw if options.source or self._shows_text else {"_id": raw["_id"]})
        passages = finder.best_passages(text, limit, start or 1, path) if limit else []
        shown = joined(passages) if limit else text
        return Hit(
            id=raw["_id"],
            index=raw["_index"],
            score=raw["_score"],
            repo=repo,
            path=path,
            start_line=start,
            numbering="chunk" if start is None and self._locations.chunked else "file",
            text=shown or None,
            tokens=tokens_in(shown) or None,
            excerpt=bool(limit),
            passages=passages,
            source=source if options.source is True else self._selected(source, "") or {},
            highlight=raw.get("highlight", {}),
            lines=finder.matching_lines(text, options.lines, start or 1, path) if options.lines else [],
            reasons=raw.get("reasons", {}),
        )

    def _selected(self, value: Any, prefix: str) -> Any:
        """The selected fields inside a value that is not itself selected. Something false if it has none."""
        if isinstance(value, list):
            return [kept for item in value if (kept := self._selected(item, prefix))]
        kept = {}
        for key, inner in value.items() if isinstance(value, dict) and self._options.selected else ():
            if self._is_selected(prefix + key):
                kept[key] = inner
            elif inside := self._selected(inner, f"{prefix}{key}."):
                kept[key] = inside
        return kept


def shown_terms(terms: Sequence[TermWeight], query: str, texts: Sequence[str]) -> list[TermWeight]:
    """An explanation with nothing from the lexicon that is in neither the query nor the texts of the hits.

    The lexicon also holds the names in documents that a filter hides, and in deleted ones.
    """
    text = "\n".join(texts)
    lowered = text.lower()
    own = {part for word in words_in(query) for part in (word.decode().lower(), *parts_of(word))}

    def as_spelled_in_hits(name: str) -> str | None:
        escaped = re.escape(name)
        found = name.lower() in lowered and re.search(rf"(?i)(?<![a-z0-9]){escaped}(?![a-z0-9])", text)
        return found[0] if found else None

    shown = []
    for term in terms:
        held = list(dict.fromkeys(filter(None, map(as_spelled_in_hits, term.identifiers))))
        if held or term.term.lower() in own:
            shown.append(term.model_copy(update={"identifiers": held}))
    return shown
