"""What all watched processes of one run share."""

from collections.abc import Iterable

from hwmon.errors import CannotMeasureError
from hwmon.journal import Journal
from hwmon.kernel import procfs
from hwmon.kernel.poller import Poller
from hwmon.kernel.ring import RingBudget
from hwmon.result import Status
from hwmon.triggers.ledger import Ledger

CAP_SYS_PTRACE = 19


class Context:
    """`ring_objection` says why no thread of this run can use the ring engine, if that is so."""

    def __init__(
        self,
        engine: str,
        ring_objection: str | None,
        ledger: Ledger,
        journal: Journal,
        poller: Poller,
        launched: bool,
    ) -> None:
        self.engine, self.ring_objection, self.launched = engine, ring_objection, launched
        self.ledger, self.journal, self.poller = ledger, journal, poller
        self.budget = RingBudget()
        self.reads_any_process = bool(int(procfs.own_status().get("CapEff", "0"), 16) >> CAP_SYS_PTRACE & 1)
        self.refusable = True
        """The target has not started, or has not been touched."""

    def refuse(self, message: str, regions: Iterable[str] | None = None) -> None:
        """Too late to refuse the run, it marks these regions, or all, as partial."""
        if self.refusable:
            raise CannotMeasureError(message)
        self.journal.note("not-watched", message)
        for name in self.ledger if regions is None else regions:
            self.ledger[name].add(status=Status.PARTIAL)
