"""The ``anonymize`` command: write speech in other voices, without names."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from speechbrain_privacy.anonymization.prosody import DEFAULT_STRENGTH
from speechbrain_privacy.anonymization.redact_list import RedactListSource
from speechbrain_privacy.audio import is_audio_file
from speechbrain_privacy.crypto.keys import Keys, list_keys, list_recipients
from speechbrain_privacy.formats import protected_file
from speechbrain_privacy.formats.anonymized_file import is_anonymized
from speechbrain_privacy.formats.redactions import get_default_directory
from speechbrain_privacy.pipelines import disclosure, job_runner
from speechbrain_privacy.pipelines.anonymized.speech_anonymizer import (
    validate_strength,
)
from speechbrain_privacy.pipelines.encryption_jobs import EncryptionJob
from speechbrain_privacy.pipelines.inputs import (
    BatchResult,
    InputFile,
    InputSet,
    Paths,
    require_directory,
)
from speechbrain_privacy.pipelines.options import (
    AnonymizationOptions,
    OutputOptions,
    resolve_output,
)
from speechbrain_privacy.pipelines.output_modes import OUTPUT_MODES
from speechbrain_privacy.pipelines.segment_options import SegmentOptions
from speechbrain_privacy.utils.errors import PrivacyError
from speechbrain_privacy.utils.files import Pathlike


def anonymize(
    source: Paths,
    target: Pathlike,
    key: Keys | None = None,
    strength: float = DEFAULT_STRENGTH,
    keep_names: bool = False,
    redact: bool = True,
    redact_list: RedactListSource = None,
    redactions: Pathlike | None = None,
    detach: bool = False,
    overwrite: bool = False,
    synthesizer: Pathlike | None = None,
    device: str | None = None,
    **segment_options: Any,
) -> BatchResult:
    """Write anonymized WAV files under random names, or resume an earlier run.

    If any file fails, ``PrivacyError`` is raised after the others are written.

    Arguments
    ---------
    source : str, Path or a list of them
        Recordings, or directories of recordings.
    target : str or Path
        The output directory, or a ``.wav`` file for a single recording.
    key : str, Path or a list of them, optional
        Key files or ``age1...`` public keys to seal each original to.
    strength, redact, redact_list, synthesizer, device
        The same as the arguments of ``Anonymizer``.
    keep_names, detach, overwrite : bool
        The same as the options of the ``encrypt`` command.
    redactions : str or Path, optional
        A private directory for the lists of removed words. The default is in
        the user's cache.
    **segment_options
        The CLI's options that select speech, such as ``segments``.

    Returns
    -------
    BatchResult
        The input paths, in the lists ``done``, ``earlier`` and ``skipped``.
    """
    output = resolve_output(target)
    options = AnonymizationOptions(
        strength,
        redact,
        redact_list,
        Path(redactions or get_default_directory(output)),
        synthesizer,
        device,
    )
    return anonymize_files(
        source,
        OutputOptions(
            output, [] if key is None else key, keep_names, overwrite
        ),
        options,
        detach,
        SegmentOptions(**segment_options),
    ).raise_for_failures()


def anonymize_files(
    sources: Paths,
    destination: OutputOptions,
    options: AnonymizationOptions,
    detach: bool,
    segment_options: SegmentOptions,
) -> BatchResult:
    """Anonymize the recordings in ``sources`` that have no output yet."""
    has_key = bool(list_keys(destination.key))
    if detach and not has_key:
        raise PrivacyError(
            "--detach needs --key, as there is no seal without one"
        )
    inputs = InputSet(sources, is_audio_file, destination.output)
    segment_options.validate_inputs(inputs)
    if options.redact:
        _validate_redaction_directory(options, inputs, destination)
    create_job = partial(
        _create_job,
        strength=validate_strength(options.strength),
        detach=detach,
        recipients=list_recipients(destination.key) if has_key else [],
        # Here --all-speakers separates the voices, so none is attributed by it.
        segment_options=replace(segment_options, all_speakers=False),
        all_speakers=segment_options.all_speakers,
    )
    options = options._replace(
        embedder=segment_options.embedder,
        all_speakers=segment_options.all_speakers,
    )
    load_encoder = partial(OUTPUT_MODES["anonymized"].load_encoder, options)
    return job_runner.run_jobs(
        load_encoder, inputs, destination, create_job, {}, allows_speech=True
    )


def _validate_redaction_directory(
    options: AnonymizationOptions, inputs: InputSet, destination: OutputOptions
) -> None:
    """Raise if the lists of removed words would be sent with the outputs."""
    directory, shared = options.redaction_directory, Path(destination.output)
    require_directory(directory)
    if inputs.is_file_output(destination.output):
        shared, input_path = shared.parent, inputs.files[0].path
        if disclosure.is_private_directory(shared, input_path, destination.key):
            return
    if directory.resolve().is_relative_to(shared.resolve()):
        raise PrivacyError(
            f"{directory}: would put the removed words in {shared}, which is "
            "sent to the processor; choose another directory with --redactions"
        )


def _create_job(
    file: InputFile,
    strength: float,
    detach: bool,
    recipients: list[str],
    segment_options: SegmentOptions,
    all_speakers: bool,
) -> EncryptionJob:
    if is_anonymized(file.path):
        raise PrivacyError(f"{file.path}: is already anonymized")
    if recipients and not detach:
        protected_file.validate_seal_size(file.path)
    original = protected_file.RecordingMetadata.from_path(file.path)
    selection = segment_options.resolve_input(file)
    job = EncryptionJob(
        original,
        file.relative_path,
        strength,
        detach,
        recipients,
        keeps_speech=True,
    ).update_selection(selection)
    if all_speakers:
        has_turns = selection.is_attributed and selection.segments is not None
        return job._replace(is_attributed=has_turns)
    if selection.is_attributed:
        return job
    has_segments = segment_options.segments is not None
    if has_segments or segment_options.interviewer or segment_options.table:
        return job._replace(resolver=segment_options.participant_resolver)
    return job._replace(is_attributed=False)
