"""Read a single study table, or a directory with one table per split."""

import re
from pathlib import Path

from speechbrain_privacy.tables.reader import SchemaError
from speechbrain_privacy.tables.rows import Row
from speechbrain_privacy.tables.study_table import parse_path, read_rows
from speechbrain_privacy.utils.errors import CorpusError

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json")
SPLIT_ALIASES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val"], "valid"),
    **dict.fromkeys(["dev", "devel", "development"], "valid"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}


def read_study_rows(source: Path, label_column: str | None) -> list[Row]:
    """Return the rows of ``source``; the split defaults to the file name's."""
    paths = [source]
    if source.is_dir():
        paths = sorted(p for p in source.iterdir() if p.name[0] not in ".~")
        paths = [p for p in paths if p.suffix.lower() in TABLE_SUFFIXES]
    tables = [path for path in paths if _parse_split(path)]
    if not tables and len(paths) != 1:
        raise CorpusError(
            f"{source}: contains {len(paths)} tables; pass the path of one, or "
            "name them train, valid and test"
        )
    tables = tables or paths
    rows = []
    for table in tables:
        default_split = _parse_split(table) if len(tables) > 1 else ""
        for row in read_rows(table, label_column=label_column):
            row["split"] = row["split"] or default_split
            rows.append(row)
    if not rows:
        raise CorpusError(f"{source}: lists no recordings")
    for path in paths:
        if path not in tables:
            _validate_unused_table(path, rows)
    return rows


def _parse_split(path: Path) -> str:
    """Return the split in a file name such as train_split.csv, or ""."""
    stem = re.sub(r"[-_. ](split|set|labels|manifest)$", "", path.stem.lower())
    return SPLIT_ALIASES.get(stem, "")


def _validate_unused_table(path: Path, used_rows: list[Row]) -> None:
    """Raise if ``path`` lists a recording that is not in ``used_rows``."""
    try:
        rows = read_rows(path, require_label=False)
    except SchemaError:
        return
    used_paths = {parse_path(row["path"]) for row in used_rows}
    for row in rows:
        if parse_path(row["path"]) not in used_paths:
            raise CorpusError(
                f"{row.location}: {row['path']} is in no split; rename "
                f"{path.name} to train, valid or test, or move it elsewhere"
            )
