"""Check that an output directory has no file that identifies a participant."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from speechbrain_privacy.audio import is_audio_file, read_sample_rate
from speechbrain_privacy.bundles import bundle
from speechbrain_privacy.crypto import keys
from speechbrain_privacy.formats.anonymized_file import is_anonymized
from speechbrain_privacy.formats.answers_table import (
    is_table_path,
    read_answers,
)
from speechbrain_privacy.formats.journal import Journal, has_journal
from speechbrain_privacy.pipelines.encryption_jobs import is_output_file
from speechbrain_privacy.pipelines.file_names import (
    is_random_name,
    is_temporary_file,
)
from speechbrain_privacy.pipelines.inputs import walk_files
from speechbrain_privacy.utils import processes
from speechbrain_privacy.utils.errors import PrivacyError

logger = logging.getLogger(__name__)
FIXED_TIMESTAMP = 946_728_000  # 2000-01-01 12:00, valid in any archive.
_MAX_LISTED_PATHS = 5
_BUNDLE_FILES = (
    bundle.SETTINGS_FILE,
    bundle.WEIGHTS_FILE,
    bundle.CARD_FILE,
    bundle.AUDIT_PLOT_FILE,
)
_PUBLIC_NAME_PATTERN = re.compile(
    r"(readme|licen[cs]e)(\.(md|txt))?|thumbs\.db|desktop\.ini"
    r"|(md5|sha\d+)sums(\.txt)?|.*\.(md5|sha\d+|answer)",
    re.IGNORECASE,
)


def validate_parent_directory(
    target: Path, input_path: Path, key: keys.Keys, allows_speech: bool
) -> None:
    """Run ``validate_disclosure`` on the directory of the file ``target``.

    A directory that contains ``input_path``, ``key`` or the working directory
    is assumed to be private and is exempt, unless it has a journal.
    """
    directory = target.parent
    if has_journal(directory):
        with Journal.open_locked(directory) as journal:
            journal.load_entries()
            validate_disclosure(directory, journal, allows_speech)
        return
    if not is_private_directory(directory, input_path, key):
        validate_disclosure(
            directory, Journal(None), allows_speech, is_strict=False
        )


def is_private_directory(
    directory: Path, input_path: Path, key: keys.Keys
) -> bool:
    """Return whether ``directory`` has the input, a key or the working one."""
    key_paths = map(Path, filter(os.path.isfile, keys.list_keys(key)))
    return not has_journal(directory) and any(
        path.resolve().is_relative_to(directory.resolve())
        for path in (Path.cwd(), input_path, *key_paths)
    )


def validate_disclosure(
    directory: Path,
    journal: Journal,
    allows_speech: bool,
    is_strict: bool = True,
) -> None:
    """Raise ``PrivacyError`` for any file that could identify a participant.

    Besides protected files and seals, ``directory`` may contain answers, a
    bundle, public keys, checksums, a README and a licence. Without
    ``is_strict``, only top-level keys, recordings and tables are rejected.
    Anonymized files have audible words, and so need ``allows_speech``.
    """
    recordings, speech_paths, private_paths, public_paths = [], [], [], []
    if is_strict:
        paths = list(walk_files(directory, include_hidden=True))
    else:
        paths = sorted(filter(Path.is_file, directory.glob("*")))
    for path in paths:
        name = path.relative_to(directory)
        is_hidden = any(part.startswith(".") for part in name.parts)
        with suppress(FileNotFoundError):  # Another process replaced it.
            if _is_output(path, name, journal):
                if not allows_speech and is_anonymized(path):
                    speech_paths.append(path)
                continue
            if keys.contains_private_key(path):
                raise PrivacyError(
                    f"{path}: is a private key, and would be sent to the "
                    f"processor with {directory}; move it"
                )
            if path.suffix == ".age" or path.name.startswith("._"):
                continue  # A seal, or macOS metadata.
            if is_audio_file(path):
                recordings.append(path)
            elif (is_hidden or not is_strict) and not is_table_path(path):
                continue  # For example, a file sync tool's marker.
            elif _is_public_file(path):
                public_paths.append(path)
            else:
                private_paths.append(path)
    for description, paths in (
        ("clear recordings", recordings),
        ("anonymized speech", speech_paths),
        ("files that may name participants", private_paths),
    ):
        if paths:
            raise PrivacyError(
                f"{directory}: contains {description}, which would be sent "
                f"to the processor: {format_paths(paths)}. Move them, or "
                "choose another directory; nothing was changed"
            )
    if public_paths and processes.get_rank() == 0:
        logger.warning(
            "%s also contains files that are not protected: %s",
            directory,
            format_paths(public_paths),
        )


def format_paths(paths: Sequence[Path]) -> str:
    """Return the first few ``paths``, and the count of the others."""
    omitted_count = len(paths) - _MAX_LISTED_PATHS
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(map(str, paths[:_MAX_LISTED_PATHS])) + suffix


def _is_output(path: Path, name: Path, journal: Journal) -> bool:
    """Return whether ``path`` is a protected file or seal, even if damaged."""
    if is_temporary_file(path):
        return True
    if is_random_name(name.with_suffix(".wav")):
        if path.stat().st_mtime == FIXED_TIMESTAMP:
            return True
    if not is_audio_file(path):
        return False
    if is_output_file(path):
        return True
    try:
        return not read_sample_rate(path)
    except PrivacyError:
        return journal.get_entry(name) is not None


def _is_public_file(path: Path) -> bool:
    """Return whether ``path`` is of a type that the processor may receive."""
    if _PUBLIC_NAME_PATTERN.fullmatch(path.name) or not path.stat().st_size:
        return True
    if path.name in _BUNDLE_FILES:
        return path.with_name(bundle.WEIGHTS_FILE).exists()
    try:
        if is_table_path(path):
            return all(
                result.payload or is_random_name(Path(name))
                for name, result in read_answers(path).results.items()
            )
        return bool(keys.load_recipients(path))
    except PrivacyError:
        return False
