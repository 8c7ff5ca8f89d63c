"""Whether a function is the one that the user typed."""

import functools
import re
from fnmatch import fnmatchcase

from hwmon.symbols.names import source_names, spelling
from hwmon.symbols.names.location import Location
from hwmon.symbols.names.source_names import SourceName, composed, in_symbols

# Accents and the vowel signs of many scripts are not in \w.
_WORD = re.compile(r"(?:\w|[^\0-\x7f])+")
# Template arguments, nested up to four deep.
_ARGUMENTS = r"<(?:[^<>]|" * 3 + r"<[^<>]*>" + r")*>" * 3
_TYPEDEFS = {
    r"\b(std::)?size_t\b": "unsigned long",
    r"\bstd::string\b": "std::basic_string<char, std::char_traits<char>, std::allocator<char>>",
    r"\b(unsigned|long|short) int\b": r"\1",
    r"\b__(cxx11|1)::|(?<=\()\s*void\s*(?=\))": "",
    rf",\s*std::(allocator|char_traits|default_delete|equal_to|hash|less){_ARGUMENTS}": "",
}
_FINGERPRINT = re.compile(r"(.+)#([0-9a-f]{8})")
# How the type of a lambda begins in a symbol.
_LAMBDA_MANGLINGS = ("Ul", "$_")
# Names that C++ mangling shortens.
_ABBREVIATIONS = {
    "std": ("_ZSt",),
    "allocator": ("Sa",),
    "string": ("Ss", "Sb"),
    "istream": ("Si",),
    "ostream": ("So",),
    "iostream": ("Sd",),
}


def _canonical(types: str) -> list[list[str]]:
    """A list of types, whatever its spacing, and whichever side of a type its const is on."""
    for typedef, replacement in _TYPEDEFS.items():
        types = re.sub(typedef, replacement, types)
    parts: list[list[str]] = [[]]
    depth = 0
    for token in re.findall(r"\w+|\S", types):
        depth += (token in "(<") - (token in ")>")
        if (token, depth) in ((",", 1), (")", 0)):
            parts.append([])
        else:
            parts[-1].append(token)
    return list(map(sorted, parts))


def _same_scope(typed: str, actual: str, is_long: bool) -> bool:
    """Both are in the uniform spelling. A name that `is_long` is shown without namespaces in arguments."""
    if typed == actual:
        return True
    own, arguments = spelling.split_scope(typed)
    if own.replace(" ", "") != source_names.without_arguments(actual).replace(" ", ""):
        return False
    if not arguments:
        return True
    typed, actual = spelling.no_defaults(typed), spelling.no_defaults(actual)
    brief = spelling.no_parameters(actual)
    if spelling.fits(typed, actual) or spelling.fits(typed, brief):
        return True
    return (is_long or spelling.GAP in typed) and spelling.fits(typed, spelling.no_namespaces(brief))


def _typed_scope(scope: str) -> str:
    """In the uniform spelling."""
    scope = re.sub(r"\b(std::)?size_t\b", "unsigned long", scope) if "<" in scope else scope
    return spelling.uniform(scope)


def _demangled(symbol: str, dialect: str = "c") -> SourceName:
    return (None if "." in symbol else source_names.origin_of(symbol, dialect).name) or SourceName((symbol,))


def _typed_name(text: str) -> SourceName:
    if text.startswith(("<", "crate::")):
        return source_names.split_rust_name(text.replace("crate::", ""))
    return source_names.split_name(text.replace("::<", "<"))


def _longest_word(glob: str) -> str:
    return max(_WORD.findall(re.sub(r"\[.*?\]|\boperator\b.*", " ", glob)), key=len, default="")


class NamePattern:
    """A name or a glob. Outer scopes, template arguments and parameters may be left out."""

    def __init__(self, location: Location) -> None:
        self.is_glob = location.is_glob
        is_mangled = location.name.startswith(("_Z", "_R")) and not self.is_glob
        self.text = location.name if is_mangled else composed(location.name)
        marked = _FINGERPRINT.fullmatch(self.text)
        name, self._fingerprint = marked.groups() if marked else (self.text, "")
        self._typed = _demangled(name) if is_mangled else _typed_name(name)
        self._scopes = tuple(map(_typed_scope, self._typed.scopes))
        # As a profile shows it: main::lambda for the lambda's operator().
        self._ends_with_lambda = spelling.LAMBDA.match(self._typed.scopes[-1]) is not None
        self.is_instance = spelling.is_instance(self._typed) or any(map(spelling.LAMBDA.match, self._scopes))
        self._from_root = is_mangled or self.text.startswith("::")
        # Fortran ignores case, and its symbols may be typed too: solve_ and __m_MOD_solve.
        fortran = _demangled(self.text if "_MOD_" in self.text else self.text.lower(), "fortran")
        is_symbol = fortran.language == "fortran"
        self._fortran_scopes = fortran.scopes if is_symbol else tuple(map(str.lower, self._typed.scopes))
        self.own_names = list(
            dict.fromkeys([source_names.without_arguments(self._typed.scopes[-1]), self._fortran_scopes[-1]])
        )
        if self._ends_with_lambda:
            self.own_names.append("operator()")

    @property
    def outer_scopes(self) -> list[str]:
        """The classes and namespaces that were typed, without their template arguments."""
        return [source_names.without_arguments(scope) for scope in self._typed.scopes[:-1]]

    @property
    def last_word(self) -> str:
        """The longest literal part of a glob's last scope."""
        return _longest_word(self.text.rpartition("::")[2])

    @property
    def numbers_a_lambda(self) -> bool:
        """Whether it means one of a function's lambdas by its number, which only a symbol has for sure."""
        found = {lambda_ for scope in self._scopes for lambda_ in spelling.LAMBDA.findall(scope)}
        return spelling.UNSURE_LAMBDA not in found and bool(found or self._fingerprint)

    def may_be_own_name(self, name: str) -> bool:
        """Whether a glob's last scope matches a name without scopes."""
        return fnmatchcase(
            composed(source_names.without_arguments(name)).lower(), self.text.rpartition("::")[2].lower()
        )

    def words(self, in_go: bool) -> set[str]:
        """Every matching symbol has one of these in its name."""
        if in_go and not self.is_glob:
            return {source_names.split_go_name(self.text).scopes[-1]}
        return self._words

    @functools.cached_property
    def _words(self) -> set[str]:
        if self.is_glob:
            word = _longest_word(self.text)
            return {*in_symbols(word, is_whole=False), word.lower()}
        spelled = [scope for scope in self._typed.scopes if not re.match(r"operator\b|[{'$]", scope)]
        named = [scope for scope in spelled if not spelling.LAMBDA.match(scope)]
        if spelled and not named:
            return {"lambda", *_LAMBDA_MANGLINGS}
        word = "".join(_WORD.findall(named[-1])[:1]) if named else ""
        words = {*in_symbols(word, is_whole=True), *_ABBREVIATIONS.get(word.removeprefix("basic_"), ())}
        return {*words, self._fortran_scopes[-1]} if self._fortran_scopes[-1].isidentifier() else words

    def matches(self, name: SourceName) -> bool:
        if self.is_glob:
            return self._matches_glob(name)
        if name.language == "go":
            return (
                re.search(rf"(^|[./]){re.escape(source_names.split_go_name(self.text).plain)}$", name.plain)
                is not None
            )
        if name.language == "fortran":
            return self._matches_fortran(name)
        if spelling.UNSURE_LAMBDA in self.text:
            name = spelling.as_unsure(name)
        if self._fingerprint:
            return self._may_be(name) and spelling.fingerprint(name) == self._fingerprint
        return self._same_scopes(name) and self._same_parameters(name)

    def _same_scopes(self, name: SourceName) -> bool:
        if not self.is_instance:
            return self._ends(tuple(map(source_names.without_arguments, name.scopes)), is_long=False)
        if not self._may_be(name):
            return False
        shown = spelling.uniform_scopes(name)
        is_long = len("::".join(spelling.brief(shown))) > spelling.WIDTH
        # A function may be called lambda, so that word alone does not stand for every function's.
        if len(self._scopes) == 1 and self._ends_with_lambda and len(shown) < len(name.scopes) and shown[1:]:
            return False
        return self._ends(shown, is_long) or self._ends(tuple(map(spelling.uniform, name.scopes)), is_long)

    def _may_be(self, name: SourceName) -> bool:
        """A quick test, before the long arguments of a template are read."""
        own = source_names.without_arguments(name.scopes[-1]).replace(" ", "")
        return any(own == typed.replace(" ", "") for typed in self.own_names)

    def _ends(self, scopes: tuple[str, ...], is_long: bool) -> bool:
        """Whether the typed scopes are the last of these."""
        typed = self._scopes
        if len(typed) > len(scopes) or (self._from_root and len(typed) < len(scopes)):
            return False
        pairs = zip(reversed(typed), reversed(scopes), strict=False)
        return all(_same_scope(own, actual, is_long) for own, actual in pairs)

    def _matches_fortran(self, name: SourceName) -> bool:
        """Any scope may be left out: a routine of a submodule also goes under the module alone."""
        *outer, own = self._fortran_scopes
        if self._from_root and len(self._fortran_scopes) < len(name.scopes):
            return False
        return own == name.scopes[-1] and set(outer) <= set(name.scopes[:-1])

    def is_whole(self, name: SourceName) -> bool:
        """Whether the name matches, and was typed with a scope if it has any."""
        return self.matches(name) and (self.is_glob or len(self._typed.scopes) > 1 or len(name.scopes) == 1)

    def has_signature_of(self, name: SourceName) -> bool:
        """Whether the parameters were typed, and with the same const or & after them."""
        typed = self._typed.parameters
        return bool(typed) and _canonical(typed) == _canonical(name.parameters)

    def _same_parameters(self, name: SourceName) -> bool:
        typed = self._typed.parameters
        if not typed or not name.parameters:  # only C++ records them
            return True
        unqualified = name.parameters[: name.parameters.rfind(")") + 1]
        return self.has_signature_of(name) or _canonical(typed) == _canonical(unqualified)

    def _matches_glob(self, name: SourceName) -> bool:
        glob = self.text.lower() if name.language == "fortran" else self.text
        tails = (name._replace(scopes=name.scopes[start:]) for start in range(len(name.scopes)))
        return any(fnmatchcase(tail.plain, glob) for tail in tails)


pattern_of = functools.cache(NamePattern)
"""Each name is looked for in every file."""
