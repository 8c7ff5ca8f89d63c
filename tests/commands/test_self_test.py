"""--self-test on this machine, and its loops' costs against Valgrind's simulator."""

import os
import re
import shutil
import subprocess

import capstone
import pytest
from elftools.elf.elffile import ELFFile

from hwmon.commands.self_test import trials
from hwmon.commands.self_test.loops import EVENTS, LOOPS
from hwmon.commands.self_test.verdicts import judge_count, judge_event
from hwmon.result import NOT_COUNTED, Count, Status
from hwmon.triggers.engine_names import ENGINES
from tests.support import need, need_program, run_hwmon
from tools import generate_loops

BY_NAME = {loop.name: loop for loop in LOOPS}
# The simulator has two levels, so its last stands for L2 and for L3.
CACHES = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=1048576,16,64"]
SIMULATED = {
    "instructions PAPI_TOT_INS": "Ir",
    "branches PAPI_BR_INS": "Bc",
    "branch-misses PAPI_BR_MSP": "Bcm",
    "L1-dcache-loads PAPI_LD_INS": "Dr",
    "L1-dcache-stores PAPI_SR_INS": "Dw",
    "L1-dcache-load-misses PAPI_L1_DCM PAPI_L1_LDM PAPI_L2_TCA cache-references": "D1mr",
    "PAPI_L2_DCM PAPI_L2_LDM PAPI_L2_TCM LLC-loads PAPI_L3_TCA": "DLmr",
    "LLC-load-misses PAPI_L3_TCM cache-misses": "DLmr",
}
COLUMNS = {event: column for events, column in SIMULATED.items() for event in events.split()}


def with_change(change):
    """After a statement that stands in for another installation."""
    return f"from hwmon.commands.self_test import trials; {change}"


def verdicts(report):
    return {event["name"]: event["verdict"] for event in report["events"]}


def test_it_passes_for_an_ordinary_user_without_a_compiler(measure, ordinary_user):
    options = ordinary_user | {"env": ordinary_user.get("env", os.environ) | {"PATH": "/nowhere"}}
    run = measure("--self-test", may_fork=False, **options)
    assert (run.status, run.report["passed"]) == (0, True), run.report
    assert list(verdicts(run.report)) == list(EVENTS)
    (faults,) = (event for event in run.report["events"] if event["name"] == "page-faults")
    touched = {trial["engine"]: trial["value"] for trial in faults["trials"] if trial["expected"]}
    assert list(touched) == list(ENGINES)
    assert [touched[engine] for engine in ("ring", "ptrace", "software")] == [1000] * 3
    assert run.report["machine"]["kernel"] and "CPU" in {one["topic"] for one in run.report["findings"]}


def test_the_text_from_a_program_that_the_installer_left_unexecutable(scratch):
    copy = scratch / trials.PROGRAM.name
    shutil.copyfile(trials.PROGRAM, copy)
    change = with_change(f"trials.PROGRAM = trials.Path({str(copy)!r})")
    run = run_hwmon("--self-test", "-e", " FAULTS,", change=change)
    assert run.status == 0
    assert re.fullmatch(r"agrees +page-faults +exactly, on .*ptrace.*", run.stdout.splitlines()[0])


def test_an_engine_that_declines_is_reported_and_is_no_failure():
    decline = (
        "from hwmon.triggers.breakpoints.engines import ring\n"
        "ring.ENGINE.objection = lambda *_: 'it is told not to'"
    )
    run = run_hwmon("--self-test", "-e", "page-faults,minor-faults", change=with_change(decline))
    assert run.status == 0
    assert "page-faults, minor-faults on ring: The ring engine cannot" in " ".join(run.stdout.split())


def test_it_fails_if_no_engine_can_check_anything():
    decline = "from hwmon.triggers.breakpoints.engines import ring; ring.ENGINE.objection = lambda *_: 'no'"
    run = run_hwmon(
        "--self-test", "-e", "faults", change=with_change(f"{decline}; trials.ENGINES = ['ring']")
    )
    assert run.status == 125
    assert "no event could be checked" in run.stdout


@pytest.mark.parametrize(
    ("arguments", "says"), [(["-e", "task-clock"], "no loop for task-clock"), (["true"], "runs no command")]
)
def test_bad_usage(arguments, says):
    run = run_hwmon("--self-test", *arguments)
    assert run.status == 2 and says in run.stderr


def test_a_signal_at_the_end_of_a_run_ends_the_test_and_spares_the_file(scratch):
    (scratch / "old.json").write_text("old")
    late = "runs.add_advice = lambda result, _: signal.raise_signal(signal.SIGINT) or result"
    setup = "import signal, hwmon.session.measure as runs; signal.signal(signal.SIGINT, signal.SIG_DFL)"
    run = run_hwmon("--self-test", "-o", scratch / "old.json", change=with_change(f"{setup}; {late}"))
    assert (run.status, (scratch / "old.json").read_text()) == (130, "old")


@pytest.fixture(scope="module")
def simulated(valgrind, tmp_path_factory):
    """Each loop's figures, under callgrind's names."""
    output, found = tmp_path_factory.mktemp("callgrind") / "out", {}
    for loop in LOOPS:
        if not COLUMNS.keys().isdisjoint(loop.costs):
            options = ["--tool=callgrind", "--cache-sim=yes", "--branch-sim=yes", *CACHES]
            options += [f"--toggle-collect={loop.name}", f"--callgrind-out-file={output}"]
            command = [valgrind, "-q", *options, trials.PROGRAM, loop.name, str(loop.rounds)]
            subprocess.run(command, check=True, capture_output=True)
            lines = dict(re.findall(r"^(events|summary): (.*)", output.read_text(), re.M))
            figures = dict(zip(lines["events"].split(), map(int, lines["summary"].split()), strict=False))
            found[loop.name] = dict.fromkeys(COLUMNS.values(), 0) | figures
    return found


def judged(event, read):
    """The verdict on a counter that gives `read(loop's name)`."""
    loops = (loop for loop in LOOPS if event in loop.costs)
    return judge_event(event, "", [judge_count(loop, event, "ring", None, read(loop.name)) for loop in loops])


def test_the_simulator_finds_the_expected_costs(simulated):
    for event, column in COLUMNS.items():
        verdict = judged(event, lambda loop, column=column: Count(simulated[loop][column]))
        assert verdict.verdict == "agrees", verdict
        # It ignores the flush, and so keeps a little of the chain.
        assert verdict.error_percent < (2 if column == "DLmr" else 0.5), verdict
    assert set(EVENTS) - set(COLUMNS) == {
        *(
            "cycles",
            "PAPI_TOT_CYC",
            "PAPI_DP_OPS",
            "PAPI_SP_OPS",
            "PAPI_FP_OPS",
            "page-faults",
            "minor-faults",
        )
    }


@pytest.mark.parametrize(
    "event",
    ["instructions", "branches", "branch-misses", "PAPI_LD_INS", "PAPI_SR_INS", "PAPI_L1_DCM", "PAPI_L2_TCM"],
)
def test_a_counter_of_any_other_event_fails(simulated, event):
    for column in set(COLUMNS.values()) - {COLUMNS[event]}:
        verdict = judged(event, lambda loop, column=column: Count(simulated[loop][column]))
        assert verdict.verdict in ("disagrees", "dead"), column


@pytest.mark.parametrize(
    ("count", "verdict"),
    [(Count(0, Status.PARTIAL), "dead"), (NOT_COUNTED, "unchecked"), (Count(5, Status.PARTIAL), "unchecked")],
)
def test_counts_that_are_not_exact(count, verdict):
    assert judged("instructions", lambda _: count).verdict == verdict


@pytest.mark.parametrize(
    ("machine", "mode", "lanes"),
    [
        (
            "x86_64",
            (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
            {"addsd": 1, "addpd": 2, "addss": 1, "addps": 4},
        ),
        (
            "aarch64",
            (capstone.CS_ARCH_ARM64, 0),
            {"fadd d": 1, r"fadd v1\.2d": 2, "fadd s": 1, r"fadd v1\.4s": 4},
        ),
    ],
)
def test_the_flops_are_those_of_the_built_code(machine, mode, lanes):
    """No simulator counts them."""
    with open(trials.PROGRAM.with_name(f"loops-{machine}"), "rb") as file:
        elf = ELFFile(file)
        text = elf.get_section_by_name(".text")
        for name in ("add_doubles", "add_singles"):
            (symbol,) = elf.get_section_by_name(".symtab").get_symbol_by_name(name)
            code = text.data()[symbol["st_value"] - text["sh_addr"] :][: symbol["st_size"]]
            listing = "\n".join(f"{one.mnemonic} {one.op_str}" for one in capstone.Cs(*mode).disasm(code, 0))
            flops = sum(len(re.findall(pattern, listing)) * width for pattern, width in lanes.items())
            assert flops == BY_NAME[name].costs["PAPI_FP_OPS"].expected


def test_the_built_programs_are_current(tmp_path):
    version = subprocess.check_output([need_program("clang"), "--version"]).partition(b"\n")[0]
    need(version in trials.PROGRAM.read_bytes(), "they were built with another clang")
    generate_loops.build(tmp_path)
    for built in tmp_path.iterdir():
        assert built.read_bytes() == trials.PROGRAM.with_name(built.name).read_bytes(), "run make generated"
