"""Never a silent zero."""

from hwmon.counting.caveats import Caveat
from tests.support import each_way_of_counting, total

NEVER_RAN = (0, None, "not-counted")


def test_unknown_function_gets_near_matches_at_once_and_the_target_runs(measure, build):
    run = measure("-f", "wrok", build("workers.c"))
    assert (run.status, run.stdout, total(run.region)) == (125, "done\n", NEVER_RAN)
    assert "work" in run.stderr.replace("workers", "")
    assert "work" in run.note("trigger-never-fired").replace("workers", "")


def test_an_unoptimised_program_with_a_short_name_misspelt(measure, build):
    run = measure(
        "-f", "jbo", "-f", "only_calls", "-f", "answer", build("symbols/no_variables.c", "-O0", "-g0")
    )
    assert "Did you mean job?" in run.stderr and "it is unused." in run.stderr
    assert "optimised" not in run.stderr + str(run.report["notes"])


def test_name_that_must_be_in_the_program_is_refused_before_the_start(measure, build):
    run = measure("-f", "workers:wrok", build("workers.c"))
    assert (run.status, run.stdout, run.report) == (125, "", None)


def test_stripped_binary_is_named_as_such(measure, build):
    run = measure("-f", "work", build("workers.c", "-s"))
    assert run.status == 125 and "stripped" in run.note("trigger-never-fired")


def test_function_that_is_never_called(measure, build, engine):
    run = measure("-f", "never", "--engine", engine, build("triggers/calls.c"))
    assert (run.status, total(run.region)) == (125, NEVER_RAN)
    assert "never never fired" in run.note("trigger-never-fired")


def test_glob_that_matches_nothing_still_has_its_region(measure, build):
    run = measure("-f", "zz*", build("workers.c"))
    assert (run.status, run.region["name"], total(run.region)) == (125, "zz*", NEVER_RAN)


def test_trigger_in_the_first_task_only_says_so(measure, build):
    run = measure("--trigger-code-start=work", "--trigger-code-stop=work", build("workers.c"))
    assert run.status == 125 and "--trigger-code-follow" in run.note("trigger-never-fired")


@each_way_of_counting
def test_threads_that_were_not_followed_are_named_as_a_cause(measure, build, engine):
    run = measure("-f", "work", "--no-follow", "--engine", engine, build("workers.c"))
    assert (run.status, run.stdout) == (125, "done\n")
    assert "--follow-all" in run.note("trigger-never-fired")


def test_the_targets_own_failure_comes_first(measure):
    run = measure("-f", "absent", "sh", "-c", "exit 7")
    assert run.status == 7 and "trigger-never-fired" in run.codes


def test_line_is_no_function(measure, build):
    run = measure("-f", "workers.c:25", build("workers.c", "-g", "-O0"))
    assert (run.status, run.stdout) == (125, "")
    assert "--trigger-code-start" in run.stderr


def test_a_name_that_is_only_a_little_alike_is_not_suggested(measure, build):
    run = measure("-f", "network", build("cli/hot_lines.c", "-O1"))
    assert "network" in (note := run.note("trigger-never-fired")) and "Did you mean" not in note


def test_no_remedy_names_the_engine_in_use():
    for caveat in Caveat:
        for engine in ("ring", "ptrace", "software", "patch"):
            assert f"--engine {engine}" not in caveat.text_for({engine})
    assert "--engine ptrace" in Caveat.EXIT_UNSEEN.text_for({"ring"})
