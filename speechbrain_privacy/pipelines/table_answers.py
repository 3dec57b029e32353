"""Classify protected or clear audio into a table, and read that table back."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from speechbrain_privacy.crypto.keys import Keys
from speechbrain_privacy.formats import answers_table
from speechbrain_privacy.formats.answers_table import AnswersTable
from speechbrain_privacy.formats.results import PROCESSOR, Result
from speechbrain_privacy.formats.seal import get_payload_id
from speechbrain_privacy.pipelines.inputs import (
    BatchResult,
    InputFile,
    InputSet,
)
from speechbrain_privacy.pipelines.options import ClassificationOptions
from speechbrain_privacy.pipelines.seal_records import SealRecord
from speechbrain_privacy.utils.errors import CorpusError
from speechbrain_privacy.utils.files import Pathlike


def classify_to_table(
    load_model: Callable[[], Any],
    inputs: InputSet,
    options: ClassificationOptions,
) -> dict[str, Result]:
    """Return the results by relative path, and write ``options.output``."""
    output, _, overwrite, segment_options, timeline, on_result = options
    segment_options.validate_inputs(inputs)
    if output is not None:
        answers_table.validate_table_target(
            output, overwrite, "windows", segment_options.table
        )
        inputs.ignore_paths(lambda path: path == Path(output))
    model, results = load_model(), {}
    # Imports torch, which reveal does not need.
    from speechbrain_privacy.pipelines.timeline import classify_windows

    def classify_file(file: InputFile) -> None:
        selection = segment_options.resolve_input(file)
        open_source = segment_options.participant_resolver.open_audio
        if timeline is None:
            result = model.classify_path(file.path, selection, open_source)
        else:
            table = Path(timeline)
            if not answers_table.is_table_path(timeline):
                table /= f"{file.relative_path}.csv"
            result, _ = classify_windows(
                model, file.path, selection, open_source, table, overwrite
            )
        results[file.relative_path.as_posix()] = result
        if on_result:
            on_result(file.path, result)

    inputs.process_files(classify_file, "" if on_result else "Classifying")
    if output is not None and results:
        task = model.task
        answers = AnswersTable(results, task.score_names, task.threshold)
        answers_table.write_answers(output, answers, overwrite)
    return results


class TableAnswerSet:
    """The ``AnswerSet`` of the table at ``path``."""

    def __init__(self, path: Pathlike) -> None:
        self._path, self._table = path, answers_table.read_answers(path)
        self.names = list(self._table.results)

    def read_answers(
        self, records: Mapping[str, SealRecord], key: Keys, batch: BatchResult
    ) -> AnswersTable:
        """Return the answers whose payload IDs match their ``records``."""
        results = {}
        for name, record in records.items():
            result = self._table.results[name]
            expected_id = get_payload_id(record.seal.manifest.waveform_sha256)
            if record.seal.manifest.anonymization and not result.payload:
                # It is ordinary speech, whose answer has no payload ID.
                results[name] = replace(result, answered_by=PROCESSOR)
                continue
            if self._table.version == 1 or result.payload == expected_id:
                results[name] = result
                continue
            message = (
                f"{self._path}: the answer for {name!r} was not computed from "
                "that file's payload; it is from another study, or a single "
                "column was sorted"
            )
            batch.add_failure(CorpusError(message))
        return self._table._replace(results=results)
