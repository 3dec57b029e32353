"""Read and format a recipe's JSON or CSV manifests, with unchanged values."""

import csv
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from speechbrain_privacy.tables.normalization import normalize_speaker_id
from speechbrain_privacy.utils.errors import CorpusError

Rows = dict[str, dict[str, Any]]
"""The rows of a manifest, by ID."""
_ID_COLUMN = "ID"


def read_rows(path: Path) -> Rows:
    """Parse ``path`` as CSV if it has that suffix, and otherwise as JSON."""
    try:
        text = path.read_text("utf-8-sig")
        if path.suffix != ".csv":
            return {key: {**row} for key, row in json.loads(text).items()}
        records = list(csv.DictReader(io.StringIO(text), skipinitialspace=True))
        rows = {record.pop(_ID_COLUMN): record for record in records}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CorpusError(
            f"{path}: expected a JSON object of rows, or a CSV file with an "
            f"{_ID_COLUMN} column ({error!r})"
        ) from None
    if len(rows) < len(records):
        raise CorpusError(f"{path}: the {_ID_COLUMN} column has duplicates")
    return rows


def format_rows(rows: Rows, suffix: str) -> bytes:
    """Return ``rows`` in the format that ``read_rows`` uses for ``suffix``."""
    if suffix != ".csv":
        return json.dumps(rows, indent=2).encode()
    stream = io.StringIO()
    writer = csv.DictWriter(
        stream, [_ID_COLUMN, *next(iter(rows.values()), ())]
    )
    writer.writeheader()
    writer.writerows({_ID_COLUMN: key, **row} for key, row in rows.items())
    return stream.getvalue().encode()


def get_speaker(row: Mapping[str, Any], speaker_key: str) -> str:
    """Return the speaker ID of ``row``, as the workspace stores it."""
    return normalize_speaker_id(row[speaker_key])
