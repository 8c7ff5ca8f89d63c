"""From a symbol to the name that the programmer wrote, and to the part of that function it is."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple

_RUST_LEGACY = re.compile(r"_ZN.*17h[0-9a-f]{16}E")
_RUST_ESCAPE = re.compile(r"\$(\w+?)\$")
_RUST_ESCAPES = {"SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ","}
_RUST_SELF_TYPE = re.compile(r"<impl (?:.* for )?(.*)>|<(.*) as .*>|<(.*)>")
_ICC_BODY = re.compile(r"L_(.+)_\d+__(?:par|tree)_[a-z]+\d+(?:_\d+)*")
_FORTRAN_MODULE = re.compile(
    r"__(\w+?)(?:\.(\w+?))?_MOD_(\w+)|([a-z]\w*?)_mp_(\w+)_|_QM([a-z0-9_]+)P([a-z0-9_]+)"
)
_FORTRAN_SUBMODULE = re.compile(r"__\w+\.\w+?_MOD_\w+")
_FORTRAN_EXTERNAL = re.compile(r"([a-z][a-z0-9_]*?)_?")
_NAMELESS_BODIES = (".omp_outlined.", ".omp_task_entry.")
_OPENMP_SUFFIX = re.compile(r"\.(_omp_fn|omp_outlined|omp_par|DIR\.OMP)")
_COROUTINE_SUFFIX = re.compile(r"\.(actor|resume|destroy|cleanup)\b")
# g++ names a coroutine's body after the type of its frame, and that after the coroutine's symbol.
_FRAME = ".Frame"
_FRAME_NAME = re.compile(r"(?<=\d)_Z")
# Code that is reached only from inside the function, or that the loader runs.
_PIECE_SUFFIX = re.compile(r"\.(cold|resolver|_omp_cpyfn|__part|eh|omp_outlined_debug__|omp)\b")
_TOKEN = re.compile(
    r"\(anonymous namespace\)|\[abi:\w+\]|::|->"
    r"|\boperator\b\s*(?:\(\)|\[\]|<=>|<<=?(?!\w)|>>=?|->\*?|[<>]=?|[-+*/%^&|~!=,]+|[^(]*)|\w+|.",
    re.DOTALL,
)
_ABI_TAG = re.compile(r"\[abi:\w+\]")
_OPERATOR_ARGUMENTS = re.compile(r"(?<!operator)<(?![<=])")
_QUALIFIERS = ("const", "volatile", "restrict")
_LEVELS_AT_ONCE = 5
_DEPTHS = dict.fromkeys("(<[{", 1) | dict.fromkeys(")>]}", -1)
_UNSPOKEN_SCOPES = ("(anonymous namespace)", "__cxx11", "__1", "")


class SourceName(NamedTuple):
    """`scopes` ends with the function's own name. Each may carry template arguments."""

    scopes: tuple[str, ...]
    parameters: str = ""
    language: str = "c"

    @property
    def plain(self) -> str:
        """The qualified name that all overloads and template instances share."""
        if self.language == "go":
            return ".".join(self.scopes)
        return "::".join(map(without_arguments, self.scopes))

    @property
    def full(self) -> str:
        return self.plain if self.language == "go" else "::".join(self.scopes) + self.parameters


class Origin(NamedTuple):
    """`kind` is function, clone, openmp, coroutine or piece. A piece is never an entry.

    `name` is None for an OpenMP body whose symbol does not tell its function.
    """

    name: SourceName | None
    kind: str


def without_arguments(scope: str) -> str:
    if scope.startswith("operator"):
        arguments = _OPERATOR_ARGUMENTS.search(scope, 0, len(scope) - 1) if scope.endswith(">") else None
        return scope[: arguments.start()].rstrip() if arguments else scope
    return scope.partition("<")[0] or scope


@lru_cache(maxsize=1 << 16)
def origin_of(symbol: str, dialect: str = "c") -> Origin:
    """`dialect` is go or fortran for a file with such code, whose symbols look like those of C."""
    if dialect == "go" and "." in symbol:
        base = symbol.removesuffix(".abi0")
        return Origin(split_go_name(base), "function" if base == symbol else "clone")
    if symbol.startswith(_NAMELESS_BODIES):
        return Origin(None, kind_of(symbol))
    body = _ICC_BODY.fullmatch(symbol)
    return Origin(_source_name(body[1] if body else _split_suffix(symbol)[0], dialect), kind_of(symbol))


def kind_of(symbol: str) -> str:
    """That of its `Origin`, outside Go. It takes no demangling."""
    if symbol.startswith(_NAMELESS_BODIES):
        return "piece" if "_debug__" in symbol else "openmp"
    if _ICC_BODY.fullmatch(symbol):
        return "openmp"
    base, suffix = _split_suffix(symbol)
    if _PIECE_SUFFIX.search(suffix) or base.startswith(("_ZTh", "_ZTv", "_ZTc")):  # thunks only jump
        return "piece"
    if _OPENMP_SUFFIX.search(suffix):
        return "openmp"
    if _COROUTINE_SUFFIX.search(suffix):
        return "coroutine"
    return "clone" if suffix else "function"


def _split_suffix(symbol: str) -> tuple[str, str]:
    """The symbol of the function, and what the compiler added for this part of it."""
    if dotted := _RUST_LEGACY.match(symbol) or _FORTRAN_SUBMODULE.match(symbol):
        return dotted[0], symbol[dotted.end() :]
    base = symbol.partition(".")[0] or symbol
    suffix = symbol[len(base) :]
    if suffix.startswith(_FRAME):
        for frame in _FRAME_NAME.finditer(base):
            before, coroutine = base[: frame.start()], base[frame.start() :]
            if before.endswith(str(len((coroutine + _FRAME).encode()))):
                return coroutine, suffix
    return base, suffix


def _source_name(symbol: str, dialect: str) -> SourceName:
    if symbol.startswith(("_Z", "_R")):
        return _demangle(symbol)
    if dialect == "fortran" and (
        parts := _FORTRAN_MODULE.fullmatch(symbol) or _FORTRAN_EXTERNAL.fullmatch(symbol)
    ):
        return SourceName(tuple(filter(None, parts.groups())), language="fortran")
    return SourceName((composed(symbol),))


def _demangle(symbol: str) -> SourceName:
    import pycxxfilt

    try:
        text = composed(pycxxfilt.demangle(symbol) or symbol)
    except ValueError:
        return SourceName((symbol,))
    if _RUST_LEGACY.fullmatch(symbol):
        text = text.rpartition("::")[0].replace("..", "::")
        text = re.sub(
            r"(?<![^:])_(?=\$)", "", text
        )  # a scope that would begin with an escape gets an underscore
        return split_rust_name(_RUST_ESCAPE.sub(_unescape_rust, text))
    return split_rust_name(text) if symbol.startswith("_R") else split_name(text)._replace(language="c++")


def _unescape_rust(escape: re.Match[str]) -> str:
    code = escape[1]
    if re.fullmatch("u[0-9a-f]{2,5}", code) and (letter := chr(int(code[1:], 16))).isprintable():
        return letter
    return _RUST_ESCAPES.get(code, code)


def split_rust_name(text: str) -> SourceName:
    """A method is named after its type: <geometry::Grid as Solver>::run is geometry::Grid::run."""
    scopes: list[str] = []
    for scope in split_name(re.sub(r"::<(?!impl )", "<", text)).scopes:
        own_type = _RUST_SELF_TYPE.fullmatch(scope)
        scopes = list(split_rust_name("".join(own_type.groups(""))).scopes) if own_type else [*scopes, scope]
    return SourceName(tuple(scopes), language="rust")


def split_go_name(text: str) -> SourceName:
    return SourceName(tuple(re.sub(r"\[.*\]|[(*)]", "", composed(text)).split(".")), language="go")


@cache
def _bracketed() -> re.Pattern[str]:
    """Words, signs and whole pairs of brackets. It stops at an operator whose own name may have a bracket."""
    plain = r"[^()<>\[\]{}o-]++|operator\(\)|(?!\boperator\b)o|->?"
    pattern = f"(?:{plain})++"
    for _ in range(_LEVELS_AT_ONCE):
        pattern = rf"(?:{plain}|[(<\[{{](?:{pattern})?+[)>\]}}])++"
    return re.compile(pattern)


def split_name(text: str) -> SourceName:
    """Split a demangled or typed name into scopes and parameters, without any return type."""
    scopes: list[str] = []
    scope = ""
    parameters = ""
    depth = 0
    position = 0
    while position < len(text):
        # Most of a template's name is inside brackets, and is passed in long strides.
        found = (depth and _bracketed().match(text, position)) or _TOKEN.match(text, position)
        assert found
        token = found[0]
        position = found.end()
        if depth == 0 and token == "::":
            scopes.append(scope)
            scope, parameters = "", ""
        elif depth == 0 and parameters.endswith(" ") and _follows_return_type(scope, token):
            scopes = []
            scope = token
            parameters = ""
        elif parameters or (depth == 0 and token == "(" and scope):
            parameters += token
        elif depth == 0 and scope.endswith((" ", "*", "&")) and re.match(r"\w|\(anon", token):
            scopes, scope = [], token
        else:
            scope += _ABI_TAG.sub("", token) if "[abi:" in token else token
        depth += _DEPTHS.get(token, 0)
    spoken = (outer.strip() for outer in scopes if outer not in _UNSPOKEN_SCOPES)
    return SourceName((*spoken, scope.strip()), parameters)


def _follows_return_type(scope: str, token: str) -> bool:
    """A lambda's type and decltype(...) end in parentheses, so they look like functions at first."""
    is_name = re.match(r"\w|\(anon", token) is not None and token not in _QUALIFIERS
    return is_name and scope.startswith(("'lambda", "decltype"))


def composed(text: str) -> str:
    """Names are compared in this form, as an accent may be typed with its letter or after it."""
    return unicodedata.normalize("NFC", text)


def normal_forms(word: str) -> list[str]:
    return list(dict.fromkeys([word, composed(word), unicodedata.normalize("NFD", word)]))


def in_symbols(word: str, *, is_whole: bool) -> set[str]:
    """A symbol with `word` in its source name has one of these. `is_whole` says that it is an identifier."""
    if word.isascii():
        return {word}
    legacy_rust = "".join(letter if letter.isascii() else f"$u{ord(letter):x}$" for letter in word)
    # Rust's v0 mangling uses Punycode, in which a part of an identifier cannot be recognised.
    v0_rust = [word.encode("punycode").decode().replace("-", "_")] if is_whole else ["_RN", "_RI"]
    return {*normal_forms(word), legacy_rust, *v0_rust}
