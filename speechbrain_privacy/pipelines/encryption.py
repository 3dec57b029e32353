"""The ``encrypt`` command: protect clear recordings."""

from functools import partial
from pathlib import Path
from typing import Any

from speechbrain_privacy.audio import is_audio_file
from speechbrain_privacy.crypto.keys import Keys, list_recipients
from speechbrain_privacy.formats import protected_file
from speechbrain_privacy.formats.noise_strength import (
    DEFAULT_STRENGTH,
    validate_strength,
)
from speechbrain_privacy.pipelines import encryption_jobs, job_runner
from speechbrain_privacy.pipelines.inputs import (
    BatchResult,
    InputFile,
    InputSet,
    Paths,
)
from speechbrain_privacy.pipelines.options import (
    ModelOptions,
    OutputOptions,
    resolve_output,
)
from speechbrain_privacy.pipelines.output_modes import OUTPUT_MODES
from speechbrain_privacy.pipelines.segment_options import SegmentOptions
from speechbrain_privacy.utils.errors import UndecodableError
from speechbrain_privacy.utils.files import Pathlike


def encrypt_files(
    load_encoder: job_runner.EncoderLoader,
    sources: Paths,
    destination: OutputOptions,
    strength: float,
    detach: bool,
    segment_options: SegmentOptions,
    one_release: bool = False,
) -> BatchResult:
    """Protect the recordings in ``sources`` that have no output yet."""
    inputs = InputSet(sources, is_audio_file, destination.output)
    segment_options.validate_inputs(inputs)
    create_job = partial(
        _create_job,
        strength=validate_strength(strength),
        detach=detach,
        recipients=list_recipients(destination.key),
        segment_options=segment_options,
    )
    speakers = segment_options.get_speakers(inputs.files) if one_release else {}
    return job_runner.run_jobs(
        load_encoder, inputs, destination, create_job, speakers
    )


def encrypt_file(
    load_encoder: job_runner.EncoderLoader,
    source: Pathlike,
    destination: OutputOptions,
    strength: float,
    detach: bool,
    segment_options: SegmentOptions,
) -> Path:
    """Protect ``source``, and return the path of the output file."""
    file, strength = InputFile.from_path(source), validate_strength(strength)
    recipients = list_recipients(destination.key)
    job = _create_job(file, strength, detach, recipients, segment_options)
    return job_runner.run_single_job(load_encoder, file, job, destination)


def encrypt_blind(
    source: Paths,
    target: Pathlike,
    key: Keys,
    model: Pathlike | None = None,
    detach: bool = False,
    overwrite: bool = False,
    keep_names: bool = False,
    device: str | None = None,
    revision: str | None = None,
    trust_code: bool = False,
    **segment_options: Any,
) -> BatchResult:
    """Write blind files under random names, or resume an earlier run.

    If any file fails, ``PrivacyError`` is raised after the others are written.

    Arguments
    ---------
    source : str, Path or a list of them
        Recordings, or directories of recordings.
    target : str or Path
        The output directory, or a ``.wav`` file for a single recording.
    key : str, Path or a list of them
        Key files or ``age1...`` public keys. Each can decrypt the answers.
    model : str or Path, optional
        A model whose front end to use, or its ``hyperparams.yaml``.
    detach, overwrite, keep_names : bool
        The same as the options of the ``encrypt`` command.
    device : str, optional
        The device for the front end.
    revision : str, optional
        The model's branch, tag or commit on the Hub.
    trust_code : bool
        Whether to import a custom front end class that the model names.
    **segment_options
        The CLI's options that select speech, such as ``interviewer``.

    Returns
    -------
    BatchResult
        The input paths, in the lists ``done``, ``earlier`` and ``skipped``.
    """
    output = resolve_output(target)
    model_options = ModelOptions(model, device, revision, trust_code)
    return encrypt_files(
        partial(OUTPUT_MODES["blind"].load_encoder, model_options),
        source,
        OutputOptions(output, key, keep_names, overwrite),
        DEFAULT_STRENGTH,
        detach,
        SegmentOptions(**segment_options),
    ).raise_for_failures()


def _create_job(
    file: InputFile,
    strength: float,
    detach: bool,
    recipients: list[str],
    segment_options: SegmentOptions,
) -> encryption_jobs.EncryptionJob:
    if not detach:
        protected_file.validate_seal_size(file.path)
    original = protected_file.RecordingMetadata.from_path(file.path)
    job = encryption_jobs.EncryptionJob(
        original, file.relative_path, strength, detach, recipients
    )
    try:
        selection = segment_options.resolve_input(file)
    except UndecodableError as error:
        # Empty segments stop a future decoder from scoring the wrong speaker.
        note = encryption_jobs.format_undecodable_note(error)
        return job.update_original(segments=(), note=note)
    job = job.update_selection(selection)
    if selection.is_attributed:
        return job
    return job._replace(resolver=segment_options.participant_resolver)
