"""The ``reprotect`` command: protect the originals in seals again."""

from contextlib import suppress
from pathlib import Path

from pyrage.x25519 import Identity

from speechbrain_privacy.crypto.keys import list_recipients, load_identities
from speechbrain_privacy.formats.audio_source import is_protected, open_audio
from speechbrain_privacy.formats.noise_strength import (
    DEFAULT_STRENGTH,
    validate_strength,
)
from speechbrain_privacy.formats.seal_reader import SealedRecording, SealReader
from speechbrain_privacy.pipelines import job_runner, output_modes
from speechbrain_privacy.pipelines.encryption_jobs import EncryptionJob
from speechbrain_privacy.pipelines.inputs import (
    BatchResult,
    InputFile,
    InputSet,
    Paths,
)
from speechbrain_privacy.pipelines.options import OutputOptions
from speechbrain_privacy.utils import errors
from speechbrain_privacy.utils.files import Pathlike


def reprotect_files(
    load_encoder: job_runner.EncoderLoader,
    sources: Paths,
    destination: OutputOptions,
    strength: float | None,
    drop_other_keys: bool = False,
    mode: output_modes.OutputMode = output_modes.DEFAULT_MODE,
) -> BatchResult:
    """Protect the originals of the files in ``sources`` again, in ``mode``."""
    if not mode.has_strength:
        strength = DEFAULT_STRENGTH  # A placeholder for the job ID.
    strength = None if strength is None else validate_strength(strength)
    identities = load_identities(destination.key)
    recipients = list_recipients(destination.key)
    output = Path(destination.output).resolve()
    inputs = InputSet(sources, lambda p: p.suffix.lower() == ".wav", output)
    inputs.ignore_detached_seals()
    if any(output in file.path.resolve().parents for file in inputs.files):
        raise errors.PrivacyError(
            f"{destination.output}: contains the input files, which are "
            "never overwritten; choose another output directory"
        )

    def create_job(file: InputFile) -> EncryptionJob:
        job = _create_job(
            file, identities, strength, recipients, drop_other_keys
        )
        if mode.supports_one_release:
            return job
        return job.update_original(group="")

    group_ids = {}
    for file in inputs.files if mode.supports_one_release else ():
        with suppress(errors.PrivacyError, OSError):  # create_job reports it.
            if group_id := SealReader(file.path, identities).manifest.group:
                group_ids[file] = group_id
    return job_runner.run_jobs(
        load_encoder, inputs, destination, create_job, group_ids
    )


def reprotect_file(
    load_encoder: job_runner.EncoderLoader,
    source: Pathlike,
    destination: OutputOptions,
    strength: float | None,
    drop_other_keys: bool,
) -> Path:
    """Protect the original of ``source`` again, and return the output path."""
    file = InputFile.from_path(source)
    identities = load_identities(destination.key)
    recipients = list_recipients(destination.key)
    job = _create_job(file, identities, strength, recipients, drop_other_keys)
    return job_runner.run_single_job(load_encoder, file, job, destination)


def _create_job(
    file: InputFile,
    identities: list[Identity],
    strength: float | None,
    recipients: list[str],
    drop_other_keys: bool,
) -> EncryptionJob:
    """Return the job that wrote ``file``, with a new strength and keys."""
    seal = SealReader(file.path, identities)
    if seal.manifest.anonymization:
        raise errors.ProtectedFileError(
            f"{file.path}: is an anonymized file; decrypt it, and then encrypt "
            "or anonymize the original"
        )
    if not is_protected(file.path):
        raise errors.ProtectedFileError(f"{file.path}: is not a protected file")
    payload = open_audio(file.path).read_payload()
    mode = output_modes.get_payload_mode(payload)
    if strength is None and not mode.has_strength:
        raise errors.ProtectedFileError(
            f"{file.path}: is a {mode.name} file; pass --{mode.name} to keep "
            "that mode, or --strength to let the processor read its answer"
        )
    job = EncryptionJob.from_output(file.relative_path, seal, payload)
    if not drop_other_keys:
        recipients = sorted({*recipients, *job.recipients})
        # A version 1 seal lists no recipients, but its age header counts them.
        key_count = 0 if job.recipients else seal.count_recipients()
        if key_count > len(recipients):
            raise errors.KeyFileError(
                f"{file.path}: {key_count} keys open this seal, which does not "
                "list them; pass each with --key, or pass --drop-other-keys"
            )
    strength = validate_strength(job.strength if strength is None else strength)
    job = job._replace(strength=strength, recipients=recipients)
    return job.update_original(file=SealedRecording(seal))
