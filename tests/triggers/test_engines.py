"""A new breakpoint engine is one file, and its name in the list."""

import sys
from pathlib import Path

from tests.support import total

WITH_ANOTHER_ENGINE = f"""
import sys
from hwmon.triggers import engine_names
from hwmon.triggers.breakpoints import engines
engines.__path__.append({str(Path(__file__).with_name("extra_engines"))!r})
engine_names.ENGINES += ("totals",)
engine_names.CHOICES += ("totals",)
from hwmon import cli
sys.exit(cli.main())
"""


def test_engine_that_lives_for_an_address_space_and_delivers_totals(measure, build):
    options = "-f", "mix", "-e", "page-faults", "--engine", "totals"
    run = measure(
        *options, build("triggers/hot.c"), 3, 50, command=[sys.executable, "-c", WITH_ANOTHER_ENGINE]
    )
    assert (run.status, run.region["engine"], total(run.region)) == (0, "totals", (150, 1050, "counted"))
    assert run.note("totals") == "4 threads shared one engine."
