"""One spelling for a template instance or a lambda, and the ways to shorten it.

The demangler, gcc's debug information and the user each write a type in their own way. Every step here takes
one scope of a name, and leaves out more than the step before:

    uniform        f<std::vector<int, std::allocator<int>>, app::run(int)::lambda#2(long)>
    no_defaults    f<std::vector<int>, app::run(int)::lambda#2(long)>
    no_parameters  f<std::vector<int>, app::run::lambda#2>
    no_namespaces  f<vector<int>, run::lambda#2>
    elided         f<vector<...>, run::lambda#2>, and at last f<...run::lambda#2...>

Names come from files that may hold anything, so nothing recurses, and each step is linear in time.
"""

import re
import zlib
from collections.abc import Callable
from functools import lru_cache

from hwmon.symbols.names.source_names import SourceName, without_arguments

WIDTH = 80
GAP = "..."
UNSURE_LAMBDA = "lambda#?"
LAMBDA = re.compile(r"lambda(?:#[0-9?]+|_at_[0-9_]+)?(?!\w)")

_MAX_DEPTH = 100
_LONGEST_WORD = 100
_MOST_NESTED = 4
_MAY_BE_INSTANCE = re.compile(r"<|'lambda|\$_")
_COMPILERS_LAMBDA = re.compile(
    r"'lambda(?P<index>[0-9]{0,9})'|'lambda_(?P<line>[0-9]+)'|\$_(?P<clang_index>[0-9]{1,9})\b"
    r"|\(lambda at (?P<file>[^():]*):(?P<place>[0-9]+:[0-9]+)\)"
)
_UNSPOKEN = re.compile(
    r"\(anonymous namespace\)::|\{anonymous\}::|::__(?:cxx11|1)(?=::)|\((?<!operator\()\)(?=::)"
)
_GCC_LAMBDA = re.compile(r"(?<!\w)<lambda\(")
_LOOSE_SPACE = re.compile(r" (?:(?=[>,)])|(?<=[<(] ))")
_GCC_INTEGER = re.compile(r"\b(long long|long|short)( unsigned)? int\b")
_LEADING_CONST = re.compile(r"const (?:(?<=[<(]const )|(?<=, const ))")
_DECLARATOR = re.compile(r" ?[*&(\[]|$")
# An operator's name and an arrow hold signs that are no brackets.
_OPERATOR = r"operator(?<!\woperator)(?:\(\)|<=>|<<=?(?!\w)|>>=?|[<>]=?|,)|->"
_PUNCTUATION = re.compile(rf"({_OPERATOR}|[<>()]|, )")
_ANGLES = re.compile(rf"{_OPERATOR}|[<>]")
_PARENTHESES = re.compile(r"(operator\(\)|\(|\)(?: const)?(?: volatile)?(?: &&?)?::|\))")
_ENDS_WITH_LAMBDA = re.compile(rf"\b{LAMBDA.pattern}$")
_CALL_OF_LAMBDA = re.compile(rf"({LAMBDA.pattern})::operator\(\)")
_NAMESPACES = re.compile(r"(?<![\w:#])(?:(?!lambda)\w++::(?!lambda|\{))++")
_ANONYMOUS = rf"(?:(?<!\w){LAMBDA.pattern}|\{{closure#[0-9]+\}})"
_LAMBDAS = re.compile(rf"{_ANONYMOUS}(?:::{_ANONYMOUS})*+")
_LAST_WORD = re.compile(r"(?<!\w)\w++(?:\(\))?$")
_FIRST_WORD = re.compile(r"(?:\(\w{1,40}\))?\w{1,40}(?![\w#])")
_WORD_OR_SIGN = re.compile(r"[\w#]+|\S")
_HAS_DEFAULTS = ("std::allocator<", "std::char_traits<", "std::default_delete<", "alloc::alloc::Global")

Scopes = tuple[str, ...]


def is_instance(name: SourceName) -> bool:
    """Whether it is part of a template instance or of a lambda."""
    if name.language in ("go", "fortran") or not any(map(_MAY_BE_INSTANCE.search, name.scopes)):
        return False
    return any(split_scope(scope)[1] or LAMBDA.match(uniform(scope)) for scope in name.scopes)


def has_unnumbered_lambda(name: SourceName) -> bool:
    """gcc's debug information does not say which of a function's lambdas a template argument is."""
    return any(map(_GCC_LAMBDA.search, name.scopes))


def as_unsure(name: SourceName) -> SourceName:
    """Unnumbered lambdas pass for the first of their function. In this name they are lambda#? instead."""
    return name._replace(scopes=tuple(_GCC_LAMBDA.sub(f"<{UNSURE_LAMBDA}(", scope) for scope in name.scopes))


def split_scope(scope: str) -> tuple[str, str]:
    """Its own name, and its template arguments in their brackets."""
    own = without_arguments(scope)
    return own, scope[len(own) :]


def uniform_scopes(name: SourceName) -> Scopes:
    """A lambda stands for its operator(), and takes over the template arguments of that."""
    scopes: list[str] = []
    follows_lambda = False
    for scope in name.scopes:
        if follows_lambda and scope.startswith("operator()"):
            scopes[-1] += uniform(scope).removeprefix("operator()")
        else:
            scopes.append(uniform(scope))
        follows_lambda = scope.startswith(("'lambda", "$_", "<lambda("))
    return tuple(scopes)


def own_parameters(name: SourceName) -> str:
    """Those of a lambda, and of nothing else: compilers may count the lambdas of each signature apart."""
    if len(name.scopes) < 2 or not name.scopes[-1].startswith("operator()"):
        return ""
    if not name.scopes[-2].startswith(("'lambda", "$_")):
        return ""
    return _uniform_types(name.parameters[: name.parameters.rfind(")") + 1])


def identity(name: SourceName) -> str:
    """Equal for the overloads of one instance, and for the spellings of it that say the same."""
    return ("::".join(uniform_scopes(name)) + own_parameters(name)).replace(" ", "")


def fingerprint(name: SourceName) -> str:
    """Eight digits that stand for all that a short name leaves out."""
    return f"{zlib.crc32(identity(name).encode(errors='replace')):08x}"


@lru_cache(maxsize=1 << 14)
def uniform(scope: str) -> str:
    if not scope.startswith("operator"):
        return _uniform_types(scope)
    own, arguments = split_scope(scope)
    return own + _uniform_types(arguments)


def _uniform_types(text: str) -> str:
    has_gcc_lambda = "<lambda" in text
    text = _UNSPOKEN.sub("", _COMPILERS_LAMBDA.sub(_lambda_name, text))
    text = _LOOSE_SPACE.sub("", " ".join(text.replace(",", ", ").split()))
    if " int" in text:
        text = _GCC_INTEGER.sub(lambda found: f"{found[2] or ''} {found[1]}".lstrip(), text)
    return _rewritten(text, _as_demangled) if has_gcc_lambda or _LEADING_CONST.search(text) else text


def _lambda_name(found: re.Match[str]) -> str:
    """The mangling counts 'lambda', 'lambda0', 'lambda1', and clang $_0, $_1, $_2."""
    if found["line"]:
        return f"lambda_at_{found['line']}"
    if found["place"]:
        return f"lambda_at_{found['place'].replace(':', '_')}({found['file']})"
    number = int(found["clang_index"]) + 1 if found["clang_index"] else int(found["index"] or -1) + 2
    return "lambda" if number == 1 else f"lambda#{number}"


def _rewritten(text: str, rewrite: Callable[[str, str, list[str]], str]) -> str:
    """Replace each pair of brackets, inner ones first, by rewrite(text before it, bracket, its items).

    Text whose brackets do not pair, or nest beyond reason, stays as it is.
    """
    outer: list[tuple[str, list[str], list[str]]] = []
    items: list[str] = []
    pieces: list[str] = []
    for token in _PUNCTUATION.split(text):
        if token in ("<", "("):
            if len(outer) == _MAX_DEPTH:
                return text
            outer.append((token, items, pieces))
            items, pieces = [], []
        elif token in (">", ")"):
            if not outer or outer[-1][0] + token not in ("<>", "()"):
                return text
            inside = [*items, "".join(pieces)]
            bracket, items, pieces = outer.pop()
            pieces.append(rewrite(pieces[-1] if pieces else "", bracket, inside))
        elif token == ", " and outer:
            items.append("".join(pieces))
            pieces = []
        elif token:
            pieces.append(token)
    return text if outer else "".join(pieces)


def _enclosed(bracket: str, items: list[str]) -> str:
    return bracket + ", ".join(items) + (">" if bracket == "<" else ")")


def _as_demangled(before: str, bracket: str, items: list[str]) -> str:
    """gcc writes a lambda as <lambda(int)>, and const before its type."""
    is_lambda = bracket == "<" and items[0].startswith(("lambda(", f"{UNSURE_LAMBDA}("))
    if is_lambda and (not before or before.endswith(("::", " "))):
        return ", ".join(items)
    return _enclosed(bracket, list(map(_with_const_last, items)))


def _with_const_last(item: str) -> str:
    if not item.startswith("const "):
        return item
    item = item.removeprefix("const ")
    last_bracket = max(item.rfind(">"), item.rfind(")") if "lambda" in item else -1)
    declarator = _DECLARATOR.search(item, last_bracket + 1)
    assert declarator
    return f"{item[: declarator.start()]} const{item[declarator.start() :]}"


@lru_cache(maxsize=1 << 14)
def no_defaults(scope: str) -> str:
    """Without the arguments that the standard containers, and those modelled on them, have by default."""
    if not any(default in scope for default in _HAS_DEFAULTS):
        return scope
    own, arguments = split_scope(scope)
    return own + _rewritten(arguments, _without_defaults).replace("std::basic_string<char>", "std::string")


def _without_defaults(_before: str, bracket: str, items: list[str]) -> str:
    if bracket == "<" and len(items) > 1 and items[-1].startswith(_HAS_DEFAULTS):
        first, second = items[:2]
        last = (
            f"std::allocator<{first}>",
            f"std::allocator<std::pair<{first} const, {second}>>",
            f"std::char_traits<{first}>",
            f"std::default_delete<{first}>",
            "alloc::alloc::Global",
        )
        if items[-1] in last:
            items.pop()
            others = [f"std::{policy}<{first}>" for policy in ("less", "equal_to", "hash", "char_traits")]
            while items[-1] in others:
                items.pop()
    return _enclosed(bracket, items)


def no_parameters(scope: str) -> str:
    """Without those of lambdas, and of the functions that lambdas and local classes are in."""
    if "(" not in scope:
        return scope
    pieces = [""]
    opened: list[int] = []
    for token in _PARENTHESES.split(scope):
        if token == "(":
            opened.append(len(pieces))
        elif token.startswith(")") and opened:
            start = opened.pop()
            if token.endswith("::") or _ENDS_WITH_LAMBDA.search(pieces[start - 1][-_LONGEST_WORD:]):
                del pieces[start:]
                token = "::" if token.endswith("::") else ""
        pieces.append(token)
    return _CALL_OF_LAMBDA.sub(r"\1", "".join(pieces))


def brief(scopes: Scopes) -> Scopes:
    """All that goes without saying is left out, and no type."""
    return tuple(no_parameters(no_defaults(scope)) for scope in scopes)


def no_namespaces(scope: str) -> str:
    """A lambda keeps the function that it is in."""
    own, arguments = split_scope(scope)
    return own + _NAMESPACES.sub("", arguments)


def elided(scope: str, depth: int) -> str:
    """With `depth` levels of template arguments. Of deeper ones, only whose lambda they hold is said."""
    own, arguments = split_scope(scope)
    if not arguments:
        return scope
    if depth == 0:
        inside = arguments.strip()[1:-1]
        first = _FIRST_WORD.match(inside)
        return f"{own}<{_gap(inside, first[0] if first else '')}>"
    pieces = [own]
    level = copied = 0
    for bracket in _ANGLES.finditer(arguments):
        if bracket[0] == "<":
            level += 1
            if level == depth + 1:
                pieces.append(arguments[copied : bracket.end()])
                copied = bracket.end()
        elif bracket[0] == ">":
            level -= 1
            if level == depth:
                pieces.append(_gap(arguments[copied : bracket.start()]))
                copied = bracket.start()
    return "".join(pieces) + arguments[copied:]


def _gap(arguments: str, start: str = "") -> str:
    """What stands for arguments that are left out."""
    owner = first_lambda(arguments)
    if len(arguments) <= len(owner or start) + 2 * len(GAP):
        return arguments
    if not owner:
        return start + GAP
    if arguments.startswith(f"{owner},"):
        return owner + GAP
    return GAP + owner + ("" if arguments.endswith(owner) else GAP)


def first_lambda(arguments: str) -> str:
    """With the function that it is in. Wrappers hold it in their arguments, so the first is the user's."""
    found = ("lambda" in arguments or "{closure" in arguments) and _LAMBDAS.search(arguments)
    if not found:
        return ""
    own = "::".join(found[0].split("::")[:_MOST_NESTED])
    before = arguments[: found.start()]
    if not before.endswith("::"):
        return own
    before = before.removesuffix("::")
    template = ""
    if before.endswith(">"):
        before, template = before[: _last_opening(before)], f"<{GAP}>"
    function = _LAST_WORD.search(before, max(0, len(before) - _LONGEST_WORD))
    return f"{function[0]}{template}::{own}" if function else own


def _last_opening(text: str) -> int:
    """Where the bracket opens with which the text ends."""
    opened, last = [], 0
    for bracket in _ANGLES.finditer(text):
        if bracket[0] == "<":
            opened.append(bracket.start())
        elif bracket[0] == ">" and opened:
            last = opened.pop()
    return last


def fits(typed: str, actual: str) -> bool:
    """Whether they are equal but for spacing, where each gap in `typed` stands for any whole words."""
    if GAP not in typed:
        return typed.replace(" ", "") == actual.replace(" ", "")
    first, *pieces, last = (_spaced(piece) for piece in typed.split(GAP))
    actual = _spaced(actual)
    if not actual.startswith(first):
        return False
    position = len(first) - 1  # Neighbours share the space between them.
    for piece in pieces:
        position = actual.find(piece, position)
        if position < 0:
            return False
        position += len(piece) - 1
    return actual.endswith(last, position)


def _spaced(text: str) -> str:
    """With a space on each side of every word and sign, so that lambda is no part of lambda#2."""
    return " ".join(["", *_WORD_OR_SIGN.findall(text), ""])
