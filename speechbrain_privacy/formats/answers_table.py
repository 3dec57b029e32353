"""Read and write the processor's answers table, untrusted by the owner."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from speechbrain_privacy.formats.results import (
    NO_SPEECH,
    UNKNOWN,
    Result,
    choose_label,
)
from speechbrain_privacy.tables.normalization import (
    normalize_header,
    normalize_label,
)
from speechbrain_privacy.tables.numeric import parse_number_columns
from speechbrain_privacy.tables.reader import read_table
from speechbrain_privacy.tables.rows import Row
from speechbrain_privacy.tables.sheets import (
    Cell,
    unescape_formula,
    write_sheet,
)
from speechbrain_privacy.utils.errors import CorpusError, PrivacyError
from speechbrain_privacy.utils.files import (
    Pathlike,
    create_foreign_file_error,
    validate_output_path,
)

VERSION = 2
MODEL_COLUMNS = ("answered_by", "model", "verdict", "replaced")
_VERSION_1_COLUMNS = (
    "path",
    "label",
    "windows",
    "model",
    "threshold",
    "format",
)
_VERSION_2_COLUMNS = ("answered_by", "verdict", "replaced", "payload")
_COLUMNS = (*_VERSION_1_COLUMNS, *_VERSION_2_COLUMNS, "classes")
_RESERVED_HEADERS = {
    normalize_header(name) for name in (*_COLUMNS, "protected_file", "note")
}
_SCORE_PREFIX = "score of "  # For a class whose name collides with a column's.
_RANGE_PREFIXES = ("lowest ", "highest ")
_NUMBER_PATTERN = re.compile(r"-?[\d.,]+(e[+-]?\d+)?|nan", re.IGNORECASE)
_DECIMAL_PLACES = 6
_ROUNDING_ERROR = 0.005  # A spreadsheet may save only two decimals.


class AnswersTable(NamedTuple):
    """The result for each file, with the score names and decision threshold."""

    results: dict[str, Result]
    score_names: list[str]
    """The classes (of two, the positive is last), or ["value"]."""
    threshold: float = 0.5
    version: int = VERSION
    """From version 2, each result has the ID of its payload."""


def write_answers(
    path: Pathlike, answers: AnswersTable, overwrite: bool
) -> None:
    """Write ``answers`` to the CSV or XLSX file ``path``, one row per file."""
    names = answers.score_names
    threshold = answers.threshold if len(names) == 2 else ""
    has_ranges = any(result.intervals for result in answers.results.values())
    range_names = names if has_ranges else []
    header = ["path", *format_result_headers(names), *_VERSION_1_COLUMNS[2:]]
    header += _format_range_headers(range_names)
    rows: list[Sequence[Cell]] = [[*header, *_VERSION_2_COLUMNS, "classes"]]
    classes = json.dumps(names)
    for file_name, result in answers.results.items():
        row = [file_name, *format_result_cells(result, names)]
        row += [result.windows, result.model, threshold, VERSION]
        for name in range_names:
            row += map(_round_cell, result.intervals.get(name, ("", "")))
        row += [getattr(result, column) for column in _VERSION_2_COLUMNS]
        rows.append([*row, classes])
    write_sheet(path, rows, overwrite)


def read_answers(path: Pathlike) -> AnswersTable:
    """Read ``path`` by column name, tolerating a spreadsheet's reformatting."""
    rows = read_table(path, dict.fromkeys(_COLUMNS, ()), ["path", "label"])
    if not rows:
        raise CorpusError(f"{path}: contains no answers")
    version = _get_version(rows)
    if version == 1:
        headers = _infer_score_headers(rows)
    else:
        headers = _find_score_headers(rows, path)
    if not headers:
        raise CorpusError(
            f"{path}: has no scores; use classify -o to create it"
        )
    for row in rows:
        row.update(
            {header: row.raw_cells[header] for header in headers.values()}
        )
    values = parse_number_columns(rows, *headers.values(), "threshold")
    thresholds = {0.5 if math.isnan(row[-1]) else row[-1] for row in values}
    if len(thresholds) > 1:
        raise CorpusError(f"{path}: the threshold column has several values")
    threshold = thresholds.pop()
    scores = [dict(zip(headers, row, strict=False)) for row in values]
    if version == 1 and len(headers) == 2:
        scores = _order_binary_scores(rows, scores, threshold)
    results: dict[str, Result] = {}
    for row, row_scores in zip(rows, scores, strict=True):
        result = _parse_result(row, row_scores, threshold, version)
        if results.setdefault(unescape_formula(row["path"]), result) != result:
            raise CorpusError(
                f"{row.location}: duplicate answer for {row['path']!r}"
            )
    return AnswersTable(results, list(scores[0]), threshold, version)


def is_answers_table(path: Pathlike) -> bool:
    """Return whether ``path`` has the columns that only ``classify`` writes."""
    names = ["path", "format", "windows", "model"]
    try:
        read_table(path, dict.fromkeys(names, ()), names, names)
    except CorpusError:
        return False
    return True


def format_result_headers(score_names: Iterable[str]) -> list[str]:
    """Return the column headers for ``format_result_cells``."""
    return ["label", *map(_format_score_header, score_names)]


def format_result_cells(
    result: Result | None, score_names: Sequence[str]
) -> list[Cell]:
    """Return the label and scores of ``result``; blank without speech."""
    if result is None or not result.windows:
        return [NO_SPEECH if result else "", *[""] * len(score_names)]
    values = [result.label, *(result.scores[name] for name in score_names)]
    return [_round_cell(value) for value in values]


def find_class(text: str, names: Iterable[str]) -> str | None:
    """Return which of ``names`` a spreadsheet may have rewritten as ``text``.

    Example
    -------
    >>> find_class("7", ["007", "true"]), find_class("TRUE", ["007", "true"])
    ('007', 'true')
    """
    names = list(names)
    if text in names:
        return text
    key = normalize_label(text).lstrip("0")
    matches = [
        name for name in names if normalize_label(name).lstrip("0") == key
    ]
    return matches[0] if len(matches) == 1 else None


def is_table_path(path: Pathlike) -> bool:
    """Return whether ``path`` ends in .csv or .xlsx."""
    return Path(path).suffix.lower() in (".csv", ".xlsx")


def validate_table_target(
    path: Pathlike, overwrite: bool, column: str, *inputs: Pathlike | None
) -> None:
    """Validate output ``path``: any existing table must have ``column``."""
    validate_output_path(path, overwrite, *inputs)
    if not is_table_path(path):
        raise PrivacyError(f"{path}: a table must end in .csv or .xlsx")
    if Path(path).exists() and Path(path).stat().st_size:
        try:
            read_table(path, {column: []}, [column], [column])
        except CorpusError:
            raise create_foreign_file_error(
                path, "a table that this command wrote"
            ) from None


def _format_score_header(name: str) -> str:
    is_reserved = normalize_header(name) in _RESERVED_HEADERS
    has_prefix = name.startswith((_SCORE_PREFIX, *_RANGE_PREFIXES))
    return _SCORE_PREFIX + name if is_reserved or has_prefix else name


def _format_range_headers(names: Iterable[str]) -> list[str]:
    return [prefix + name for name in names for prefix in _RANGE_PREFIXES]


def _round_cell(value: str | float) -> Cell:
    return value if isinstance(value, str) else round(value, _DECIMAL_PLACES)


def _get_version(rows: Sequence[Row]) -> int:
    for row in rows:
        if normalize_label(row["format"]) not in ("", "1", str(VERSION)):
            raise CorpusError(
                f"{row.location}: the table has format version "
                f"{row['format']}; upgrade speechbrain-privacy to read it"
            )
    versions = {normalize_label(row["format"]) for row in rows}
    has_payloads = versions == {""} and "payload" in rows[0].headers
    return VERSION if has_payloads or str(VERSION) in versions else 1


def _find_score_headers(rows: Sequence[Row], path: Pathlike) -> dict[str, str]:
    """Return the header of each class that the ``classes`` column lists."""
    try:
        (text,) = {row["classes"] for row in rows}
        expected = {
            name: _format_score_header(name) for name in json.loads(text)
        }
    except ValueError, TypeError, AttributeError:
        raise CorpusError(
            f"{path}: the classes column must have the same list in every row; "
            "use the table as classify wrote it"
        ) from None
    actual = {unescape_formula(header): header for header in rows[0].raw_cells}
    headers = {}
    for name, header in expected.items():
        if (match := find_class(header, actual)) is None:
            raise CorpusError(f"{path}: has no column {header!r}")
        headers[name] = actual[match]
    return headers


def _infer_score_headers(rows: Sequence[Row]) -> dict[str, str]:
    """Return a version 1 table's score columns: those with numeric values."""
    known_headers = {rows[0].headers.get(name) for name in _VERSION_1_COLUMNS}
    headers = {
        unescape_formula(header).removeprefix(_SCORE_PREFIX): header
        for header in rows[0].raw_cells
        if header not in known_headers
    }
    range_names = _format_range_headers(headers)
    speech_rows = [row for row in rows if row["label"] != NO_SPEECH]

    def has_numbers(header: str) -> bool:
        cells = (row.raw_cells[header] for row in speech_rows)
        return not speech_rows or any(map(_NUMBER_PATTERN.fullmatch, cells))

    return {
        name: header
        for name, header in headers.items()
        if name not in range_names and has_numbers(header)
    }


def _order_binary_scores(
    rows: Sequence[Row], scores: list[dict[str, float]], threshold: float
) -> list[dict[str, float]]:
    """Reorder ``scores`` so that the class inferred as positive is last."""
    labels = [unescape_formula(row["label"]) for row in rows]

    def count_matches(candidate: list[dict[str, float]]) -> int:
        return sum(
            choose_label(row_scores, threshold) == label
            for row_scores, label in zip(candidate, labels, strict=True)
        )

    reversed_scores = [dict(reversed(row.items())) for row in scores]
    return max(scores, reversed_scores, key=count_matches)


def _parse_result(
    row: Row, scores: dict[str, float], threshold: float, version: int
) -> Result:
    fields = {"model": row["model"], "verdict": UNKNOWN, "replaced": UNKNOWN}
    if version > 1:
        fields |= {column: row[column] for column in _VERSION_2_COLUMNS}
    label = unescape_formula(row["label"])
    values = list(scores.values())
    if label == NO_SPEECH and all(map(math.isnan, values)):
        return Result(label, {}, 0, True, intervals={}, **fields)
    if len(values) == 1:
        is_valid = not math.isnan(values[0])
    else:
        tolerance = _ROUNDING_ERROR * len(values) + 1e-9
        is_valid = min(values) >= 0 and abs(sum(values) - 1) <= tolerance
    if not is_valid:
        raise CorpusError(
            f"{row.location}: a score is missing, or is not a probability: the "
            f"columns {', '.join(scores)} must be as classify wrote them"
        )
    if len(values) == 1:
        target: str | float | None = values[0]
        is_consistent = label != NO_SPEECH and math.isclose(
            parse_number_columns([row], "label")[0][0],
            values[0],
            abs_tol=2 * _ROUNDING_ERROR,
        )
    else:
        target = find_class(label, scores)
        is_consistent = target is not None and _is_label_possible(
            target, scores, threshold
        )
    if target is None or not is_consistent:
        raise CorpusError(
            f"{row.location}: the label {label!r} does not follow from the "
            "row's scores; a column may have been sorted or renamed separately"
        )
    return Result(target, scores, 1, True, intervals={}, **fields)


def _is_label_possible(
    label: str, scores: dict[str, float], threshold: float
) -> bool:
    """Return whether ``scores`` could yield ``label`` before rounding."""
    margin = 2 * _ROUNDING_ERROR
    shifted_scores = {
        name: score + (margin if name == label else -margin)
        for name, score in scores.items()
    }
    return choose_label(shifted_scores, threshold) == label
