"""What the MCP server's tools do, as flows. The search core ranks, and picks each hit's passages."""

import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from qidf.cluster.flow import Flow
from qidf.cluster.locations import check_fields
from qidf.cluster.request import Json
from qidf.errors import QidfError
from qidf.search.flow import SearchFlows
from qidf.search.options import BUDGET_SIZE, HitOptions, Search, fields_in, filter_list
from qidf.search.passages import LineFinder
from qidf.search.results import Hit
from qidf.serve.mcp_catalog import Catalog
from qidf.serve.mcp_chunks import Stretch, assemble
from qidf.serve.mcp_fitting import HitText, add_beginning, add_hits
from qidf.serve.mcp_names import Glob, nearest
from qidf.serve.mcp_reply import Excerpt, FileName, ToolReply, quoted

USUAL_TOKENS = 2000
#: A reply shows a hit for about every this many tokens, up to so many. The last then has about five lines.
TOKENS_PER_HIT, MOST_HITS = 125, 40
#: With a `limit`, a hit may be as short as this: its name and about one line.
FEWEST_TOKENS_PER_HIT = 50
#: The ranker orders at least this many hits whatever is asked for, so it costs nothing to count those left out.
COUNTED_HITS = 20
#: This many characters of a small budget go to the best hit before any go to notes.
ROOM_BEFORE_NOTES = 250
LONGEST_NAME = 1000
LONGEST_GLOB = 200
INFERRED = "Whitespace between chunks is inferred, so line numbers may be slightly off."
ESTIMATED = "The index lacks the place of some chunks. Estimated lines count only what it has, and work in read_code."


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    max_tokens: int = Field(USUAL_TOKENS, ge=1, description="The most tokens in the reply.")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        return {name: value for name, value in given.items() if value is not None}


class SearchArguments(Arguments):
    query: str = Field(pattern=r"\S", description="A symbol, a question, an error message or a whole issue. No syntax.")
    repo: str = Field("", max_length=LONGEST_NAME, description="Only this repository. It also sharpens the ranking.")
    path: str = Field(
        "", max_length=LONGEST_GLOB, description="Only this folder, file or glob: src/, *.{ts,tsx}, !*_test.go"
    )
    limit: int = Field(0, ge=0, description="The most passages. By default, as many as fit.")

    @property
    def count(self) -> int:
        """How many hits to show."""
        if self.limit:
            return max(min(self.max_tokens // FEWEST_TOKENS_PER_HIT, self.limit, BUDGET_SIZE), 1)
        return max(min(self.max_tokens // TOKENS_PER_HIT, MOST_HITS), 1)


class ReadArguments(Arguments):
    path: str = Field(min_length=1, max_length=LONGEST_NAME, description="As search_code gave it.")
    repo: str = Field("", max_length=LONGEST_NAME, description="Needed if several repositories have the path.")
    start_line: int = Field(1, ge=0, description="Counted from 1.")
    end_line: int = Field(0, ge=0, description="Included. By default, the file's last.")


class ListArguments(Arguments):
    name: str = Field("", max_length=LONGEST_NAME, description="Only names that contain this.")


class CodeTools:
    def __init__(self, flows: SearchFlows, filters: Sequence[Json], ranking_note: Callable[[], str]) -> None:
        """`ranking_note` says why there is no lexicon."""
        self._flows, self._filters, self._ranking_note = flows, filter_list(filters), ranking_note

    def catalog(self) -> Flow[Catalog]:
        snapshot = yield from self._flows.snapshot()
        # A `must_not` on a misspelled field would hide nothing.
        check_fields(snapshot.name, snapshot.indices, fields_in(self._filters))
        return Catalog(snapshot, self._filters)

    def search_code(self, asked: SearchArguments) -> Flow[ToolReply]:
        catalog, glob = (yield from self.catalog()), Glob.parse(asked.path) if asked.path else None
        # What the engine cannot filter exactly is sifted here, from more hits.
        sifts_paths = glob is not None and not catalog.path_keyword
        sifts = sifts_paths or (asked.repo and not catalog.locations.exact_repo_fields)
        size = BUDGET_SIZE if sifts else max(asked.count + 1, COUNTED_HITS)
        search = Search(asked.query, [*catalog.filters, *catalog.in_repo(asked.repo), *catalog.under(glob)])
        source = catalog.snapshot.description.target.source_paths
        (result,) = yield from self._flows.results([search], HitOptions(size, source=source))
        if result.hits and not any(hit.text for hit in result.hits):
            raise QidfError("This index can be searched, but does not keep the text of its documents.")
        hits = [hit for hit in result.hits if hit.text and catalog.is_in_repo(_name_of(hit), asked.repo)]
        notes, may_have_more = [] if catalog.snapshot.lexicon else [self._ranking_note()], len(result.hits) == size
        if glob and sifts_paths:
            hits = [hit for hit in hits if glob.keeps(_name_of(hit).path)]
            notes += [f"This index cannot filter by path, so `path` only sifted the best {size} hits."] * may_have_more
        reply = ToolReply(asked.max_tokens, structured=True)
        if hits:
            texts, placing_notes = yield from _placed(catalog, hits[: asked.count])
            notes += placing_notes
            longest = [*_left_out(len(hits), True, "max_tokens", True), *notes]
            spare = min(sum(map(reply.cost, longest)), max(reply.room - ROOM_BEFORE_NOTES, 0))
            finder = LineFinder(result.words, self._flows.parsed)
            if not (shown := add_hits(reply, spare, texts, finder, asked.limit or sys.maxsize)):
                raise QidfError("No hit fits. Raise max_tokens.")
            pairs = zip_longest(reply.excerpts, texts[:shown])
            are_whole = all(part and whole and len(part.text) >= len(whole.text.strip()) for part, whole in pairs)
            bound = "limit" if shown == (asked.limit or MOST_HITS) else "max_tokens"
            notes[:0] = _left_out(len(hits) - shown, may_have_more, bound, catalog.locations.chunked or not are_whole)
        else:
            yield from catalog.check_repo(asked.repo)
            if glob:
                yield from catalog.check_glob(asked.path, asked.repo)
            notes.insert(0, "No code matches. Try other words, or the name of a symbol.")
        for note in notes:
            reply.add(note)
        return reply

    def read_code(self, asked: ReadArguments) -> Flow[ToolReply]:
        first, last = max(asked.start_line, 1), asked.end_line or sys.maxsize
        if 0 < asked.end_line < first:
            raise QidfError(f"end_line, {last}, is before start_line, {first}.")
        name, versions, is_whole = yield from (yield from self.catalog()).file(asked.path, asked.repo)
        file, reply = assemble(versions[0]), ToolReply(asked.max_tokens)
        end, stretches = file.stretches[-1].end_line, file.lines(first, last)
        if not any(chunk.text for chunk in versions[0]):
            reply.add(f"{name} is empty, or the index does not keep its text.")
            return reply
        if not stretches:
            held = ", ".join(f"{stretch.start_line}-{stretch.end_line}" for stretch in file.stretches)
            raise QidfError(f"The index has none of those lines of {name}. It has {held}.")
        notes = [INFERRED] * file.inferred + [ESTIMATED] * any(stretch.estimated for stretch in stretches)
        if len(versions) > 1:
            notes.append(f"The index holds {len(versions)} versions of this path. This is the first.")
        if file.conflicting:
            notes.append("Some chunks contradict each other, so these lines may be from several versions of the file.")
        if not is_whole:
            notes.append(f"Only {len(versions[0]):,} of this file's chunks could be read.")
        parts: list[Excerpt | str] = []
        at = first
        for stretch in stretches:
            if stretch.start_line > at or parts:
                parts.append(_gap(at, stretch))
            parts.append(
                Excerpt(name, stretch.start_line, stretch.end_line, "\n".join(stretch.lines), stretch.estimated)
            )
            at = stretch.end_line + 1
        if at <= min(last, end):
            parts.append(_gap(at, Stretch(last + 1, [])))
        if not reply.add(*parts, *notes):
            add_beginning(reply, parts, notes, end)
        elif asked.end_line and last < end:
            reply.add(f"The file goes on to line {end}.")
        return reply

    def list_repos(self, asked: ListArguments) -> Flow[ToolReply]:
        catalog, reply = (yield from self.catalog()), ToolReply(asked.max_tokens)
        if not catalog.locations.repo:
            reply.add("This index names no repositories. Search without `repo`.")
            return reply
        repos, are_all = yield from catalog.repos()
        names = [name for name in repos if asked.name.lower() in name.lower()]
        if not names:
            reply.add(f"No name contains {quoted(asked.name)}. The nearest:" if repos else "There are no repositories.")
            names = nearest(asked.name, repos)

        def left_out(count: int) -> str:
            return f"Left out: {count:,} smaller repositories. Give `name`, or raise max_tokens."

        partial = [] if are_all else ["There may be more: this index cannot list them all."]
        spare = sum(map(reply.cost, [left_out(len(names)), *partial]))
        lines = [f"{quoted(name)} ({repos[name]:,} documents)" if are_all else quoted(name) for name in names]
        if not reply.add(*lines, *partial):
            shown = next((at for at, line in enumerate(lines) if not reply.add(line, spare=spare)), len(lines))
            reply.add(left_out(len(names) - shown), *partial)
        return reply


def _name_of(hit: Hit) -> FileName:
    return FileName(hit.repo, hit.path or hit.id)


def _left_out(hits: int, may_have_more: bool, bound: str, are_cut: bool) -> list[str]:
    """`bound` is the argument that kept those hits out."""
    missing = [f"{hits}{'+' * may_have_more} lower-ranked (raise {bound})"] * (hits > 0)
    missing += ["the rest of these files (use read_code)"] * are_cut
    return [f"Left out: {', and '.join(missing)}."] if missing else []


def _placed(catalog: Catalog, hits: Sequence[Hit]) -> Flow[tuple[list[HitText], list[str]]]:
    """A chunk that does not state its first line is found among the other chunks of its file."""
    by_offset = catalog.locations.offset and not catalog.locations.line
    unplaced = {hit.id: _name_of(hit) for hit in hits if hit.path and (hit.numbering == "chunk" or by_offset)}
    versions = (yield from catalog.files(unplaced.values())) if unplaced else {}
    found: dict[tuple[FileName, str], Stretch] = {}
    inferred = False
    for name, chunks in ((name, chunks) for name, own in versions.items() for chunks in own):
        if ids := [chunk.id for chunk in chunks if chunk.id in unplaced]:
            file = assemble(chunks)
            found |= {(name, key): part for key in ids for part in file.lines(*file.places.get(key, (0, 0)))[:1]}
            inferred |= file.inferred
    texts = []
    for hit in hits:
        if stretch := found.get((name := _name_of(hit), hit.id)):
            texts.append(HitText(name, "\n".join(stretch.lines), stretch.start_line, stretch.estimated, hit.path))
        else:
            texts.append(HitText(name, hit.text or "", hit.start_line or 1, hit.numbering == "chunk", hit.path))
    return texts, [INFERRED] * inferred + [ESTIMATED] * any(one.estimated for one in texts)


def _gap(first: int, following: Stretch) -> str:
    if following.estimated or following.start_line <= first:
        return "[Gap: lines may be missing here.]"
    return f"[Gap: lines {first}-{following.start_line - 1} are not in the index.]"
