"""--sweep: one measurement for each value of an environment variable."""

from hwmon.failure import command_status
from hwmon.listener import Listener
from hwmon.phrases import listed
from hwmon.plan import Plan, Sweep
from hwmon.result import Note, Result
from hwmon.session.guardian.front import Front
from hwmon.session.measure import measure


def run_sweep(plan: Plan, sweep: Sweep, listener: Listener, front: Front) -> list[Result]:
    """As with --repeat, it ends at the first run that fails or is interrupted."""
    results: list[Result] = []
    for value, label in zip(sweep.values, sweep.labels, strict=True):
        listener.progress(label, len(results) / len(sweep.values))
        step = plan._replace(label=label, swept=(sweep.name, value))
        results.append(measure(step, listener, front=front))
        if front.last_signal or command_status(results[-1]):
            break
    if left_out := sweep.labels[len(results) :]:
        note = Note("runs-cut-short", f"The sweep ended early, without {listed(left_out)}.")
        results[-1] = results[-1]._replace(notes=(*results[-1].notes, note))
    return results
