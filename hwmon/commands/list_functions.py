"""--print-syms."""

import os
import shutil
from collections.abc import Iterator, Sequence

from hwmon.commands.listing import as_asked, compile_pattern
from hwmon.errors import CommandNotFoundError
from hwmon.options.parser import Request
from hwmon.report.reporter import Messenger
from hwmon.symbols.process.file_cache import SymbolFiles
from hwmon.symbols.search.all_functions import Listed, list_functions


def render(request: Request) -> str:
    program, pattern = request.subjects
    path = shutil.which(program) or program  # A library need not be executable.
    if not os.path.exists(path):
        raise CommandNotFoundError(f"{program}: no such file, here or on PATH.")
    messenger = Messenger()
    try:
        files = SymbolFiles(request.plan.symbol_files, messenger)
        with files.work.watched(f"Reading {os.path.basename(path)}"):
            listed = list_functions(path, compile_pattern(pattern), files)
    finally:
        messenger.overlay.clear()
    if not listed and request.style.format != "json":
        messenger.story(f"no function of {path} matches. Its libraries are listed by their own paths.")
    return as_asked(request, {"functions": listed}, _lines(listed))


def _lines(listed: Sequence[Listed]) -> Iterator[str]:
    for function in listed:
        yield function.name
        for site in function.sites:
            where = f" in {site.caller}" if site.caller else ""
            yield f"  {site.address:#010x}  {site.kind:8}  {site.symbol}{where}"
