"""What the MCP server's tools do, as flows. The search core ranks, and picks each hit's passages."""

import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from math import sqrt
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, model_validator

from qidf.cluster.flow import Flow
from qidf.cluster.locations import check_fields
from qidf.cluster.request import Json
from qidf.errors import QidfError
from qidf.search.budget import CHARACTERS_PER_TOKEN, SHORTEST_EXCERPT
from qidf.search.flow import SearchFlows
from qidf.search.options import BUDGET_SIZE, HitOptions, Search, fields_in, filter_list
from qidf.search.passages import MOST_PASSAGES, TOKENS_PER_PASSAGE, best_passages
from qidf.search.results import Hit
from qidf.serve.mcp_catalog import Catalog, Glob, nearest
from qidf.serve.mcp_chunks import Stretch, assemble, lines_of
from qidf.serve.mcp_reply import Excerpt, FileName, Reply, quoted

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


class ReadArguments(Arguments):
    path: str = Field(min_length=1, max_length=LONGEST_NAME, description="As search_code gave it.")
    repo: str = Field("", max_length=LONGEST_NAME, description="Needed if several repositories have the path.")
    start_line: int = Field(1, ge=0, description="Counted from 1.")
    end_line: int = Field(0, ge=0, description="Included. By default, the file's last.")


class ListArguments(Arguments):
    name: str = Field("", max_length=LONGEST_NAME, description="Only names that contain this.")


class Candidate(NamedTuple):
    """A hit's text, and where it lies."""

    file: FileName
    text: str
    start_line: int
    estimated: bool = False


class CodeTools:
    def __init__(self, flows: SearchFlows, filters: Sequence[Json], ranking_note: Callable[[], str]) -> None:
        """`ranking_note` says why there is no lexicon."""
        self._flows, self._filters, self._ranking_note = flows, filter_list(filters), ranking_note

    def catalog(self) -> Flow[Catalog]:
        snapshot = yield from self._flows.snapshot()
        # A `must_not` on a misspelled field would hide nothing.
        check_fields(snapshot.name, snapshot.indices, fields_in(self._filters))
        return Catalog(snapshot, self._filters)

    def search_code(self, asked: SearchArguments) -> Flow[Reply]:
        catalog, glob = (yield from self.catalog()), Glob.parse(asked.path) if asked.path else None
        count = min(asked.max_tokens // TOKENS_PER_HIT, MOST_HITS)
        if asked.limit:
            count = min(asked.max_tokens // FEWEST_TOKENS_PER_HIT, asked.limit, BUDGET_SIZE)
        count = max(count, 1)
        notes = [] if catalog.snapshot.lexicon else [self._ranking_note()]
        sifts_paths = glob is not None and not catalog.path_keyword
        sifts = sifts_paths or (asked.repo and not catalog.locations.exact_repo_fields)
        size = BUDGET_SIZE if sifts else max(count + 1, COUNTED_HITS)
        filters = [*catalog.filters, *catalog.in_repo(asked.repo), *catalog.under(glob)]
        options = HitOptions(size, source=catalog.snapshot.description.target.source_paths)
        (result,) = yield from self._flows.results([Search(asked.query, filters)], options)
        hits = [hit for hit in result.hits if hit.text and catalog.is_in_repo(_name_of(hit), asked.repo)]
        if glob and sifts_paths:
            hits = [hit for hit in hits if glob.keeps(_name_of(hit).path)]
            if len(result.hits) == size:
                notes.append(f"This index cannot filter by path, so `path` only sifted the best {size} hits.")
        reply = Reply(asked.max_tokens, structured=True)
        if not hits:
            yield from catalog.check_repo(asked.repo)
            if glob:
                yield from catalog.check_glob(asked.path, asked.repo)
            if result.hits and not any(hit.text for hit in result.hits):
                raise QidfError("This index can be searched, but does not keep the text of its documents.")
            notes.insert(0, "No code matches. Try other words, or the name of a symbol.")
        else:
            candidates, placing_notes = yield from _placed(catalog, hits[:count])
            notes += placing_notes

            def left_out(shown: int, is_cut: bool) -> list[str]:
                more = f"{len(hits) - shown}{'+' if len(result.hits) == size else ''}"
                lower = f"{more} lower-ranked (raise {'limit' if shown == asked.limit else 'max_tokens'})"
                missing = [lower] * (shown < len(hits)) + ["the rest of these files (use read_code)"] * is_cut
                return [f"Left out: {', and '.join(missing)}."] if missing else []

            spare = min(sum(map(reply.cost, [*left_out(-1, True), *notes])), max(reply.room - ROOM_BEFORE_NOTES, 0))
            if not (shown := _share_out(reply, spare, candidates, result.words, asked.limit or sys.maxsize)):
                raise QidfError("No hit fits. Raise max_tokens.")
            lengths = zip_longest(reply.excerpts, candidates[:shown])
            is_whole = all(part and whole and len(part.text) >= len(whole.text.strip()) for part, whole in lengths)
            notes[:0] = left_out(shown, catalog.locations.chunked or not is_whole)
        for note in notes:
            reply.add(note)
        return reply

    def read_code(self, asked: ReadArguments) -> Flow[Reply]:
        first, last = max(asked.start_line, 1), asked.end_line or sys.maxsize
        if last < first:
            raise QidfError(f"end_line, {last}, is before start_line, {first}.")
        name, versions, is_whole = yield from (yield from self.catalog()).file(asked.path, asked.repo)
        file, reply = assemble(versions[0]), Reply(asked.max_tokens)
        end, stretches = file.stretches[-1].end_line, file.lines(first, last)
        if not any(chunk.text for chunk in versions[0]):
            raise QidfError(f"The index has no text for {name}.")
        if not stretches:
            held = ", ".join(f"{stretch.start_line}-{stretch.end_line}" for stretch in file.stretches)
            raise QidfError(f"The index has none of those lines of {name}. It has {held}.")
        notes = [INFERRED] * file.inferred + [ESTIMATED] * any(stretch.estimated for stretch in stretches)
        if len(versions) > 1:
            notes.append(f"The index holds {len(versions)} versions of this path. This is the first.")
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
            _add_beginning(reply, parts, notes, end)
        elif asked.end_line and last < end:
            reply.add(f"The file goes on to line {end}.")
        return reply

    def list_repos(self, asked: ListArguments) -> Flow[Reply]:
        catalog, reply = (yield from self.catalog()), Reply(asked.max_tokens)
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


def _placed(catalog: Catalog, hits: Sequence[Hit]) -> Flow[tuple[list[Candidate], list[str]]]:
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
    candidates = []
    for hit in hits:
        if stretch := found.get((name := _name_of(hit), hit.id)):
            candidates.append(Candidate(name, "\n".join(stretch.lines), stretch.start_line, stretch.estimated))
        else:
            candidates.append(Candidate(name, hit.text or "", hit.start_line or 1, hit.numbering == "chunk"))
    return candidates, [INFERRED] * inferred + [ESTIMATED] * any(one.estimated for one in candidates)


def _share_out(
    reply: Reply, spare: int, candidates: Sequence[Candidate], words: Mapping[str, float], limit: int
) -> int:
    """Add each candidate's best passages, and return how many candidates were dealt with.

    The hit at rank r gets a share of the code in proportion to 1 / sqrt(r). What one leaves goes to the rest.
    """
    headers = [reply.cost(Excerpt(one.file, one.start_line, one.start_line, "", one.estimated)) for one in candidates]
    shares = [1 / sqrt(rank) for rank in range(1, len(candidates) + 1)]
    shortest, count = SHORTEST_EXCERPT * CHARACTERS_PER_TOKEN, len(candidates)
    while count > 1 and sum(headers[:count]) + 2 * shortest * count > reply.room - spare:
        count -= 1
    shown = 0
    for at, candidate in enumerate(candidates[:count]):
        code = (reply.room - spare - sum(headers[at:count])) * shares[at] / sum(shares[at:count])
        most = limit - len(reply.excerpts) - (count - at - 1)
        most = min(most, MOST_PASSAGES, max(int(code // (TOKENS_PER_PASSAGE * CHARACTERS_PER_TOKEN + headers[at])), 1))
        # JSON's escapes add about a tenth to code, and much more to some. A second try is seldom needed.
        tokens = int((code - (most - 1) * headers[at]) / CHARACTERS_PER_TOKEN / 1.1)
        while tokens > 0:
            excerpts = _excerpts(candidate, words, tokens, most, reply.excerpts)
            if reply.add(*excerpts, spare=spare):
                shown += 1
                break
            tokens //= 2
    return shown


def _excerpts(
    candidate: Candidate, words: Mapping[str, float], tokens: int, most: int, shown: Sequence[Excerpt]
) -> list[Excerpt]:
    """Without blank lines at their ends, nor the lines that an overlapping chunk has already shown."""
    file, text, first, estimated = candidate
    if len(text) <= tokens * CHARACTERS_PER_TOKEN:
        passages = [(first, lines_of(text))]
    else:
        # Any more tokens would be split into more than `most` passages.
        tokens = min(tokens, (most + 1) * TOKENS_PER_PASSAGE - 1) if most < MOST_PASSAGES else tokens
        best = best_passages(text, words, tokens, first, file.path)
        passages = [(passage.start_line, passage.text.split("\n")) for passage in best]
    seen = {
        line for other in shown if other.file == file for line in enumerate(other.text.split("\n"), other.start_line)
    }
    excerpts = []
    for start, lines in passages:
        if new := [line[0] for line in enumerate(lines, start) if line[1].strip() and line not in seen]:
            kept = "\n".join(lines[new[0] - start : new[-1] - start + 1])
            excerpts.append(Excerpt(file, new[0], new[-1], kept, estimated))
    return excerpts


def _gap(first: int, following: Stretch) -> str:
    if following.estimated or following.start_line <= first:
        return "[Gap: lines may be missing here.]"
    return f"[Gap: lines {first}-{following.start_line - 1} are not in the index.]"


def _add_beginning(reply: Reply, parts: Sequence[Excerpt | str], notes: Sequence[str], end: int) -> None:
    """Add as many lines as fit, and say where to go on."""

    def going_on(line: int) -> str:
        return f"Left out: lines {line}-{end}. Go on with start_line={line}."

    cut = "That line is cut short. Raise max_tokens for all of it."
    spare = reply.cost(going_on(end)) + min(sum(map(reply.cost, notes)), reply.room // 3)
    for part in parts:
        if reply.add(part, spare=spare) or isinstance(part, str):
            continue
        room = reply.room - spare - (reply.cost(part) - len(part.text))
        if (stop := part.text.rfind("\n", 0, max(room + 1, 0))) >= 0:
            text = part.text[:stop]
        elif not reply.excerpts and room > len(cut) + 1:
            text, notes = part.text[: room - len(cut) - 1], [cut, *notes]
        else:
            break
        reply.add(part._replace(end_line=part.start_line + text.count("\n"), text=text))
        break
    if not reply.excerpts:
        raise QidfError("No line fits. Raise max_tokens.")
    following = reply.excerpts[-1].end_line + 1
    for note in [going_on(following), *notes] if following <= end else notes:
        reply.add(note)
