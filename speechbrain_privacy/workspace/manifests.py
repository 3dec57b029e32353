"""SpeechBrain JSON manifests, with one line per speaker for fast removal."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.tables.confounder_columns import AdjustFor
from speechbrain_privacy.utils.files import write_text


def create_row(
    recording: Recording, adjust_for: AdjustFor = (), **extra_fields: Any
) -> dict[str, Any]:
    """Return the manifest row of ``recording``, without null fields."""
    row = {
        "wav": str(recording.path),
        "speaker": recording.speaker,
        "label": recording.target,
        "segments": recording.segments,
        "channel": recording.channel,
        "corpus": recording.corpus or None,
        **recording.get_covariates(adjust_for),
    } | extra_fields
    return {key: value for key, value in row.items() if value is not None}


def write_manifest(path: Path, rows: Mapping[str, Mapping[str, Any]]) -> None:
    """Write ``rows``, which are keyed by recording ID, to ``path``."""
    by_speaker: dict[str, dict[str, Any]] = defaultdict(dict)
    for recording_id, row in rows.items():
        by_speaker[row["speaker"]][recording_id] = row
    _write_lines(path, map(_format_members, by_speaker.values()))


def remove_speakers(path: Path, speakers: Collection[str]) -> None:
    """Remove ``speakers`` from a manifest, without parsing the other rows."""
    markers = [_format_members({"speaker": speaker}) for speaker in speakers]
    text = path.read_text("utf-8")
    lines = [line.removesuffix(",") for line in text.splitlines()[1:-1]]
    if lines and all(line.endswith("}") for line in lines):
        lines = [line for line in lines if not any(m in line for m in markers)]
        _write_lines(path, lines)
    else:  # The manifest is empty, or another program has reformatted it.
        rows = json.loads(text).items()
        write_manifest(
            path, {k: row for k, row in rows if row["speaker"] not in speakers}
        )


def _format_members(members: Mapping[str, Any]) -> str:
    """Return ``members`` as a JSON object without the enclosing braces."""
    return json.dumps(members)[1:-1]


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")
