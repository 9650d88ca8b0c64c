"""Where the functions and the comments of one source file are, by tree-sitter."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from qidf.errors import import_extra

#: Byte offsets: the first, and one past the last.
Span = tuple[int, int]


@dataclass(frozen=True)
class Grammar:
    module: str
    #: A tree-sitter query that captures each `@function` and each `@comment`.
    patterns: str
    entry: str = "language"
    #: Nodes that stand around a function, so between it and its comment: `export const f = ...`.
    wrappers: tuple[str, ...] = ()


def _script(module: str, entry: str, field: str) -> Grammar:
    value = "[(arrow_function) (function_expression) (generator_function)] @function"
    holders = f"(variable_declarator value: {value}) (pair value: {value}) ({field} value: {value})"
    declared = "[(function_declaration) (generator_function_declaration) (method_definition)] @function"
    assigned = f"(assignment_expression right: {value}) (export_statement value: {value})"
    statements = ("lexical_declaration", "variable_declaration", "expression_statement", "export_statement")
    wrappers = ("variable_declarator", "pair", field, "assignment_expression", *statements)
    return Grammar(module, f"{declared} {holders} {assigned} (comment) @comment", entry, wrappers)


SLASHES = "[(line_comment) (block_comment)] @comment"
JAVASCRIPT = _script("javascript", "language", "field_definition")
TYPESCRIPT = _script("typescript", "language_typescript", "public_field_definition")
GRAMMARS = {
    ".go": Grammar("go", "[(function_declaration) (method_declaration)] @function (comment) @comment"),
    ".java": Grammar("java", f"[(method_declaration) (constructor_declaration)] @function {SLASHES}"),
    ".py": Grammar("python", "(function_definition) @function (comment) @comment (class_definition) @class"),
    ".rb": Grammar(
        "ruby", "[(method) (singleton_method)] @function (comment) @comment", wrappers=("argument_list", "call")
    ),
    ".php": Grammar("php", "[(function_definition) (method_declaration)] @function (comment) @comment", "language_php"),
    ".rs": Grammar("rust", f"[(function_item) (function_signature_item)] @function {SLASHES}"),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), JAVASCRIPT),
    **dict.fromkeys((".ts", ".mts", ".cts"), TYPESCRIPT),
    ".tsx": _script("typescript", "language_tsx", "public_field_definition"),
}


@dataclass(frozen=True)
class Definition:
    name: str
    span: Span
    #: The doc comment: above `span`, or inside it for a docstring.
    comment: Span | None


@dataclass(frozen=True)
class Outline:
    source: bytes
    definitions: list[Definition]
    #: Every comment and docstring, in order.
    comments: list[Span]

    def text(self, span: Span, without: Iterable[Span] = ()) -> str:
        """The source in `span`, less the ordered spans `without`, which lie inside it."""
        start, end = span
        kept = []
        for cut_start, cut_end in without:
            kept.append(self.source[start:cut_start])
            start = max(start, cut_end)
        return b"".join([*kept, self.source[start:end]]).decode(errors="replace")

    def code(self, span: Span) -> str:
        """The source in `span`, less its comments."""
        first, last = (bisect_left(self.comments, (offset, 0)) for offset in span)
        return self.text(span, self.comments[first:last]).rstrip()


@cache
def _compiled(grammar: Grammar) -> tuple[Any, Any]:
    tree_sitter = import_extra("tree_sitter", "comments")
    language = tree_sitter.Language(getattr(import_extra(f"tree_sitter_{grammar.module}", "comments"), grammar.entry)())
    return language, tree_sitter.Query(language, grammar.patterns)


def outline(source: bytes, suffix: str) -> Outline:
    """Parse a file whose suffix is among `GRAMMARS`. A syntax error loses only the functions that it touches."""
    tree_sitter, grammar = import_extra("tree_sitter", "comments"), GRAMMARS[suffix]
    language, query = _compiled(grammar)
    root = tree_sitter.Parser(language).parse(source).root_node
    captured = tree_sitter.QueryCursor(query).captures(root)
    # Some grammars take the end of the line into a comment.
    comments = sorted(
        (node.start_byte, node.start_byte + len(source[node.start_byte : node.end_byte].rstrip()))
        for node in captured.get("comment", ())
    )
    definitions = []
    for node in sorted(captured.get("function", ()), key=lambda node: node.start_byte):
        whole = node
        while whole.parent.type in grammar.wrappers:
            whole = whole.parent
        if grammar.module == "python":
            comment = _docstring(node.child_by_field_name("body"))
        else:
            comment = _comment_above(source, comments, whole)
        # Several functions in one statement would each claim all of it.
        shown = whole if node.start_byte - whole.start_byte < 200 else node
        definitions.append(Definition(_name(node), (shown.start_byte, node.end_byte), comment))
    if grammar.module == "python":
        bodies = [root, *(node.child_by_field_name("body") for node in captured.get("class", ()))]
        docstrings = [*map(_docstring, bodies), *(definition.comment for definition in definitions)]
        comments = sorted([*comments, *filter(None, docstrings)])
    return Outline(source, definitions, comments)


def _name(function: Any) -> str:
    holder = (function.parent.child_by_field_name(field) for field in ("name", "key", "property", "left"))
    node = function.child_by_field_name("name") or next(filter(None, holder), None)
    return str(node.text.decode(errors="replace")) if node else "default"


def _docstring(body: Any) -> Span | None:
    first = body.named_child(0) if body and body.named_child_count else None
    while first and first.type == "comment":
        first = first.next_named_sibling
    if first and first.type == "expression_statement" and first.named_child_count == 1:
        first = first.named_child(0)
    return (first.start_byte, first.end_byte) if first and first.type == "string" else None


def _comment_above(source: bytes, comments: list[Span], node: Any) -> Span | None:
    """One block comment, or a run of line comments, that ends just above `node` and its attributes."""
    while (before := node.prev_named_sibling) and before.type in ("attribute_item", "decorator"):
        node = before
    start, end = node.start_byte, None
    for at in reversed(range(bisect_right(comments, (start, 0)))):
        first, last = comments[at]
        block = source.startswith((b"/*", b"=begin"), first)
        gap = source[last:start] if start - last < 200 else b"far"
        trails_code = source[source.rfind(b"\n", 0, first) + 1 : first].strip() not in (b"", b"<?php")
        # `//!` and `/*!` describe what is around them, and `#!` names an interpreter.
        if gap.strip() or gap.count(b"\n") > 1 or trails_code or source.startswith((b"//!", b"/*!", b"#!"), first):
            break
        if block and end and not source.startswith(b"/**", first):
            break
        if block:
            # Line comments between a doc block and its function are notes to a linter.
            return first, last
        start, end = first, end or last
    return (start, end) if end else None
