"""The schema of ``workspace.json``."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from pydantic import BaseModel, Field

from speechbrain_privacy.utils.errors import WorkspaceError
from speechbrain_privacy.workspace import migrations
from speechbrain_privacy.workspace.caches import CacheRecord

FORMAT_VERSION = 2
_SPEAKER_FIELDS = {
    "recordings",
    "speaker_index",
    "folds",
    "participant_segments",
}


class CorpusMetadata(TypedDict):
    """The attributes of a ``Corpus`` that reports and model cards show."""

    name: str
    credit: str
    synthetic: bool
    license: str
    others: NotRequired[dict[str, str]]


class WorkspaceRecord(BaseModel, frozen=True, extra="allow"):
    """The contents of ``workspace.json``. Unknown keys are preserved."""

    format: int
    lineage: str
    """A random ID that all the workspace's models share."""
    settings: dict[str, Any]
    yaml: str
    """The YAML that instantiates the optimizer, losses and other objects."""
    corpus: CorpusMetadata
    caches: Sequence[CacheRecord]
    device: str | None
    recordings: Mapping[str, str]
    """The digest of each speaker's recordings."""
    speaker_index: Mapping[str, Mapping[str, list[Any]]] = Field(alias="roster")
    folds: Mapping[str, int] = {}
    participant_segments: Mapping[str, Mapping[str, list[Any]]] = {}
    """By speaker and recording ID, the segments that diarization selected."""
    strength: int | float | None = None
    """The protection strength of the last evaluation."""
    deleted_caches: Sequence[str] = ()
    """The paths of missing caches that the owner declared deleted."""

    def get_speaker_fields(self) -> dict[str, Mapping[str, Any]]:
        """Return the stored fields that are keyed by speaker ID."""
        names = _SPEAKER_FIELDS & self.model_fields_set
        return {name: getattr(self, name) for name in names}

    def to_dict(self) -> dict[str, Any]:
        """Return the stored JSON object, which omits the unset fields."""
        return self.model_dump(by_alias=True, exclude_unset=True)


def parse_record(data: bytes, path: Path, yaml_path: Path) -> WorkspaceRecord:
    """Validate ``data`` from ``path``. Format 1 also needs ``yaml_path``."""
    try:
        fields = json.loads(data)
        if fields["format"] == 1:
            fields = migrations.migrate_version_1(fields, yaml_path)
        if fields["format"] == FORMAT_VERSION:
            return WorkspaceRecord.model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        raise WorkspaceError(
            f"{path}: the file is damaged; restore it from a backup"
        ) from error
    raise WorkspaceError(
        f"{path}: the workspace has format version {fields['format']}; "
        "upgrade speechbrain-privacy to use it"
    )
