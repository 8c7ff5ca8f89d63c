"""Short names that tell template instances and lambdas apart, and that -f accepts.

A first choice depends on the name alone, since the profiles of MPI ranks are merged by name. Only names that
collide are made longer. `spelling.py` has the steps.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from hwmon.errors import UsageError
from hwmon.symbols.names import spelling
from hwmon.symbols.names.location import parse_location
from hwmon.symbols.names.pattern import NamePattern
from hwmon.symbols.names.source_names import SourceName
from hwmon.symbols.names.spelling import GAP, WIDTH, Scopes

_LONGER_WIDTH = 110
_MOST_LEVELS = 4
_MOST_ADDED = 30
_WORD = re.compile(r"[\w#]+")
_LAMBDA_NUMBER = re.compile(r"(?<=lambda)#[0-9]+")


def short_names(names: Iterable[SourceName]) -> dict[SourceName, str]:
    """Overloads share a name. Different template instances and different lambdas do not."""
    short: dict[SourceName, str] = {}
    instances = []
    for name in dict.fromkeys(names):
        if spelling.is_instance(name):
            instances.append(name)
        else:
            short[name] = name.plain
    marked = _with_unsure_lambdas_marked(instances)
    chosen = _distinct_names(marked.values(), set(short.values()))
    return short | {name: chosen[marked[name]] for name in instances}


def selector_of(name: SourceName, others: Iterable[SourceName] = ()) -> str:
    """What to give to -f for this instance alone: its short name, with a fingerprint if that omits a type.

    The name alone cannot show that a namesake differs only in its outer scopes, or in a lambda's parameters.
    Any such among `others` is kept out too.
    """
    if not spelling.is_instance(name):
        return name.plain
    namesakes = [other for other in others if other.scopes[-1:] and _own_name(other) == _own_name(name)]
    marked = _with_unsure_lambdas_marked([name, *namesakes])
    shown = marked[name]
    own = spelling.identity(marked[name])
    # The search keeps the copies of an unsure lambda apart from those that have a symbol.
    rivals = [
        other
        for other in namesakes
        if spelling.identity(marked[other]) != own and (marked[other] == other or shown != name)
    ]
    choices = [
        text
        for text in ("::".join(_brief(shown)), _with_parameters(shown))
        if len(text) <= WIDTH and GAP not in text
    ]
    shortest = "::".join(map(_without_arguments, spelling.uniform_scopes(shown)))
    choices += [_with_fingerprint(text, shown) for text in (_first_choice(shown), shortest)]
    return next((text for text in choices if _selects(text, name, rivals)), name.plain)


def _own_name(name: SourceName) -> str:
    return spelling.split_scope(name.scopes[-1])[0]


def _selects(text: str, name: SourceName, rivals: list[SourceName]) -> bool:
    try:
        location = parse_location(text)
    except UsageError:
        return False
    if location.name != text or location.is_glob:
        return False
    pattern = NamePattern(location)
    return pattern.matches(name) and not any(map(pattern.matches, rivals))


def _without_arguments(scope: str) -> str:
    own, arguments = spelling.split_scope(scope)
    return f"{own}<{GAP}>" if arguments else own


def _brief(name: SourceName) -> Scopes:
    return spelling.brief(spelling.uniform_scopes(name))


def _with_parameters(name: SourceName) -> str:
    scopes = "::".join(map(spelling.no_defaults, spelling.uniform_scopes(name)))
    return scopes + spelling.no_defaults(spelling.own_parameters(name))


def _first_choice(name: SourceName) -> str:
    """The most that fits, and at least the plain name with whose lambda or functor it was made for."""
    scopes = _brief(name)
    if len(text := "::".join(scopes)) <= WIDTH:
        return text
    scopes = tuple(map(spelling.no_namespaces, scopes))
    if len(text := "::".join(scopes)) <= WIDTH:
        return text
    best = ""
    for depth in range(1, _MOST_LEVELS + 1):
        text = "::".join(spelling.elided(scope, depth) for scope in scopes)
        if len(text) > WIDTH:
            break
        best = text
    return best or "::".join(spelling.elided(scope, 0) for scope in scopes)


def _with_unsure_lambdas_marked(names: list[SourceName]) -> dict[SourceName, SourceName]:
    """An unnumbered lambda is taken for the first, unless the names show a later one that it could be."""
    marked = {name: name for name in names}
    if unnumbered := list(filter(spelling.has_unnumbered_lambda, names)):
        identities = map(spelling.identity, names)
        later = {_LAMBDA_NUMBER.sub("", identity) for identity in identities if "lambda#" in identity}
        marked |= {name: spelling.as_unsure(name) for name in unnumbered if spelling.identity(name) in later}
    return marked


def _distinct_names(names: Iterable[SourceName], taken: set[str]) -> dict[SourceName, str]:
    """`taken` has the names of the plain functions, which never give way."""
    by_choice = defaultdict[str, list[SourceName]](list)
    for name in names:
        by_choice[_first_choice(name)].append(name)
    short: dict[SourceName, str] = {}
    colliding: dict[SourceName, str] = {}
    choices: dict[str, Iterator[str]] = {}
    for first, group in by_choice.items():
        identities = {name: spelling.identity(name) for name in group} if group[1:] or first in taken else {}
        distinct = {identities[name]: name for name in sorted(identities)}
        if len(distinct) > 1 or first in taken:
            colliding |= identities
            differences = _Differences(list(distinct.values()))
            choices |= {key: _longer_choices(name, first, differences) for key, name in distinct.items()}
        else:
            short |= dict.fromkeys(group, first)
    longer = _settled(choices, taken | set(by_choice))
    return short | {name: longer[identity] for name, identity in colliding.items()}


def _settled(choices: dict[str, Iterator[str]], taken: set[str]) -> dict[str, str]:
    """For each identity, its first choice that no other wants in the same round. An empty one is a pass."""
    settled: dict[str, str] = {}
    while choices:
        wanted = {identity: next(texts, None) for identity, texts in choices.items()}
        counts = Counter(wanted.values())
        for identity, text in wanted.items():
            if text is None:  # Even the fingerprints are equal.
                settled[identity] = identity
            elif text and counts[text] == 1 and text not in taken:
                settled[identity] = text
                taken.add(text)
        choices = {identity: texts for identity, texts in choices.items() if identity not in settled}
    return settled


class _Differences:
    """The words by which instances differ that have the same first choice."""

    def __init__(self, names: list[SourceName]) -> None:
        self._scopes = {name: tuple(map(spelling.no_namespaces, _brief(name))) for name in names}
        self._holders = Counter(
            word for scopes in self._scopes.values() for word in set(_WORD.findall(" ".join(scopes)))
        )

    def shown_in(self, name: SourceName) -> str:
        """The name with its rarest word for arguments, and a fingerprint if another has that word too."""
        scopes = self._scopes[name]
        words = dict.fromkeys(_WORD.findall(" ".join(scopes)))
        telling = [word for word in words if self._holders[word] < len(self._scopes) and word != "const"]
        if not telling:
            return ""
        rarest = min(telling, key=lambda word: (self._holders[word], word.isdigit()))
        text = "::".join(_reduced_to(rarest, scope) for scope in scopes)
        return text if self._holders[rarest] == 1 else _with_fingerprint(text, name)


def _reduced_to(word: str, scope: str) -> str:
    """Of the arguments, only this word and whose lambda they hold, in their order."""
    own, arguments = spelling.split_scope(scope)
    place = next((found.start() for found in _WORD.finditer(arguments) if found[0] == word), None)
    owner = spelling.first_lambda(arguments)
    if place is None or word in _WORD.findall(owner):
        return spelling.elided(scope, 0)
    places = {word: place}
    for piece in filter(None, owner.split(f"<{GAP}>::")):
        places[piece] = arguments.find(piece)
    return f"{own}<{GAP}{GAP.join(sorted(places, key=places.__getitem__))}{GAP}>"


def _with_fingerprint(text: str, name: SourceName) -> str:
    return f"{text}#{spelling.fingerprint(name)}"


def _longer_choices(name: SourceName, first: str, differences: _Differences) -> Iterator[str]:
    def if_readable(text: str) -> str:
        return text if len(text) <= max(_LONGER_WIDTH, len(first) + _MOST_ADDED) else ""

    yield if_readable("::".join(_brief(name)))
    yield if_readable(_with_parameters(name))
    yield if_readable(differences.shown_in(name))
    yield _with_fingerprint(first, name)
