"""Whatever hwmon writes opens again, and anything else is refused with the reason."""

import json
import random
from pathlib import Path

import pytest

from hwmon.analysis.baseline import compare
from hwmon.analysis.merging.intervals import Interval
from hwmon.analysis.merging.runs import average_runs
from hwmon.errors import UsageError
from hwmon.report.csv_format import render as render_csv
from hwmon.report.pfmon_format import render as render_pfmon
from hwmon.report.saved import load_labelled
from hwmon.report.style import Style
from hwmon.report.terminal.table import render as render_table
from hwmon.result import NEVER_FIRED, Count, Hotspot, Note, PerCall, Profile, Status, ThreadProfile
from tests.report.samples import FAULTS, region, render_json, result, socket, thread

HOT = (Hotspot("f", "prog", 3, 16),)
RUN = result(
    region(
        [
            None,
            thread(
                7, Count(2**64 - 1, Status.SCALED, 0.5, PerCall(1, 2, 3, 4)), 2, "\udcff", metrics={"m": 1.5}
            ),
        ],
        shared=[socket(0, 1.25)],
        overhead={FAULTS: 0.5},
        active_ns=5,
    ),
    notes=(Note("code", "message"),),
    profile=Profile("cpu-clock", 1, 3, 0, HOT, (ThreadProfile(1, 1, "a", 3, HOT),)),
)
FULL = average_runs([RUN, RUN])


def load(*arguments):
    (only,) = load_labelled(*arguments)
    return only


@pytest.fixture
def reopen(tmp_path):
    def reopen(text):
        (tmp_path / "saved.json").write_text(text)
        return load([str(tmp_path / "saved.json")])

    return reopen


def total(outcome):
    return outcome.regions[0].total.counts[FAULTS].value


def test_every_field_survives(reopen):
    assert reopen(render_json(FULL, baseline=compare(FULL, FULL))) == FULL


def test_schema_1_opens_for_ever():
    """Never regenerate this file."""
    saved = load([str(Path(__file__).with_name("schema1.json"))])
    assert [row.counts[FAULTS].value for row in saved.regions[0].threads] == [None, 100, 200, 300, 400]


def test_a_reformatted_file_with_later_fields_opens(reopen):
    document = json.loads(render_json(FULL)) | {"added_later": [1], "runs": 2.0}
    assert reopen("\ufeff" + json.dumps(document, indent=2).replace("\n", "\r\n")) == FULL


def test_an_interval_file_gives_its_totals(reopen):
    assert (
        total(
            reopen(
                render_json(result(region([1])), interval=Interval(0, 1)) + render_json(result(region([3])))
            )
        )
        == 3
    )


def test_appended_runs_are_averaged_and_appended_ranks_are_merged(reopen):
    assert total(reopen("".join(render_json(result(region([n]))) for n in (10, 30)))) == 20
    assert total(reopen("".join(render_json(result(region([n]), rank=n)) for n in (10, 30)))) == 40


def test_one_run_is_not_merged_with_itself(tmp_path):
    (tmp_path / "a").write_text(render_json(FULL))
    with pytest.raises(UsageError, match="same run"):
        load([str(tmp_path / "a")] * 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("region,pid", "not a JSON result"),
        ('{"schema": 1, "events": []}', "not the result of a measurement"),
        ('{"schema": 2}', "schema 2, from a newer hwmon"),
        ('{"a":' * 100_000, "deeply nested"),
        (render_json(FULL)[:-20], "cut short"),
        (render_json(FULL, interval=Interval(0, 1)), "cut short"),
        (render_json(RUN) + render_json(RUN._replace(command=("other",))), "holds 2 results"),
        (
            render_json(RUN).replace('"tid": 7', '"tid": "7"'),
            r"regions\[0\].threads\[1\].tid should be a whole",
        ),
        (render_json(RUN).replace("1.25", "NaN"), "out of range"),
        (render_json(RUN).replace('"scaled"', '"fine"'), "status should be one of counted"),
        (render_json(RUN).replace('"total"', '"sum"'), "lacks the field 'total'"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_fault(reopen, text, message):
    with pytest.raises(UsageError, match=message):
        reopen(text)


def slots(value):
    for key in list(value if isinstance(value, dict) else range(len(value))):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def test_a_damaged_file_is_refused_or_can_be_drawn(reopen):
    chance, opened = random.Random(4), 0
    for _ in range(250):
        document = json.loads(render_json(FULL))
        parent, key = chance.choice(list(slots(document)))
        parent[key] = chance.choice([None, 0, -1, 1e-320, 2**99, "", [], {}, True])
        if chance.random() < 0.2:
            del parent[key]
        try:
            outcome = reopen(json.dumps(document))
        except UsageError:
            continue
        opened += 1
        for render in (render_table, render_csv, render_pfmon):
            render(outcome, Style(header=True, show_time=True), compare(outcome, FULL, [(FAULTS, 1)]))
        render_table(FULL, Style(), compare(FULL, outcome))
    assert 50 < opened < 200


@pytest.mark.parametrize(
    ("code", "message", "about"),
    [
        ("active-time-estimated", "work: the calls were too many to list.", "work"),
        ("active-time-estimated", "In rank 1, rank 3: work: the calls were too many to list.", "work"),
        ("inlined-not-covered", "Part of work is missing where it is inlined into main.", "work"),
        ("still-inside", "operator new, in 2 threads: a call was still running.", "operator new"),
        (NEVER_FIRED, "lib*:solve_* never fired. No followed thread ran it.", "lib*:solve_*"),
        (NEVER_FIRED, "No call of work was counted.", "work"),
        ("odd", "workers were busy.", None),
    ],
)
def test_a_note_from_before_its_region_was_saved_gets_one(reopen, code, message, about):
    regions = [region([1], name) for name in ("work", "operator", "operator new")]
    document = json.loads(render_json(result(*regions, notes=(Note(code, message),))))
    assert reopen(json.dumps(document)).notes == (Note(code, message),)
    del document["notes"][0]["region"]
    assert reopen(json.dumps(document)).notes == (Note(code, message, about),)
