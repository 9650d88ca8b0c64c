"""Putting a file back together from its chunks. Pure."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

#: Between chunks that were stripped of whitespace, a gap of up to this many characters is that whitespace.
LONGEST_WHITESPACE = 80
#: Before the first such chunk, up to this many characters are blank lines.
LEADING_WHITESPACE = 4
#: Chunks with no known place are joined where the end of one is the start of the next for this many characters.
SHORTEST_OVERLAP = 12
#: How many of a file's lines show its layout.
SAMPLED_LINES = 600
#: Splitters cut at a blank line where they can, which makes one this much likelier between chunks than elsewhere.
BLANK_LINE_ODDS = 20
#: A chunk of one line that has this share of the longest chunk's length was cut in the middle of that line.
FULL_CHUNK = 0.8


class Chunk(NamedTuple):
    id: str
    text: str
    #: What the document says of its place: its first line, the characters before it, and its number among the chunks.
    line: int | None = None
    offset: int | None = None
    number: int | None = None


class Stretch(NamedTuple):
    """Lines of a file that follow each other with no gap."""

    start_line: int
    lines: list[str]
    #: True where nothing says how many lines come before. The numbers then count the lines that the index has.
    estimated: bool = False

    @property
    def end_line(self) -> int:
        return self.start_line + len(self.lines) - 1

    def within(self, first: int, last: int) -> "Stretch":
        start = max(first, self.start_line)
        return self._replace(
            start_line=start, lines=self.lines[start - self.start_line : max(last + 1 - self.start_line, 0)]
        )


@dataclass
class AssembledFile:
    #: In order, with a gap between each and the next.
    stretches: list[Stretch] = field(default_factory=list)
    #: By chunk id, its first and last line. Left empty where the chunks state their lines.
    places: dict[str, tuple[int, int]] = field(default_factory=dict)
    #: Whether whitespace that the splitter dropped between chunks had to be inferred.
    inferred: bool = False
    #: Whether two chunks have different text for one place.
    conflicting: bool = False

    def lines(self, first: int, last: int) -> list[Stretch]:
        return [part for stretch in self.stretches if (part := stretch.within(first, last)).lines]


def lines_of(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def assemble(chunks: Sequence[Chunk]) -> AssembledFile:
    """Chunks that say nothing of their place are taken in the order given."""
    if all(chunk.offset is not None for chunk in chunks):
        return _in_sequence(sorted(chunks, key=lambda chunk: chunk.offset or 0))
    if all(chunk.line is not None for chunk in chunks):
        return _by_lines(sorted(chunks, key=lambda chunk: chunk.line or 0))
    ordered = sorted(chunks, key=lambda chunk: chunk.number or 0)
    return _in_sequence([chunk._replace(line=None, offset=None) for chunk in ordered])


def _by_lines(chunks: Sequence[Chunk]) -> AssembledFile:
    # A final line break either ends a chunk's last line or, where chunks are lines joined, begins an empty one.
    are_joined = not all(chunk.text.endswith("\n") for chunk in chunks)
    stretches: list[Stretch] = []
    ended_in_break = conflicting = False
    for chunk in chunks:
        start, lines = chunk.line or 1, lines_of(chunk.text)
        if are_joined and ended_in_break and start == stretches[-1].end_line + 2:
            stretches[-1].lines.append("")
        if not stretches or start > stretches[-1].end_line + 1:
            stretches.append(Stretch(start, []))
        known, at = stretches[-1].lines, start - stretches[-1].start_line
        for shared, line in enumerate(lines[: len(known) - at], start=at):
            if line in known[shared] or known[shared] in line:
                known[shared] = max(known[shared], line, key=len)
            elif shared == at == len(known) - 1:
                # The splitter cut this line in two.
                known[shared] += line[_overlap(known[shared], line) :]
            else:
                conflicting = True
        if at + len(lines) >= len(known):
            ended_in_break = chunk.text.endswith("\n")
        known += lines[len(known) - at :]
    return AssembledFile(stretches, conflicting=conflicting)


def _overlap(earlier: str, later: str) -> int:
    """The length of the longest end of `earlier` with which `later` begins. 0 if that could be chance."""
    head, at = later[:SHORTEST_OVERLAP], max(len(earlier) - len(later), 0)
    while len(head) == SHORTEST_OVERLAP and (at := earlier.find(head, at)) >= 0:
        if later.startswith(earlier[at:]):
            return len(earlier) - at
        at += 1
    return 0


def _in_sequence(chunks: Sequence[Chunk]) -> AssembledFile:
    file, layout = AssembledFile(), _Layout(chunks)
    # The chunk that reaches furthest so far, and the stretch that it ends. A last line of "" has only just begun.
    last: Chunk | None = None
    stretch = Stretch(1, [""])
    if (
        chunks
        and not chunks[0].line
        and 0 < (offset := chunks[0].offset or 0) <= LEADING_WHITESPACE
        and layout.is_stripped
    ):
        blank = layout.whitespace(offset, offset)[:offset]
        chunks, file.inferred = [chunks[0]._replace(text=blank + chunks[0].text, offset=0), *chunks[1:]], True
    for chunk in chunks:
        text, addition = chunk.text, None
        gap = None if last is None or chunk.offset is None else chunk.offset - (last.offset or 0) - len(last.text)
        if last is None or gap is None:
            if last and (shared := _overlap(last.text, text)):
                addition, start = text[shared:], stretch.end_line - text.count("\n", 0, shared)
        elif gap <= 0:
            if (again := last.text[len(last.text) + gap :]).startswith(text[: len(again)]):
                addition, start = text[len(again) :], stretch.end_line - again.count("\n")
            file.conflicting |= addition is None
        elif gap <= LONGEST_WHITESPACE and layout.is_stripped:
            breaks = chunk.line - stretch.end_line if chunk.line else layout.breaks(gap, last, stretch.lines[-1], chunk)
            file.inferred |= not chunk.line
            addition, start = layout.whitespace(gap, breaks) + text, stretch.end_line + breaks
        if addition is None:
            start = chunk.line or (stretch.end_line + bool(stretch.lines[-1]) if last else 1)
            is_first = last is None and not chunk.offset and (chunk.number or 0) <= 1
            stretch, addition = Stretch(start, [""], not (chunk.line or is_first)), text
            file.stretches.append(stretch)
        stretch.lines[-1:] = (stretch.lines[-1] + addition).split("\n")
        file.places[chunk.id] = start, start + text.removesuffix("\n").count("\n")
        last = chunk if addition or last is None else last
    for stretch in file.stretches:
        if len(stretch.lines) > 1 and not stretch.lines[-1]:
            stretch.lines.pop()
    if chunks and chunks[0].offset is None and len(file.stretches) > 1 and chunks[0].number is None:
        # Not even the first of these is sure to begin the file.
        file.stretches[0] = file.stretches[0]._replace(estimated=True)
    return file


class _Line(NamedTuple):
    #: The line breaks between the last line with text and this one.
    breaks: int
    indent: str
    text: str


def _text_lines(text: str, most: int) -> list[_Line]:
    found, breaks = [], 0
    for line in text.split("\n", most)[:most]:
        if stripped := line.strip():
            found.append(_Line(breaks, line[: line.index(stripped[0])], stripped))
            breaks = 0
        breaks += 1
    return found


class _Layout:
    """Restores the whitespace that a splitter such as LangChain's strips from the ends of its chunks.

    Offsets give only its length. It is some line breaks and then an indent, and the split between those is the one
    that best fits how the rest of the file is indented and spaced.
    """

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self._chunks = chunks

    @cached_property
    def is_stripped(self) -> bool:
        return not any(chunk.text[:1].isspace() or chunk.text[-1:].isspace() for chunk in self._chunks)

    @cached_property
    def _line_break(self) -> str:
        return "\r\n" if any("\r\n" in chunk.text for chunk in self._chunks) else "\n"

    @cached_property
    def _indent(self) -> str:
        tabs, spaces = (sum(chunk.text.count(start) for chunk in self._chunks) for start in ("\n\t", "\n  "))
        return "\t" if tabs > spaces else " "

    @cached_property
    def _longest(self) -> int:
        return max(len(chunk.text) for chunk in self._chunks)

    @cached_property
    def _counts(self) -> Counter[object]:
        # A chunk's first line has lost its indent.
        pairs = (pair for chunk in self._chunks for pair in pairwise(_text_lines(chunk.text, SAMPLED_LINES)[1:]))
        return Counter(trait for pair in islice(pairs, SAMPLED_LINES) for trait in _traits(*pair))

    def whitespace(self, length: int, breaks: int) -> str:
        return (self._line_break * breaks).ljust(length, self._indent if breaks > 0 else " ")

    def breaks(self, length: int, before: Chunk, line_before: str, after: Chunk) -> int:
        """How many line breaks there most likely are in the whitespace between two chunks."""
        width = len(self._line_break)
        if length < width or ("\n" not in before.text and len(before.text) > FULL_CHUNK * self._longest):
            return 0
        previous, following = _text_lines(line_before, 1), _text_lines(after.text, 8)[:2]

        def likelihood(breaks: int) -> float:
            first = [line._replace(breaks=breaks, indent=" " * (length - breaks * width)) for line in following[:1]]
            odds = float(BLANK_LINE_ODDS if breaks > 1 else 1)
            for pair in pairwise([*previous, *first, *following[1:]]):
                for trait in _traits(*pair):
                    odds *= self._counts[trait] + 0.1
            return odds

        return max(range(1, length // width + 1), key=likelihood)


def _traits(before: _Line, after: _Line) -> tuple[object, ...]:
    """The facts about two neighbouring lines that recur through a file."""
    step = len(after.indent) - len(before.indent)
    end = before.text[-1] if before.text[-1] in ":{([,;}" else ""
    return (
        ("step", step, end, after.text[0] in "})]", before.text[0] == "*", after.text[0] == "*"),
        ("pair", step, before.text[:2], after.text[:2]),
        ("start", len(after.indent), after.text[:3]),
        ("breaks", after.breaks, not after.indent),
    )
