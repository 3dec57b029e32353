"""Decrypt a processor's answers with the BFV keys in the owner's seals."""

import logging
from collections.abc import Mapping
from pathlib import Path

from speechbrain_privacy.crypto.keys import Keys, load_identities
from speechbrain_privacy.formats.answers_table import AnswersTable
from speechbrain_privacy.formats.blind_answer import SUFFIX, EncryptedPrediction
from speechbrain_privacy.formats.results import (
    NO_SPEECH,
    PROCESSOR,
    Result,
    choose_label,
)
from speechbrain_privacy.formats.seal_reader import SealReader
from speechbrain_privacy.pipelines.inputs import BatchResult, walk_files
from speechbrain_privacy.pipelines.seal_records import SealRecord
from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.files import Pathlike

logger = logging.getLogger(__name__)


class EncryptedAnswerSet:
    """The answer file ``source``, or the answer files in that directory."""

    def __init__(self, source: Pathlike) -> None:
        self._source = source = Path(source)
        paths = walk_files(source) if source.is_dir() else [source]
        root = source if source.is_dir() else source.parent
        self._paths_by_name = {
            path.relative_to(root).as_posix().removesuffix(SUFFIX): path
            for path in paths
            if path.suffix == SUFFIX
        }
        self.names = list(self._paths_by_name)
        if not self.names:
            raise PrivacyError(
                f"{source}: contains no {SUFFIX} files; classify -o writes them"
            )

    def read_answers(
        self, records: Mapping[str, SealRecord], key: Keys, batch: BatchResult
    ) -> AnswersTable:
        """Decrypt the answers for ``records``, one BFV key at a time."""
        identities, results, tasks = load_identities(key), {}, set()
        for name, record in records.items():
            path = self._paths_by_name[name]
            try:
                answer = EncryptedPrediction.read(path)
                seal = SealReader(record.seal.source, identities)
                results[name] = _decrypt_answer(answer, seal, path)
                tasks.add((tuple(answer.labels), answer.threshold))
            except (PrivacyError, OSError) as error:
                batch.add_failure(error)
        if not tasks:
            raise PrivacyError(
                f"{self._source}: no answer could be opened: "
                f"{batch.failures[-1]}"
            )
        if len(tasks) > 1:
            raise PrivacyError(
                f"{self._source}: contains answers with different labels or "
                "thresholds; put each model's answers in a separate directory"
            )
        models = sorted({result.model for result in results.values()})
        if len(models) > 1:
            logger.warning(
                "%s: several models answered: %s",
                self._source,
                ", ".join(models),
            )
        labels, threshold = tasks.pop()
        return AnswersTable(results, list(labels) or ["value"], threshold)


def _decrypt_answer(
    answer: EncryptedPrediction, seal: SealReader, path: Path
) -> Result:
    if not (blind_key := seal.manifest.blind):
        raise PrivacyError(f"{path}: {seal.source} is not a blind file")
    if NO_SPEECH in answer.labels:
        raise PrivacyError(f"{path}: the label {NO_SPEECH!r} is reserved")
    scores = answer.decrypt_scores(blind_key, path)
    window_count = blind_key.windows
    return Result(
        choose_label(scores, answer.threshold) if window_count else NO_SPEECH,
        scores,
        window_count,
        protected=True,
        model=answer.model,
        verdict=answer.verdict,
        answered_by=PROCESSOR,
    )
