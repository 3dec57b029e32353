"""The result of an unlearning request, as stored in ``unlearned.json``."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

SpeakerIds = str | int | Iterable[str | int]


@dataclass(frozen=True)
class Receipt:
    """The result of an unlearning request, or its preview in a dry run.

    Arguments
    ---------
    speakers : list of str
        The IDs of the removed speakers.
    requested, finished : str
        ISO 8601 timestamps in UTC. ``finished`` is None in a dry run.
    retrained : list of str
        The parts of the model that were retrained.
    deleted : list of str
        The deleted paths, relative to the workspace if they were inside it.
    model_before, model_after : str
        The fingerprints of the two models: a prefix of the weights' SHA-256.
    epsilon : float, optional
        The total epsilon of all releases of a differentially private model.
    not_swept : list of str
        Caches that may still contain the speakers: missing caches, and those
        of the workspace that this one was copied from.
    reference : str
        The owner's identifier for the request.
    still_in : list of str
        Other workspaces that share a cache and still contain the speakers.
    verified : dict, optional
        The result of verification: its timestamp ``at``, ``same_weights``
        (None for a private model, whose noise is random), the remaining
        ``traces``, and the ``unsearched`` caches and files.
    statement : str
        The path of the statement of withdrawal, relative to the workspace.
    verdict_before : str
        The verdict of ``model_before``.
    purged_encrypt_cache : bool
        Whether the speakers' recordings were purged from ``encrypt``'s cache.
    """

    speakers: list[str]
    requested: str
    finished: str | None
    retrained: list[str]
    deleted: list[str]
    model_before: str | None
    model_after: str | None = None
    epsilon: float | None = None
    not_swept: list[str] = field(default_factory=list)
    reference: str = ""
    still_in: list[str] = field(default_factory=list)
    verified: dict[str, Any] | None = None
    statement: str = ""
    verdict_before: str = ""
    purged_encrypt_cache: bool = False

    @property
    def failed_check(self) -> bool:
        """Whether verification found a mismatch or a trace, or skipped data."""
        if not self.verified:
            return False
        has_mismatch = self.verified["same_weights"] is False
        return has_mismatch or bool(self.verified["traces"] or self.unsearched)

    @property
    def unsearched(self) -> list[str]:
        """The caches and files that verification could not search."""
        paths = (self.verified or {}).get("unsearched", [])
        return list(dict.fromkeys(self.not_swept + paths))
