"""Read and write ``unlearned.json``, the write-ahead journal of unlearning."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime

from speechbrain_privacy.workspace.directory import RECEIPTS_FILE, Workspace
from speechbrain_privacy.workspace.receipt import Receipt


@dataclass(frozen=True)
class JournalEntry:
    """The fields of a ``Receipt`` that are determined before execution."""

    requested: str
    model_before: str | None
    verdict_before: str
    speakers: list[str] = field(default_factory=list)
    retrained: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    not_swept: list[str] = field(default_factory=list)
    reference: str = ""

    @classmethod
    def from_receipt(cls, receipt: Receipt) -> JournalEntry:
        """Return the entry with the field values of ``receipt``."""
        return cls(**{f.name: getattr(receipt, f.name) for f in fields(cls)})

    def to_receipt(self) -> Receipt:
        """Return the stored form: a receipt whose ``finished`` is None."""
        return Receipt(**asdict(self), finished=None)


def read_journal(
    workspace: Workspace,
) -> tuple[list[Receipt], JournalEntry | None]:
    """Return the finished requests' receipts, and any pending entry."""
    receipts = [
        Receipt(**item) for item in workspace.read_json(RECEIPTS_FILE, [])
    ]
    if receipts and not receipts[-1].finished:
        return receipts[:-1], JournalEntry.from_receipt(receipts[-1])
    return receipts, None


def write_journal(workspace: Workspace, receipts: Iterable[Receipt]) -> None:
    """Atomically replace the journal with ``receipts``."""
    workspace.write_json(
        RECEIPTS_FILE, [asdict(receipt) for receipt in receipts]
    )


def get_timestamp() -> str:
    """Return the current UTC time in ISO 8601 format."""
    return datetime.now(UTC).isoformat(timespec="seconds")
