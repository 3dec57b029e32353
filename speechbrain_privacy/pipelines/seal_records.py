"""Map protected files to their recordings and speakers, using their seals."""

import logging
from collections import defaultdict
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from speechbrain_privacy.crypto.keys import Keys, load_identities
from speechbrain_privacy.formats.ledger import purge_recordings
from speechbrain_privacy.formats.seal_reader import (
    SealReader,
    is_seal_candidate,
)
from speechbrain_privacy.pipelines.inputs import (
    BatchResult,
    InputFile,
    InputSet,
)
from speechbrain_privacy.pipelines.path_matching import (
    OriginalFile,
    match_table,
)
from speechbrain_privacy.tables import study_table
from speechbrain_privacy.tables.normalization import normalize_speaker_id
from speechbrain_privacy.tables.rows import Row
from speechbrain_privacy.utils.errors import CorpusError, PrivacyError
from speechbrain_privacy.utils.files import Pathlike, hash_file

logger = logging.getLogger(__name__)


class SealRecord(NamedTuple):
    """A protected file, and its opened seal."""

    name: str
    """The WAV's relative path, as the processor received it."""
    restored_path: str
    """The original's path, relative to the input directory."""
    seal: SealReader

    @property
    def files(self) -> list[Path]:
        """The paths of the WAV and the detached seal, if they exist."""
        return list(dict.fromkeys([self.seal.source, self.seal.seal_path]))


def protected_files(
    protected: Pathlike,
    key: Keys,
    table: Pathlike,
    speaker: str,
    purge_cache: bool = False,
) -> list[Path]:
    """List a participant's protected files and seals, for a deletion request.

    Arguments
    ---------
    protected : str or Path
        The owner's copy of the protected files, or of their detached seals.
    key : str, Path or a list of them
        A key file from ``keygen``.
    table : str or Path
        The study table.
    speaker : str
        The participant's ID in ``table``.
    purge_cache : bool
        Whether to also delete the hashes, tallies and removed words of the
        participant's recordings from this user's cache.

    Returns
    -------
    list of Path
        The WAV files and their detached seals.
    """
    study, speaker = read_study(table), normalize_speaker_id(speaker)
    speaker_paths = {
        path
        for path, rows in study.items()
        if any(row["speaker"] == speaker for row in rows)
    }
    if not speaker_paths:
        raise CorpusError(
            f"{table}: there is no speaker {speaker!r} with a recording"
        )
    records, batch = read_seals(protected, key)
    if batch.failures:
        raise PrivacyError(
            f"{protected}: {len(batch.failures)} seals cannot be read, and "
            "may be the participant's; move those files out, and retry"
        )
    table_paths = find_table_paths(records, study, table)
    for path in sorted(speaker_paths - set(table_paths.values())):
        logger.warning("%s: has no protected file in %s", path, protected)
    restored_paths = {record.restored_path for record in records}
    if unlisted_paths := sorted(restored_paths - table_paths.keys()):
        listing = ", ".join(unlisted_paths)
        logger.warning("%s: lists no speaker for %s", table, listing)
    records = [
        record
        for record in records
        if table_paths.get(record.restored_path) in speaker_paths
    ]
    if purge_cache:
        directory = Path(table).absolute().parent
        paths = [study_table.resolve_path(p, directory) for p in speaker_paths]
        hashes = [record.seal.read_original().sha256 for record in records]
        purge_recordings(paths, hashes)
    return [path for record in records for path in record.files]


def read_seals(
    protected: Pathlike, key: Keys
) -> tuple[list[SealRecord], BatchResult]:
    """Return a record for each seal that ``key`` opens, and the failures."""
    identities, records = load_identities(key), []

    def read_seal(file: InputFile) -> None:
        seal = SealReader(file.path, identities)
        # A seal beside the wrong WAV would identify the wrong speaker.
        if seal.is_detached:
            seal.verify_waveform()
        name = get_wav_name(file.relative_path.as_posix())
        restored_path = seal.get_restored_path(file.relative_path).as_posix()
        records.append(SealRecord(name, restored_path, seal))

    inputs = InputSet(protected, is_seal_candidate)
    batch = inputs.process_files(read_seal, "Reading")
    if not records:
        raise PrivacyError(f"{protected}: no seal could be read")
    return sorted(records, key=lambda record: record.restored_path), batch


def get_wav_name(path: str) -> str:
    """Return ``path`` with its suffix replaced by ``.wav``."""
    return path.removesuffix(PurePosixPath(path).suffix) + ".wav"


def read_study(table: Pathlike | None) -> dict[str, list[Row]]:
    """Return the rows of ``table``, grouped by their path column."""
    study = defaultdict(list)
    rows = (
        study_table.read_rows(Path(table), require_label=False) if table else []
    )
    study_table.validate_speaker_ids(rows)
    for row in rows:
        study[str(study_table.parse_path(row["path"]))].append(row)
    return dict(study)


def find_table_paths(
    records: list[SealRecord], study: dict[str, list[Row]], table: Pathlike
) -> dict[str, str]:
    """Map each record's ``restored_path`` to its path in ``table``."""
    originals: dict[str, OriginalFile] = {}
    for record in records:
        path, origin = record.restored_path, record.seal.manifest.origin
        first = originals.setdefault(path, _create_original_file(record)).origin
        if first != origin:
            raise PrivacyError(
                f"{record.files[0]}: {origin} and {first} are both {path}, so "
                "the table cannot distinguish them; keep the protected files "
                "of each input directory in a separate subdirectory"
            )
    table_paths = match_table(originals, study, Path(table).absolute().parent)
    if not table_paths:
        path, origin = records[0].restored_path, records[0].seal.manifest.origin
        raise CorpusError(
            f"{table}: none of its paths matches a protected recording, such "
            f"as {origin or path}. Move the table beside the recordings, or "
            f"make its paths relative to the input directory, as in {path}"
        )
    return table_paths


def _create_original_file(record: SealRecord) -> OriginalFile:
    manifest = record.seal.manifest
    compute_sha256 = cache(lambda: record.seal.read_original().sha256)

    @cache
    def is_at_origin() -> bool:
        path = Path(manifest.origin)
        if not path.is_file() or path.stat().st_size != manifest.size:
            return False
        file_hash = hash_file(path)
        # A matching file ID avoids decrypting the seal.
        file = InputFile(path, Path(record.restored_path))
        is_unchanged = file.compute_id(file_hash) == manifest.file_id
        return is_unchanged or file_hash == compute_sha256()

    return OriginalFile(
        manifest.origin, manifest.size, compute_sha256, is_at_origin
    )
