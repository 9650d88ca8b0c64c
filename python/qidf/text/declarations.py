"""The names that a text declares, read from its raw lines. No parser: a chunk may begin anywhere, in any language."""

import re
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from qidf.text.paths import CONFIGURATION_ENDINGS, DATA_ENDINGS, DOCUMENT_ENDINGS, read_path

#: Declarations are looked for in this much of a text.
SCANNED_CHARACTERS = 1_000_000


class Kind(IntEnum):
    TYPE = 0
    FUNCTION = 1
    CONSTANT = 2


class Declaration(NamedTuple):
    #: The last piece of a qualified name.
    name: str
    kind: Kind
    #: What qualified it, as `Manifest` does in `Manifest::load` or in Go's `func (m *Manifest) load`; else empty.
    owner: str
    #: Where the name stands in the text.
    offset: int


_NAME = r"[^\W\d][\w$]{0,159}+"
_QUALIFIED = rf"{_NAME}(?:(?:\.|::?){_NAME}){{0,8}}+"
_GENERICS = r"<[^\n(){};]{0,200}>"
_MODIFIERS = (
    r"(?:(?:public|private|protected|internal|export|default|declare|static|final|abstract|sealed|open|override|async"
    r"|pub|local|inline|partial|readonly|unsafe|extern|suspend|actual|expect|implicit|case|operator|infix|typedef"
    r"|(?:data|enum|value|annotation|fun|inner|ref|record)(?= (?:class|struct|interface) )|const(?= fn| enum)|@\w++)"
    r"(?:\([^\n()]{0,60}\)|\[\w{0,60}\])? ++){0,6}+"
)
#: Each pattern has one group, and begins after a line's indentation. What must follow a name keeps prose out.
_TYPE = (
    r"(?:class|struct|interface|trait|enum|union|module|object|record|protocol|type|typealias|defmodule|defprotocol"
    rf"|message|service|contract|actor) ++(?:[A-Z_]{{4,40}} (?=[a-zA-Z]\w++ *[:{{]))?({_QUALIFIED})"
    r"(?= *+(?:[({<:=\[\r\n]|$|(?:extends|implements|do|where|struct|interface|func|final|private|internal|with)\b"
    r"|(?:string|u?int\d*|bool|map\[)))"
)
_FUNCTION = (
    r"(?:def|defp|defmacrop?|defguard|defdelegate|fn|fun|func|function\*?|sub|proc|rpc|macro_rules!) ++&?"
    rf"(?:{_GENERICS} )?((?:\([^\n()]{{0,100}}\) |\w++<[^\n()]{{1,100}}>\??\.)?{_QUALIFIED})"
    r"(?=[?!=]? *+(?:[({<:=\[,\r\n]|$|do\b))"
)
_ASSIGNED_FUNCTION = (
    rf"(?:(?:const|let|var) )?({_QUALIFIED}) ?[:=] (?:async )?(?:function\b|(?:\([^()]{{0,300}}+\)|\w++)"
    r"(?:: [^\n=]{1,80})? =>)"
)
_ARGUMENTS = r"\((?:[^();{}]{1,300}+|\([^()]{0,300}+\)|\{[^(){};]{0,300}+\}){0,20}+\)"
#: A name and its arguments before an opening brace, with or without a type before them.
_BRACED_FUNCTION = (
    r"(?!(?:if|else|for|foreach|while|switch|catch|return|new|throw|await|using|lock|do|try|match|when|function"
    r"|synchronized|fixed|func|go|defer|unless|until|elif|elseif)\b)"
    rf"(?:[\w:<>\[\],.?*&]{{1,100}}+ ++){{0,8}}+[*&]{{0,3}}+({_QUALIFIED})(?:{_GENERICS})? ?{_ARGUMENTS}"
    r"(?:\s{0,40}+: \w++\(|[^;{}()=.\n]{0,120}+\s{0,40}+(?:\{|=> ))"
)
_CONSTANT = (
    r"(?:# *define |(?:const|val|var|let) (?=[A-Z])|(?<=export )const |(?<=\n)(?:const|val|var|let) "
    rf"|(?<=\n)(?=[A-Z][A-Z0-9_]++(?:: [^\n=]{{1,80}})? ?=[^=])|(?:(?<=final )|const )[\w<>\[\]]++ (?=[A-Z]\w++ =))"
    rf"({_NAME})(?! = require\()"
)
_TYPEDEF = rf"(?:(?<=\n)\}} |(?<=typedef )[\w *]{{1,80}}[ *])({_NAME});"
_HASKELL_TYPE = r"(?<=\n)(?:data|newtype|type|class) (?:family )?(?:[^\n=]{1,100}=> )?([A-Z]\w*+)"
_HASKELL_FUNCTION = r"(?<=\n)([a-z_]\w*+)'?\s{1,20}+::"
_LISP_FUNCTION = r"\((?:defn-?|defun|defmacro|define) \(?([^\W\d][\w-]{0,159}+)"

_BY_KEYWORD = ((_TYPE, Kind.TYPE), (_FUNCTION, Kind.FUNCTION), (_CONSTANT, Kind.CONSTANT))
_ASSIGNED, _BRACED = (_ASSIGNED_FUNCTION, Kind.FUNCTION), (_BRACED_FUNCTION, Kind.FUNCTION)
_HASKELL = ((_HASKELL_TYPE, Kind.TYPE), (_HASKELL_FUNCTION, Kind.FUNCTION))
Patterns = tuple[tuple[str, Kind], ...]
_FAMILIES: dict[str, Patterns] = {
    # In these, a call may take a block, and so look like a braced function.
    "py pyi pyx rb go rs kt scala ex exs swift php pl pm proto": _BY_KEYWORD,
    "js jsx mjs cjs ts tsx mts vue svelte lua": (_ASSIGNED, *_BY_KEYWORD, _BRACED),
    "c h cc cpp cxx hpp hh m mm java cs dart sh bash zsh": (*_BY_KEYWORD, (_TYPEDEF, Kind.TYPE), _BRACED),
    "hs elm purs": _HASKELL,
    "clj cljs el lisp scm rkt": ((_LISP_FUNCTION, Kind.FUNCTION),),
}
_BY_ENDING = dict.fromkeys(DOCUMENT_ENDINGS | DATA_ENDINGS | CONFIGURATION_ENDINGS, ()) | {
    ending: patterns for endings, patterns in _FAMILIES.items() for ending in endings.split()
}
_ANY_LANGUAGE = (_ASSIGNED, *_BY_KEYWORD, _BRACED, *_HASKELL)
_QUALIFIER = re.compile(r"(?:(\w+)(?:[<\[].*[>\]])?[^\w$-]+)?([\w$-]+)$")


@cache
def _compiled(patterns: Patterns) -> re.Pattern[str]:
    # Beginning with a literal lets the search jump from one line to the next.
    return re.compile(rf"\n[ \t]*+(?=[\w#@}}(]){_MODIFIERS}(?:{'|'.join(pattern for pattern, _ in patterns)})")


def declarations_in(text: str, path: str | None = None) -> list[Declaration]:
    """In the text's order. The path's ending chooses the patterns; with none, all common ones are tried."""
    patterns = _BY_ENDING.get(read_path(path or "").ending, _ANY_LANGUAGE)
    if not patterns:
        return []
    found = []
    for match in _compiled(patterns).finditer("\n" + text[:SCANNED_CHARACTERS]):
        group = match.lastindex or 0
        owner, name = "", match[group]
        if not name.isidentifier() and (qualified := _QUALIFIER.search(name.replace(".prototype.", "."))):
            owner, name = qualified.groups("")
        found.append(Declaration(name, patterns[group - 1][1], owner, match.end(group) - len(name) - 1))
    return found
