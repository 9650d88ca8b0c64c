"""Fitting a search's hits, or a file's lines, in a reply's budget. Pure."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

from qidf.errors import QidfError
from qidf.search.budget import CHARACTERS_PER_TOKEN, SHORTEST_EXCERPT
from qidf.search.passages import MOST_PASSAGES, TOKENS_PER_PASSAGE, LineFinder
from qidf.serve.mcp_chunks import lines_of
from qidf.serve.mcp_reply import Excerpt, FileName, ToolReply

#: JSON's escapes make most code up to this much longer.
ESCAPING = 1.1


class HitText(NamedTuple):
    file: FileName
    text: str
    start_line: int
    estimated: bool = False
    #: None where the file goes by its document's id.
    path: str | None = None


def add_hits(reply: ToolReply, spare: int, hits: Sequence[HitText], finder: LineFinder, limit: int) -> int:
    """Add at most `limit` passages, leave `spare` characters, and return how many of the hits are shown.

    The hit at rank r gets a share of the code in proportion to 1 / sqrt(r). What one leaves goes to the rest.
    """
    headers = [reply.cost(Excerpt(hit.file, hit.start_line, hit.start_line, "", hit.estimated)) for hit in hits]
    shares = [1 / sqrt(rank) for rank in range(1, len(hits) + 1)]
    two_lines, count = 2 * SHORTEST_EXCERPT * CHARACTERS_PER_TOKEN, len(hits)
    while count > 1 and sum(headers[:count]) + two_lines * count > reply.room - spare:
        count -= 1
    shown = 0
    for at, hit in enumerate(hits[:count]):
        code = (reply.room - spare - sum(headers[at:count])) * shares[at] / sum(shares[at:count])
        with_headers = max(int(code // (TOKENS_PER_PASSAGE * CHARACTERS_PER_TOKEN + headers[at])), 1)
        passages = min(with_headers, MOST_PASSAGES, limit - len(reply.excerpts) - (count - at - 1))
        tokens = int((code - (passages - 1) * headers[at]) / CHARACTERS_PER_TOKEN / ESCAPING)
        while tokens > 0 and not reply.add(*_excerpts(hit, finder, tokens, passages, reply.excerpts), spare=spare):
            tokens //= 2
        shown += tokens > 0
    return shown


def _excerpts(hit: HitText, finder: LineFinder, tokens: int, most: int, shown: Sequence[Excerpt]) -> list[Excerpt]:
    """Without blank lines at their ends, nor the lines that an overlapping chunk has already shown."""
    file, text, first, estimated, path = hit
    if len(text) <= tokens * CHARACTERS_PER_TOKEN:
        passages = [(first, lines_of(text))]
    else:
        # Any more tokens would be split into more than `most` passages.
        tokens = min(tokens, (most + 1) * TOKENS_PER_PASSAGE - 1) if most < MOST_PASSAGES else tokens
        best = finder.best_passages(text, tokens, first, path)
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


def add_beginning(reply: ToolReply, parts: Sequence[Excerpt | str], notes: Sequence[str], end: int) -> None:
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
