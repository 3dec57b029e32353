"""The ``reveal`` command: convert a processor's answers to a results table."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from speechbrain_privacy.bundles.status import require_passing_verdict
from speechbrain_privacy.crypto.keys import Keys, list_keys
from speechbrain_privacy.formats.answers_table import (
    is_answers_table,
    validate_table_target,
)
from speechbrain_privacy.pipelines import (
    attribution,
    results_table,
    seal_records,
)
from speechbrain_privacy.pipelines.anonymized.processor_table import (
    ProcessorTable,
    read_processor_table,
)
from speechbrain_privacy.pipelines.inputs import BatchResult
from speechbrain_privacy.pipelines.output_modes import (
    DEFAULT_MODE,
    detect_answers_mode,
)
from speechbrain_privacy.pipelines.path_matching import match_files
from speechbrain_privacy.pipelines.seal_records import SealRecord
from speechbrain_privacy.tables.sheets import Cell, write_sheet
from speechbrain_privacy.utils.errors import CorpusError, PrivacyError
from speechbrain_privacy.utils.files import Pathlike

logger = logging.getLogger(__name__)


class _OwnerData(NamedTuple):
    """The seals that ``key`` opened in ``directory``, and the failures."""

    directory: Pathlike
    key: Keys
    records: list[SealRecord]
    batch: BatchResult


def reveal(
    answers: Pathlike,
    protected: Pathlike,
    key: Keys,
    output: Pathlike | None = None,
    table: Pathlike | None = None,
    overwrite: bool = False,
    model: Pathlike | None = None,
    force: bool = False,
) -> list[dict[str, Cell]]:
    """Map a processor's answers to the paths of the original recordings.

    A noise-free answer in a seal takes precedence over the processor's.

    If a seal cannot be read, or an answer matches no file or payload in
    ``protected``, ``PrivacyError`` is raised after the other rows are written.

    Arguments
    ---------
    answers : str or Path
        The output of ``classify``: a table, or a directory for blind files. For
        anonymized files, also any table that has a column of their names.
    protected : str or Path
        The owner's copy of the protected files, or of their detached seals.
    key : str, Path or a list of them
        A key file from ``keygen``.
    output : str or Path, optional
        A ``.csv`` or ``.xlsx`` file to write.
    table : str or Path, optional
        The study table. Adds its columns, and each participant's result.
    overwrite : bool
        Whether to replace an existing results table at ``output``.
    model : str or Path, optional
        The workspace to read the model's verdict and withdrawals from. The
        default is the workspace that ``encrypt`` loaded.
    force : bool
        Whether to accept the answers of a model whose verdict is "confounded"
        or "no better than chance".

    Returns
    -------
    list of dict
        The rows of the results table, keyed by column name.
    """
    rows, batch = reveal_answers(
        answers, protected, key, output, table, overwrite, model, force
    )
    batch.raise_for_failures()
    return rows


def reveal_answers(
    answers: Pathlike,
    protected: Pathlike,
    key: Keys,
    output: Pathlike | None,
    table: Pathlike | None,
    overwrite: bool,
    model: Pathlike | None,
    force: bool,
) -> tuple[list[dict[str, Cell]], BatchResult]:
    """Run ``reveal``, but return the failures instead of raising for them."""
    if output is not None:
        inputs = answers, table, *list_keys(key)
        marker_column = results_table.FILE_COLUMN
        validate_table_target(output, overwrite, marker_column, *inputs)
        for directory in map(Path, (protected, answers)):
            if Path(output).resolve().is_relative_to(directory.resolve()):
                raise PrivacyError(
                    f"{output}: would put participants' names in {directory}, "
                    "which is shared with the processor; choose another path"
                )
    study = seal_records.read_study(table)
    resolver = attribution.StatusResolver(model)
    records, batch = seal_records.read_seals(protected, key)
    owner = _OwnerData(protected, key, records, batch)
    answers_by_name: dict[str, attribution.AttributedAnswer] = {}
    format_rows: Callable[[list[results_table.ResultRow]], list[list[Cell]]]
    if processor_table := _read_processor_table(answers, owner):
        format_rows = partial(
            results_table.format_processor_rows, table=processor_table
        )
    else:
        answers_by_name, score_names = _read_answers(
            answers, owner, resolver, force
        )
        format_rows = partial(
            results_table.format_rows, score_names=score_names
        )
    paths = (
        seal_records.find_table_paths(records, study, table) if table else {}
    )
    rows = results_table.join_rows(records, answers_by_name, study, paths)
    header, *body = format_rows(rows)
    if output is not None:
        write_sheet(output, [header, *body], overwrite)
    if note_count := sum(bool(cells[-1]) for cells in body):
        logger.warning("%d of %d rows have a note", note_count, len(body))
    return [dict(zip(map(str, header), r, strict=True)) for r in body], batch


def _read_processor_table(
    answers: Pathlike, owner: _OwnerData
) -> ProcessorTable | None:
    """Read ``answers``, if it is another program's, for anonymized files."""
    names = [r.name for r in owner.records if r.seal.manifest.anonymization]
    if (
        not names
        or detect_answers_mode(answers) is not DEFAULT_MODE
        or is_answers_table(answers)
    ):
        return None
    if (table := read_processor_table(answers, names)) is None:
        raise PrivacyError(
            f"{answers}: no column names an anonymized file in "
            f"{owner.directory}, such as {names[0]}"
        )
    for location, name in table.unmatched_rows:
        cause = f"{name!r} is not an anonymized file in {owner.directory}"
        owner.batch.add_failure(CorpusError(f"{location}: {cause}"))
    return table


def _read_answers(
    answers: Pathlike,
    owner: _OwnerData,
    resolver: attribution.StatusResolver,
    force: bool,
) -> tuple[dict[str, attribution.AttributedAnswer], list[str]]:
    """Return ``classify``'s answers by record name, and the score names."""
    protected, key, records, batch = owner
    answer_set = detect_answers_mode(answers).open_answers(answers)
    matches = _match_answers(answer_set.names, records)
    for name in sorted(answer_set.names - matches.keys()):
        cause = f"has an answer for {name!r}, which is not in {protected}"
        batch.add_failure(CorpusError(f"{answers}: {cause}"))
    if not matches:
        raise PrivacyError(f"{answers}: no answer is for a file in {protected}")
    received = answer_set.read_answers(matches, key, batch)
    if not received.results:
        raise PrivacyError(
            f"{answers}: no answer is for a file in {protected}; the last "
            f"error was: {batch.failures[-1]}"
        )
    answers_by_name = {}
    for name, result in received.results.items():
        record = matches[name]
        answer = attribution.attribute_answer(
            result, record.seal.manifest, received, resolver
        )
        if not force:
            model_name = f"{answers}: model {answer.result.model}"
            require_passing_verdict(model_name, answer.result.verdict)
        answers_by_name[record.name] = answer
    return answers_by_name, received.score_names


def _match_answers(
    names: Iterable[str], records: Sequence[SealRecord]
) -> dict[str, SealRecord]:
    """Return the record that matches each of the processor's file ``names``."""
    # A lossless copy in another format gives the same answer.
    names_by_wav = {seal_records.get_wav_name(name): name for name in names}
    matches = match_files((record.name for record in records), names_by_wav)
    return {
        names_by_wav[matches[record.name]]: record
        for record in records
        if record.name in matches
    }
