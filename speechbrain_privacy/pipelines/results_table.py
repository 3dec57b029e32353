"""Build the owner's results table, with a row for each recording."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from speechbrain_privacy.formats.answers_table import (
    MODEL_COLUMNS,
    format_result_cells,
    format_result_headers,
)
from speechbrain_privacy.formats.results import Result, pool_results
from speechbrain_privacy.pipelines.anonymized.processor_table import (
    ProcessorTable,
)
from speechbrain_privacy.pipelines.attribution import AttributedAnswer
from speechbrain_privacy.pipelines.seal_records import SealRecord
from speechbrain_privacy.tables.normalization import normalize_header
from speechbrain_privacy.tables.rows import Row
from speechbrain_privacy.tables.sheets import Cell

FILE_COLUMN = "protected_file"
_NO_ANSWER_NOTE = "no answer"


class ResultRow(NamedTuple):
    """The result for one recording of one participant."""

    path: str
    protected_name: str
    answer: AttributedAnswer | None
    notes: list[str]
    study_rows: Sequence[Row] = ()

    @property
    def speaker(self) -> str | None:
        """The participant's ID, if the study table lists the recording."""
        return self.study_rows[0]["speaker"] if self.study_rows else None


def join_rows(
    records: Sequence[SealRecord],
    answers: Mapping[str, AttributedAnswer],
    study: Mapping[str, list[Row]],
    table_paths: Mapping[str, str],
) -> list[ResultRow]:
    """Join ``records``, ``answers`` and ``study``, noting what is missing.

    ``answers`` is keyed by ``SealRecord.name``, and ``study`` by the values of
    ``table_paths``, which is keyed by ``SealRecord.restored_path``.
    """
    rows = []
    for record in records:
        answer = answers.get(record.name)
        table_path = table_paths.get(record.restored_path)
        answer_note = answer.note if answer else _NO_ANSWER_NOTE
        notes = [n for n in (record.seal.manifest.note, answer_note) if n]
        if study and table_path is None:
            notes.append("not in the table")
        row = ResultRow(record.restored_path, record.name, answer, notes)
        if table_path:
            rows += _split_by_speaker(row, study[table_path])
        else:
            rows.append(row)
    for table_path in sorted(study.keys() - table_paths.values()):
        row = ResultRow(table_path, "", None, ["no protected file"])
        rows += _split_by_speaker(row, study[table_path])
    return rows


def format_rows(
    rows: Sequence[ResultRow], score_names: Sequence[str]
) -> list[list[Cell]]:
    """Return the header row, followed by the cells of each of ``rows``."""
    result_headers = format_result_headers(score_names)
    study_headers = _list_study_headers(rows)
    has_sealed_answers = any(r.answer and r.answer.is_sealed for r in rows)
    last_headers = []
    if study_headers:
        last_headers += [f"participant_{header}" for header in result_headers]
        last_headers.append("participant_recordings")
    if has_sealed_answers:
        last_headers += [f"processor_{header}" for header in result_headers]
    last_headers += [*MODEL_COLUMNS, FILE_COLUMN, "note"]
    headers = ["path", *result_headers]
    headers += _prefix_headers(study_headers, "study_", headers + last_headers)
    sheet: list[list[Cell]] = [[*headers, *last_headers]]
    participant_results = _pool_by_speaker(rows)
    for row in rows:
        result = row.answer.result if row.answer else None
        values = [row.path, *format_result_cells(result, score_names)]
        values += _format_study_cells(row, study_headers)
        if study_headers:
            pooled_results = participant_results.get(row.speaker)
            values += format_result_cells(pooled_results, score_names)
            values.append(pooled_results.windows if pooled_results else "")
        if has_sealed_answers:
            received = row.answer.received if row.answer else None
            values += format_result_cells(received, score_names)
        values += [getattr(result, name, "") for name in MODEL_COLUMNS]
        sheet.append([*values, row.protected_name, "; ".join(row.notes)])
    return sheet


def format_processor_rows(
    rows: Sequence[ResultRow], table: ProcessorTable
) -> list[list[Cell]]:
    """Like ``format_rows``, but with the cells of the processor's ``table``.

    Each of ``rows`` is repeated for each of its file's rows in ``table``.
    """
    own_headers = ["path", FILE_COLUMN, "note"]
    study_headers = _list_study_headers(rows)
    headers = _prefix_headers(study_headers, "study_", own_headers)
    reserved_headers = own_headers + headers
    headers += _prefix_headers(table.headers, "processor_", reserved_headers)
    sheet: list[list[Cell]] = [["path", *headers, FILE_COLUMN, "note"]]
    for row in rows:
        answers, notes = table.rows_by_name.get(row.protected_name), row.notes
        if answers:
            notes = [note for note in notes if note != _NO_ANSWER_NOTE]
        first_cells = row.path, *_format_study_cells(row, study_headers)
        sheet += [
            [*first_cells, *cells, row.protected_name, "; ".join(notes)]
            for cells in answers or [[""] * len(table.headers)]
        ]
    return sheet


def _list_study_headers(rows: Sequence[ResultRow]) -> list[str]:
    headers = (
        header
        for row in rows
        for study_row in row.study_rows
        for header in study_row.raw_cells
        if header != study_row.headers["path"]
    )
    return list(dict.fromkeys(headers))


def _prefix_headers(
    headers: Sequence[str], prefix: str, reserved_headers: Sequence[str]
) -> list[str]:
    """Add ``prefix`` to those ``headers`` that are in ``reserved_headers``."""
    reserved_keys = set(map(normalize_header, reserved_headers))
    used_headers, renamed = {*reserved_headers, *headers}, []
    for header in headers:
        if normalize_header(header) in reserved_keys:
            header = prefix + header
            while header in used_headers:
                header = prefix + header
            used_headers.add(header)
        renamed.append(header)
    return renamed


def _format_study_cells(row: ResultRow, headers: Sequence[str]) -> list[str]:
    cells = []
    for header in headers:
        texts = (r.raw_cells.get(header, "") for r in row.study_rows)
        cells.append("; ".join(dict.fromkeys(filter(None, texts))))
    return cells


def _split_by_speaker(row: ResultRow, study_rows: list[Row]) -> list[ResultRow]:
    """Return a copy of ``row`` for each speaker in ``study_rows``."""
    rows_by_speaker = defaultdict(list)
    for study_row in study_rows:
        rows_by_speaker[study_row["speaker"]].append(study_row)
    if len(rows_by_speaker) > 1:
        row = row._replace(notes=[*row.notes, "several speakers: not pooled"])
    return [row._replace(study_rows=rows) for rows in rows_by_speaker.values()]


def _pool_by_speaker(rows: Sequence[ResultRow]) -> dict[str | None, Result]:
    """Pool each speaker's results, except from multi-speaker recordings."""
    speakers_by_file = defaultdict(set)
    for row in rows:
        speakers_by_file[row.protected_name].add(row.speaker)
    answers_by_speaker = defaultdict(list)
    for row in rows:
        speaker_count = len(speakers_by_file[row.protected_name])
        if row.answer and row.speaker is not None and speaker_count == 1:
            answers_by_speaker[row.speaker].append(row.answer)
    pooled_results: dict[str | None, Result] = {}
    for speaker, answers in answers_by_speaker.items():
        scored = [answer for answer in answers if answer.result.windows]
        threshold = fmean(answer.threshold for answer in scored or answers)
        results = [answer.result for answer in answers]
        pooled_results[speaker] = pool_results(results, threshold)
    return pooled_results
