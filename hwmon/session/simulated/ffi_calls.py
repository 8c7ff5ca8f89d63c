"""Puts back the calls that libffi makes, as it does for Python's ctypes and cffi.

libffi raises the stack pointer just before it calls a function, and callgrind takes the two for a return
(unwind_call_stack, in setup_bbcc). So it lists the function's instructions and calls as libffi's own, at the
addresses that they have in the function's file, but without naming that file. Lines are given back to a
function only if they fit its code: each is one of its instructions, and it ended as often as it began.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hwmon.kernel.moved import Effect
from hwmon.session.simulated.call_graph import IN_STACKS_AS, CallGraph, Place, reachable
from hwmon.session.simulated.dumps import Costs, Dump, parse_costs
from hwmon.symbols.binary import Binary
from hwmon.symbols.code.instructions import disassemble
from hwmon.symbols.elf.symbol_table import Symbol

_FFI = "ffi_call"
_SECTION = re.compile(r"^(?=ob=|fn=)", re.MULTILINE)
_RECORD = re.compile(
    r"^(?:cob=(?P<object>.*)\n)?(?:cfi=.*\n)?"
    r"(?P<text>(?:cfn=(?P<callee>.*)\ncalls=(?P<calls>\d+) .*\n)?(?P<address>0x\w+) (?P<costs>.*)\n)",
    re.MULTILINE,
)
Effects = Mapping[int, Effect]
"""Of each instruction of a function, by its address."""


class _CostLine(NamedTuple):
    """One instruction, or the calls of `callee` that it made, with how often that happened."""

    address: int
    times: int
    costs: Costs
    callee: str | None
    text: str


class _FfiFunction:
    """What one dump lists under a function of libffi. `context` ends with '2 or more in a nested call."""

    def __init__(self, dump: Dump, path: str, context: str, text: str) -> None:
        self.dump = dump
        self.path = path
        self.context = context
        self.old_text = text
        self.lines = list(self._read(text))
        self._given_back = ""

    def _read(self, text: str) -> Iterator[_CostLine]:
        for match in _RECORD.finditer(text):
            callee, costs = match["callee"], parse_costs(self.dump.events, match["costs"].split())
            times = int(match["calls"]) if callee else costs["Ir"]
            line = f"cob={match['object'] or self.path}\n{match['text']}" if callee else match["text"]
            yield _CostLine(int(match["address"], 16), times, costs, callee, line)

    def give_back(self, path: str, function: Symbol, effects: Effects) -> None:
        """Writes the function's lines as callgrind would have, had it seen the call."""
        # Having seen no call, callgrind takes the function's return for one, into the rest of libffi.
        theirs = [
            line
            for line in self.lines
            if line.address in effects and not (line.callee and effects[line.address] is Effect.RETURN)
        ]
        if not theirs:
            return
        costs = sum((line.costs for line in theirs), Counter[str]())
        calls = f"calls={_times_run(theirs, [function.address])} {function.address:#x}"
        numbers = " ".join(str(costs[event]) for event in self.dump.events)
        call = _CostLine(
            0, 0, costs, function.name, f"cob={path}\ncfn={function.name}\n{calls}\n0x0 {numbers}\n"
        )
        self.lines = [*(line for line in self.lines if line.address not in effects), call]
        self._given_back += f"ob={path}\nfn={function.name}\n{IN_STACKS_AS}={self.context}\n"
        self._given_back += "".join(line.text for line in theirs)

    def new_text(self) -> str:
        own = "".join(line.text for line in self.lines)
        return f"fn={self.context}\n{own}{self._given_back}ob={self.path}\n"


def restore_ffi_calls(
    dumps: Sequence[Dump], entries: Iterable[Place], binaries: Mapping[str, Binary]
) -> tuple[list[Dump], set[Place]]:
    """One thread's dumps with those calls, and the entries that may have had some, but whose lines misfit."""
    by_dump = [_functions_of_libffi(dump) for dump in dumps]
    callers = [caller for found in by_dump for caller in found]
    executed = {line.address for caller in callers for line in caller.lines}
    unclear = set()
    for path, entry in sorted(place for place in entries if place[1] in executed):
        if any(caller.path == path for caller in callers):  # Then the lines do name its file.
            continue
        function = binaries[path].function_at(entry)
        if function and not _has_twin(function, path, binaries):
            effects = {
                step.address: step.effect for step in disassemble(binaries[path], entry, function.size)
            }
            if _fits(callers, function, effects):
                for caller in callers:
                    caller.give_back(path, function, effects)
                continue
        unclear.add((path, entry))
    return list(map(_rewritten, dumps, by_dump)), unclear


def includes_end_of_libffi(
    graph: CallGraph, entries: Iterable[Place], binaries: Mapping[str, Binary]
) -> bool:
    """Whether these functions are charged with what libffi does after a call.

    That is so where a function that libffi has called ends in a tail call. callgrind then takes the last
    return for a call into the middle of libffi, and adds that to each function of the chain.
    """
    libffi = {node.object for node in graph.callees if node.name.startswith(_FFI)} & binaries.keys()
    if not libffi:
        return False
    inside = reachable(graph.callees, (arc.callee for at in entries for arc in graph.arcs_to.get(at, ())))
    if any(node.name.startswith(_FFI) for node in inside):
        return False
    for arc in graph.calls:
        if arc.caller in inside and arc.caller.object not in libffi and arc.callee.object in libffi:
            function = binaries[arc.callee.object].function_at(arc.address)
            if function and function.address != arc.address:
                return True
    return False


def _rewritten(dump: Dump, callers: Sequence[_FfiFunction]) -> Dump:
    for caller in callers:
        dump = dump._replace(text=dump.text.replace(caller.old_text, caller.new_text(), 1))
    return dump


def _functions_of_libffi(dump: Dump) -> list[_FfiFunction]:
    """ffi_call and its like. In a stripped libffi, the one that matters is a nameless callee of theirs."""
    if f"fn={_FFI}" not in dump.text:
        return []
    sections = list(_sections(dump.text))
    named = [_FfiFunction(dump, *section) for section in sections if section[1].startswith(_FFI)]
    callees = {(each.path, _name(line.callee)) for each in named for line in each.lines if line.callee}
    return named + [
        _FfiFunction(dump, path, context, text)
        for path, context, text in sections
        if context.startswith("0x") and (path, _name(context)) in callees
    ]


def _name(context: str) -> str:
    return context.partition("'")[0]


def _sections(text: str) -> Iterator[tuple[str, str, str]]:
    """Each function's object, context and text."""
    path = ""
    for section in _SECTION.split(text):
        key, _, value = section.partition("\n")[0].partition("=")
        if key == "ob":
            path = value
        elif key == "fn":
            yield path, value, section


def _has_twin(function: Symbol, path: str, binaries: Mapping[str, Binary]) -> bool:
    """Two builds of one library have a function at the same addresses, and the lines may be either's."""
    others = (binary.function_at(function.address) for other, binary in binaries.items() if other != path)
    return any(other and (other.address, other.size) == (function.address, function.size) for other in others)


def _fits(callers: Sequence[_FfiFunction], function: Symbol, effects: Effects) -> bool:
    lines = []
    for caller in callers:
        inside = [line for line in caller.lines if 0 <= line.address - function.address < function.size]
        if inside and "'" in caller.context:  # From a callback, so the function may have been active already.
            return False
        lines += inside
    if any(line.address not in effects for line in lines):
        return False
    returns = [address for address, effect in effects.items() if effect is Effect.RETURN]
    jumps = (line for line in lines if line.callee and effects[line.address] in (Effect.JUMP, Effect.BRANCH))
    return _times_run(lines, [function.address]) == _times_run(lines, returns) + sum(j.times for j in jumps)


def _times_run(lines: Sequence[_CostLine], addresses: Sequence[int]) -> int:
    return sum(line.times for line in lines if line.address in addresses and not line.callee)
