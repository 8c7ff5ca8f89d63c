"""--self-test on a CPU that has counters."""


def test_instructions_and_cycles_agree_on_each_engine(measure):
    run = measure("--self-test")
    tried = {event["name"]: event for event in run.report["events"] if event["trials"]}
    for name, event in tried.items():
        print(name, event["verdict"], {trial["engine"]: trial["value"] for trial in event["trials"]})
    assert run.status == 0, [event["reason"] for event in tried.values()]
    for name in ("instructions", "cycles", "page-faults"):
        agreeing = {trial["engine"] for trial in tried[name]["trials"] if trial["verdict"] == "agrees"}
        assert agreeing >= {"ptrace", "software"}
