"""The reader of call-frame information, against pyelftools and against garbage."""

import contextlib
import os
import random

import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile

from hwmon.kernel import procfs
from hwmon.symbols.elf.reader import CorruptError
from hwmon.symbols.unwinding.entries import CommonEntry
from hwmon.symbols.unwinding.expressions import evaluate
from hwmon.symbols.unwinding.lookup import rules_for
from hwmon.symbols.unwinding.rules import RuleTable


def test_the_c_librarys_rules_are_those_that_pyelftools_finds(files):
    path = next(m.path for m in procfs.code_mappings(os.getpid()) if "/libc." in m.path)
    binary, compared = files.open(path, path), 0
    with open(path, "rb") as file:
        entries = [
            entry for entry in ELFFile(file).get_dwarf_info().EH_CFI_entries() if isinstance(entry, FDE)
        ]
    for entry in entries[::3]:
        end = entry["initial_location"] + entry["address_range"]
        try:
            table = entry.get_decoded().table
        except ValueError:  # It does not know DW_CFA_GNU_args_size.
            continue
        for row in {row["pc"]: row for row in table if row["pc"] < end}.values():
            rule = rules_for(binary, row["pc"]).at(row["pc"])
            assert rule.top == (
                bytes(row["cfa"].expr) if row["cfa"].expr else (row["cfa"].reg, row["cfa"].offset)
            )
            offsets = {r: row[r].arg for r in row if isinstance(r, int) and row[r].type == "OFFSET"}
            assert {r: where for r, where in rule.saved.items() if isinstance(where, int)} == offsets
            compared += 1
    assert compared > 1000


def test_the_expression_of_a_plt_stub():
    """The stack has one more word from the stub's twelfth byte on."""
    expression = bytes.fromhex("7708 8000 3f 1a 3b 2a 33 24 22")
    tops = [
        evaluate(expression, {7: 0x1000, 16: pc}.__getitem__, {}.__getitem__) for pc in (0x20, 0x2A, 0x2B)
    ]
    assert tops == [0x1008, 0x1008, 0x1010]


@pytest.mark.parametrize("seed", range(10))
def test_garbage_gives_a_rule_or_a_known_error(seed):
    dice, common, rules = random.Random(seed), CommonEntry(1, -8, 16, b"zR", 0x1B, 0xFF, b"\x0c\x07\x08"), 0
    for _ in range(300):
        garbage = bytes(
            dice.choice((dice.randrange(0x30), dice.randrange(256))) for _ in range(dice.randrange(12))
        )
        with contextlib.suppress(CorruptError):
            rules += RuleTable(100, common, garbage).at(100 + dice.randrange(50)).return_register == 16
        with contextlib.suppress(CorruptError, LookupError):
            assert 0 <= evaluate(garbage, lambda _: 8, lambda _: 8, 8) < 1 << 64
    assert rules > 100
