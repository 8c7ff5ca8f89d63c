"""Names from every source become the right kernel settings, or a message with the cause."""

import json
import os
import random
import subprocess
import sys

import pytest

from hwmon.errors import HwmonError
from hwmon.events import syntax
from hwmon.events.planning import plan_counters
from hwmon.events.sources import datafiles, presets
from hwmon.kernel import libpfm
from hwmon.kernel.libc import ffi
from hwmon.plan import EventRequest
from tests.events.machines import write_files
from tests.support import need, run_hwmon

x86_only = pytest.mark.hardware("x86-64")  # libpfm4 holds only its own architecture's tables.
TABLE = [
    {"EventName": "NEW.THING", "EventCode": "0xa3", "UMask": "0x14", "CounterMask": "20", "Invert": "1"},
    {
        "EventName": "OCR.ANY",
        "EventCode": "0x2A,0x2B",
        "UMask": "0x1",
        "MSRIndex": "0x1a6,0x1a7",
        "MSRValue": "0x10001",
    },
    {"EventName": "INST_RETIRED.ANY", "UMask": "0x1"},
    {"EventName": "UNC_M_THING", "EventCode": "0x5", "UMask": "0xff", "Unit": "iMC", "ScaleUnit": "64Bytes"},
    {"EventName": "UNC_X_THING", "EventCode": "0x1", "Unit": "UPI LL"},
    {"MetricName": "not_an_event", "MetricExpr": "1"},
]


def names_of(*sets, **options):
    (plan,) = plan_counters(EventRequest(sets, **options))
    return [event.name for event in plan.events]


@pytest.mark.parametrize(
    ("machine", "name", "codes"),
    [
        ("server", "CYCLES", "type=0,config=0x0"),
        ("server", "llc-STORE-misses:u", "type=3,config=0x10102"),
        ("server", "perf::PERF_COUNT_SW_PAGE_FAULTS_MIN", "type=1,config=0x5"),
        ("server", "R1a2B", "type=4,config=0x1a2b"),
        ("server", "cpu/event=0xa3, umask=0x14, cmask=20, inv/u", "type=4,config=0x148014a3"),
        ("server", "cpu/config=0x12,offcore_rsp=0x30/", "type=4,config=0x12,config1=0x30"),
        ("server", "Slots", "type=4,config=0x400"),
        ("server", "imc_1/cas_count_read/", "type=21,config=0xcf05"),
        ("server", "energy-pkg", "type=22,config=0x2"),
        ("barcelona", "cpu/event=0x4e1,umask=0xf7/", "type=4,config=0x40000f7e1"),
        ("core2", "papi_l2_tch", "type=4,config=0x7f2e - type=4,config=0x7024"),
        ("laptop", "cycles", "type=0,config=0xa00000000 + type=0,config=0x400000000"),
    ],
)
def test_encodings(ask, launch_on, machine, name, codes):
    (event,) = ask("-i", name, **launch_on(machine))
    assert event["mapping"].rpartition(" = ")[2] == codes


@pytest.mark.parametrize(
    ("machine", "name", "config", "scope"),
    [
        ("barcelona", "retired_instructions", 0xC0, "thread"),
        ("barcelona", "L3_CACHE_MISSES:READ_BLOCK_MODIFY", 0x40000F4E1, "socket"),
        ("core2", "INST_RETIRED:ANY_P:u", 0xC0, "thread"),
        ("core2", "l2_lines_in.self", 0x7024, "thread"),
    ],
)
@x86_only
def test_native_names_through_libpfm(ask, launch_on, with_libpfm, machine, name, config, scope):
    (event,) = ask("-i", name, **launch_on(machine))
    assert (event["source"], event["mapping"], event["scope"]) == (
        "libpfm4",
        f"type=4,config={config:#x}",
        scope,
    )


@pytest.mark.parametrize(
    ("machine", "name", "status", "says"),
    [
        ("server", "instrucitons", 2, "Did you mean instructions"),
        ("server", "PAPI_L1_DCN", 2, "PAPI_L1_DC"),
        ("server", "IA64_INST_RETIRED", 2, "its equivalent here is instructions"),
        ("server", "cpu_op_cycles_all", 2, "its equivalent here is cycles"),
        ("server", "cycles:pp", 2, "unknown modifier"),
        ("server", "cpu/evnt=1/", 2, "no event or term 'evnt'"),
        ("server", "cpu/event=0x100/", 2, "at most 8 bits"),
        ("server", "cpu/event=1", 2, "missing '/'"),
        ("server", "{cycles,instructions", 2, "missing '}'"),
        ("server", " , ", 2, "no event"),
        ("server", "nosuch/event=1/", 2, "no PMU 'nosuch'"),
        ("server", "sched:sched_switch", 125, "tracefs"),
        ("core2", "power/energy-pkg/", 125, "no PMU 'power'"),
        ("laptop", "UOPS_EXECUTED.THREAD", 2, "libpfm4"),
    ],
)
def test_refusals_name_the_cause(launch_on, machine, name, status, says):
    run = run_hwmon("-e", name, "echo", "ran", **launch_on(machine))
    assert (run.status, run.stdout) == (status, "")
    assert says in " ".join(run.stderr.split())


@pytest.mark.parametrize(
    ("name", "says"),
    [("faults:p", "unknown modifier"), ("faults:", "unknown modifier"), ("faults cs", "with commas")],
)
def test_libpfm_does_not_answer_for_generic_names(name, says):
    with pytest.raises(HwmonError, match=says):
        names_of(name)


def test_the_software_pmu_obeys_levels():
    (plan,) = plan_counters(EventRequest(("software/config=2/u,faults:u",)))
    assert plan.terms()["software/config=2/u"] == plan.terms()["faults:u"]


@x86_only
def test_a_wrong_unit_mask_gets_the_right_ones(launch_on, with_libpfm):
    run = run_hwmon("-e", "L2_LINES_IN:SLEF", "true", **launch_on("core2"))
    assert run.status == 2
    assert "SELF, BOTH_CORES" in " ".join(run.stderr.split())


def test_a_native_name_without_libpfm_says_how_to_install_it():
    change = "from hwmon.kernel import libpfm; libpfm.LIBRARY = 'absent.so'"
    run = run_hwmon("-e", "UOPS_EXECUTED:THREAD", "true", change=change)
    assert "apt install libpfm4" in " ".join(run.stderr.split())


def test_names_are_kept_as_typed_and_repeats_count_once():
    assert names_of(" Page-Faults , task-clock,", "task-clock,{faults, minor-faults}:u") == [
        "Page-Faults",
        "task-clock",
        "faults:u",
        "minor-faults:u",
    ]


def test_one_name_at_two_levels_is_refused():
    with pytest.raises(HwmonError, match="write faults:u and faults:k"):
        names_of("faults", "faults", levels=("u", "k"))


def test_too_many_events_are_refused_before_any_is_opened():
    with pytest.raises(HwmonError, match="more than 1000 events"):
        names_of(",".join(f"r{code:x}" for code in range(1001)))


def test_any_text_gives_events_or_a_refusal():
    pieces = [
        "faults",
        "task-clock",
        "software/",
        "config=2",
        "r",
        "1",
        ":u",
        "k",
        "*",
        "\0",
        "é",
        *"{},/:= -",
    ]
    generator = random.Random(3)
    accepted = 0
    for _ in range(400):
        text = "".join(generator.choices(pieces, k=generator.randint(1, 6)))
        try:
            names = names_of(text)
        except HwmonError:
            continue
        accepted += 1
        assert names_of(",".join(names)) == names
    assert accepted


def test_written_sets_parse_back():
    generator = random.Random(5)
    names = ["a", "b-c:u", "pmu/x=1,y=2/", "pmu/x/k", "E:M1:M2", "sys:point"]
    for _ in range(300):
        groups = [generator.sample(names, generator.randint(1, 3)) for _ in range(generator.randint(1, 4))]
        comma = generator.choice([",", " , ", ",,"])
        text = comma.join(group[0] if len(group) == 1 else f"{{{comma.join(group)}}}" for group in groups)
        assert [[typed.name for typed in group] for group in syntax.parse_set(text)] == groups


@pytest.fixture
def tables(scratch):
    mapfile = "Family-model,Version,Filename,EventType\nGenuineIntel-6-8F-[012],v1,old,core\n"
    mapfile += "GenuineIntel-6-8[[:xdigit:]],v1,new,core"
    write_files(scratch, {"x86/mapfile.csv": mapfile, "x86/new/pipeline.json": json.dumps(TABLE)})
    return scratch


@pytest.mark.parametrize("directory", ["", "x86", "x86/new"])
def test_json_tables(ask, launch_on, tables, directory):
    listed = ask("-L", "--event-tables", tables / directory, **launch_on("server"))
    events = {event["name"]: event for event in listed}
    assert events["NEW.THING"]["mapping"].endswith("type=4,config=0x148014a3")
    assert events["OCR.ANY"]["mapping"].endswith("type=4,config=0x12a,config1=0x10001")
    assert events["INST_RETIRED.ANY"]["mapping"].endswith("type=4,config=0xc0")
    assert (events["UNC_M_THING"]["scope"], events["UNC_M_THING"]["unit"]) == ("socket", "Bytes")
    assert "no PMU upi" in events["UNC_X_THING"]["reason"]


@pytest.mark.parametrize(
    ("machine", "content", "says"),
    [
        ("core2", "[]", "do not cover this CPU"),
        ("server", "[{", "cannot read"),
        ("server", "[]", "no event tables"),
    ],
)
def test_unusable_tables_are_refused_even_if_no_name_needs_them(launch_on, tables, machine, content, says):
    (tables / "x86/new/pipeline.json").write_text(content)
    run = run_hwmon("--event-tables", tables, "-e", "cycles", "true", **launch_on(machine))
    assert run.status == 2
    assert says in " ".join(run.stderr.split())


def test_every_preset_in_the_data_is_one_of_papis():
    mapped = {
        name for model in datafiles.all_cpu_models() for name in model.derived if name.startswith("PAPI")
    }
    assert mapped <= set(presets.DESCRIPTIONS)


@pytest.mark.parametrize(
    ("model", "pmus"),
    [
        ("AMD family 10h", "amd64_fam10h_barcelona amd64_fam10h_shanghai"),
        ("Intel Core 2", "core"),
        ("Intel Sandy Bridge and Ivy Bridge", "snb ivb"),
        ("Intel Skylake to Cascade Lake", "skl skx"),
        ("Intel with AVX-512", "skx icx spr"),
        ("Intel Broadwell to Granite Rapids and Panther Lake", "bdw skl icx spr"),
        ("Intel Haswell to Granite Rapids and Panther Lake", "skl icx spr"),
    ],
)
@x86_only
def test_built_in_codes_agree_with_libpfm(with_libpfm, model, pmus):
    (codes,) = (entry.codes for entry in datafiles.all_cpu_models() if entry.name == model)
    code = (
        "import sys; from hwmon.kernel import libpfm; print([libpfm.encode(n).config for n in sys.argv[1:]])"
    )
    for pmu in pmus.split():
        environment = {**os.environ, "LIBPFM_FORCE_PMU": pmu}
        configs = json.loads(subprocess.check_output([sys.executable, "-c", code, *codes], env=environment))
        assert dict(zip(codes, configs, strict=True)) == codes, pmu


def test_libpfm_declarations_agree_with_its_headers(build, scratch):
    need(os.path.exists("/usr/include/perfmon/pfmlib.h"), "libpfm4's headers are not installed")
    facts = {name: getattr(libpfm, name) for name in dir(libpfm) if name.startswith("PFM_")}
    for kind in ("pfm_pmu_info_t", "pfm_event_info_t", "pfm_event_attr_info_t", "pfm_perf_encode_arg_t"):
        facts[f"sizeof({kind})"] = ffi.sizeof(kind)
        named = (field for field, _ in ffi.typeof(kind).fields if field != "flags")
        facts |= {f"offsetof({kind}, {field})": ffi.offsetof(kind, field) for field in named}
    for field in ("type", "config", "config1", "config2"):
        facts[f"offsetof(perf_event_attr_t, {field})"] = ffi.offsetof("perf_event_attr_t", field)
    checks = "".join(f'_Static_assert({fact} == {value}, "{fact}");\n' for fact, value in facts.items())
    source = scratch / "probe.c"
    source.write_text(
        f"#include <stddef.h>\n#include <perfmon/pfmlib_perf_event.h>\n{checks}int main() {{}}\n"
    )
    assert build(source).exists()
