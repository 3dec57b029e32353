"""The ``decrypt`` command: restore originals under their relative paths."""

from pathlib import Path

from speechbrain_privacy.crypto.keys import Keys, load_identities
from speechbrain_privacy.formats.seal_reader import (
    SealReader,
    is_seal_candidate,
)
from speechbrain_privacy.pipelines.inputs import (
    BatchResult,
    InputFile,
    InputSet,
    Paths,
)
from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.files import Pathlike, hash_file


def decrypt_folder(
    source: Paths, target: Pathlike, key: Keys, overwrite: bool = False
) -> BatchResult:
    """Restore the originals under their relative paths.

    An existing file with the same contents is not written again. If any file
    fails, ``PrivacyError`` is raised after the others are restored.

    Arguments
    ---------
    source : str, Path or a list of them
        Protected files, or directories of protected files.
    target : str or Path
        The output directory.
    key : str, Path or a list of them
        A key file from ``keygen``.
    overwrite : bool
        Whether to replace a different file at an original's path.

    Returns
    -------
    BatchResult
        The input paths, in the lists ``done``, ``earlier`` and ``skipped``.
    """
    batch = decrypt_files(source, f"{target}/", key, overwrite)
    return batch.raise_for_failures()


def decrypt_files(
    sources: Paths, output: Pathlike, key: Keys, overwrite: bool
) -> BatchResult:
    """Restore the originals of ``sources`` to a file or directory."""
    identities = load_identities(key)
    inputs = InputSet(sources, is_seal_candidate, output)
    inputs.ignore_detached_seals()
    for directory in inputs.directories + _list_globbed_directories(inputs):
        if Path(output).resolve().is_relative_to(directory.resolve()):
            raise PrivacyError(
                f"{output}: would put the originals inside {directory}, which "
                "is sent to the processor; choose another output directory"
            )
    is_file_output = inputs.is_file_output(output)
    # An original must not replace an input or another original.
    inputs_by_inode = {_get_inode(f.path): f.path for f in inputs.files}

    def restore_file(file: InputFile) -> bool:
        seal, target = SealReader(file.path, identities), Path(output)
        is_restored = False
        if not is_file_output:
            target /= seal.get_restored_path(file.relative_path)
        if not is_file_output and target.is_file():
            is_restored = hash_file(target) == seal.read_original().sha256
            other_input = inputs_by_inode.get(_get_inode(target))
            if other_input and not is_restored:
                raise PrivacyError(
                    f"{file.path}: its output {target} would replace "
                    f"{other_input} or that file's output"
                )
        if not is_restored:
            seal.restore_original(target, overwrite, key)
        inputs_by_inode[_get_inode(target)] = file.path
        return not is_restored

    return inputs.process_files(restore_file, "Decrypting")


def _list_globbed_directories(inputs: InputSet) -> list[Path]:
    """Return the directories whose WAVs are all inputs, as in ``a/*.wav``."""
    if inputs.is_single_file:
        return []
    paths = {file.path for file in inputs.files if file.path.suffix == ".wav"}
    parents = {path.parent for path in paths}
    return sorted(p for p in parents if paths.issuperset(p.glob("[!.]*.wav")))


def _get_inode(path: Path) -> tuple[int, int] | None:
    if not path.exists():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino
