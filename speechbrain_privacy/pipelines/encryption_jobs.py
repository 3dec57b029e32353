"""Encode one recording, and write its output file."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from speechbrain_privacy.audio.decoding import WarningCallback
from speechbrain_privacy.audio.segments import (
    Cue,
    Selection,
    restrict_selection,
)
from speechbrain_privacy.crypto.keys import Keys, list_keys, load_recipients
from speechbrain_privacy.formats import protected_file, selection_cache
from speechbrain_privacy.formats.anonymized_file import is_anonymized
from speechbrain_privacy.formats.audio_source import (
    AudioSource,
    is_protected,
    open_audio,
)
from speechbrain_privacy.formats.payloads import AnonymizedPayload, Payload
from speechbrain_privacy.formats.seal_reader import SealedRecording, SealReader
from speechbrain_privacy.pipelines.output_modes import (
    PayloadEncoder,
    get_payload_mode,
)
from speechbrain_privacy.utils.errors import ParticipantError, UndecodableError
from speechbrain_privacy.utils.files import (
    Pathlike,
    create_foreign_file_error,
    validate_output_path,
)
from speechbrain_privacy.utils.hashing import compute_digest

if TYPE_CHECKING:
    from speechbrain_privacy.pipelines.participants import ParticipantResolver

logger = logging.getLogger(__name__)
_UNKNOWN_PARTICIPANT_NOTE = (
    "it is sealed, but has no score. Encrypt it again with --overwrite, and "
    + ParticipantError.HINT
)


class EncryptionJob(NamedTuple):
    """A recording, and the options to protect it with."""

    original: protected_file.RecordingMetadata
    restored_path: Path
    """Where ``decrypt`` writes the original, relative to its output."""
    strength: float
    detach: bool
    recipients: Sequence[str]
    input_payload: Payload | None = None
    """For ``reprotect``, the payload of the input file."""
    cues: tuple[Cue, ...] = ()
    resolver: ParticipantResolver | None = None
    """Set until the participant's segments are known."""
    is_attributed: bool = True
    """Whether the segments have one speaker, after any ``resolver`` has run."""
    keeps_speech: bool = False
    """Whether the waveform is the recording's speech. The seal is then
    optional, and a recording whose speech cannot be selected is an error."""

    @classmethod
    def from_output(
        cls, name: Path, seal: SealReader, payload: Payload
    ) -> Self:
        """Return the job that wrote the file at the relative path ``name``."""
        return cls(
            seal.read_original(),
            seal.get_restored_path(name),
            payload.strength,
            seal.is_detached,
            seal.manifest.recipients,
            payload,
        )

    def compute_id(self, model_family: str) -> str:
        """Return a hash of all that determines the output, except the noise."""
        original = self.original
        recipients = sorted(set(self.recipients))
        return compute_digest(
            self.restored_path,
            original.sha256,
            original.segments,
            original.channel,
            model_family,
            (round(self.strength * 100), self.detach, recipients),
            *([original.group] if original.group else []),
        )

    def update_original(self, **fields: Any) -> Self:
        """Return a copy with these ``fields`` of ``original`` replaced."""
        return self._replace(original=self.original._replace(**fields))

    @property
    def selection(self) -> Selection:
        """The part of the recording to encode."""
        segments, channel = self.original.segments, self.original.channel
        return Selection(segments, channel, not self.resolver, self.cues)

    def update_selection(self, selection: Selection) -> Self:
        """Return a copy with the fields of ``selection``."""
        return self._replace(cues=selection.cues).update_original(
            segments=selection.segments, channel=selection.channel
        )


class EncodedRecording(NamedTuple):
    """An encoder's output for one recording, before noise is added."""

    job: EncryptionJob
    """The job, with the participant's segments."""
    rows: Any
    prediction: dict[str, Any] | None
    note: str
    model_source: str


def resolve_participant(
    job: EncryptionJob, warn: WarningCallback
) -> tuple[EncryptionJob, AudioSource | None]:
    """Return ``job`` with the participant's segments, and any opened audio.

    If the participant is unknown, the segments are empty and there is a note;
    but a job that shares its payload or keeps speech raises
    ``ParticipantError``.
    """
    if not job.resolver:
        return job, None
    original, selection, source = job.original, job.selection, None
    key = compute_digest(job.resolver.identifier, original.segments)
    resolver, note = job.resolver, ""
    job = job._replace(resolver=None)
    try:
        segments = selection_cache.read_segments(original.sha256, key)
    except KeyError:
        try:
            source = resolver.open_audio(
                Path(str(original.file)), selection, warn
            )
        except ParticipantError as error:
            # In a group, a corrected run would be a second release.
            if original.group or job.keeps_speech:
                raise
            segments, note = (), f"{error.cause}; {_UNKNOWN_PARTICIPANT_NOTE}"
        except UndecodableError:  # encode_recording writes the note.
            return job, None
        else:
            segments = source.segments
            selection_cache.write_segments(original.sha256, key, segments)
    job = job.update_selection(restrict_selection(selection, segments))
    return job.update_original(note=note), source


def encode_recording(
    job: EncryptionJob, encoder: PayloadEncoder
) -> EncodedRecording:
    """Decode and encode the recording. Undecodable audio counts as silence."""
    notes: list[str] = []
    job, source = resolve_participant(job, notes.append)
    original, note = job.original, job.original.note
    try:
        if original.segments != ():
            source = source or open_audio(
                original.file, original.segments, original.channel, notes.append
            )
            output = encoder.encode_recording(
                replace(source, cues=job.cues, is_attributed=job.is_attributed)
            )
            note = "; ".join(dict.fromkeys(notes))
            return EncodedRecording(job, *output, note, encoder.source)
    except UndecodableError as error:
        if job.keeps_speech:
            raise
        note = format_undecodable_note(error)
    finally:
        if isinstance(original.file, SealedRecording):
            original.file.close()
    output = encoder.encode_recording(AudioSource(original.file, [], False))
    return EncodedRecording(job, *output, note, encoder.source)


def write_output(
    recording: EncodedRecording,
    payload: Payload,
    target: Pathlike,
    overwrite: bool,
) -> list[Path]:
    """Write ``payload`` and the seal to ``target``, and return the paths."""
    job = recording.job
    if recording.note:
        logger.warning("%s: %s", job.original.file, recording.note)
    mode = get_payload_mode(payload)
    is_unsealed = job.keeps_speech and not job.recipients
    original = job.original._replace(
        note=recording.note,
        answer=recording.prediction,
        model_source=recording.model_source,
        **mode.get_seal_fields(payload),
    )
    try:
        protected_file.write_protected_file(
            original,
            target,
            (block.tobytes() for block in mode.render_waveform(payload)),
            [] if is_unsealed else load_recipients(job.recipients),
            job.detach,
            overwrite,
            mode.get_last_chunk(payload),
        )
    finally:
        if isinstance(original.file, SealedRecording):
            original.file.close()
    return protected_file.list_output_paths(target, job.detach)


def validate_target(
    target: Pathlike, detach: bool, overwrite: bool, key: Keys, *inputs: Path
) -> None:
    """Raise unless ``target`` is new, or an output and ``overwrite`` is set."""
    paths = protected_file.list_output_paths(target, detach)
    for path in paths:
        validate_output_path(path, overwrite, *inputs, *list_keys(key))
    if paths[0].exists() and is_output_file(paths[0]):
        return
    for path in paths:
        if path.exists() and path.stat().st_size:
            raise create_foreign_file_error(path, "part of a protected file")


def is_output_file(path: Path) -> bool:
    """Return whether ``path`` is the WAV file of any output mode."""
    return is_anonymized(path) or is_protected(path)


def read_output_payload(seal: SealReader) -> Payload:
    """Return the payload of the file of ``seal``, without any speech."""
    if fields := seal.manifest.anonymization:
        return AnonymizedPayload(**fields)
    return open_audio(seal.source).read_payload()


def get_model_family(seal: SealReader, payload: Payload) -> str:
    """Return the ``family`` of the encoder that wrote an output file."""
    return (seal.manifest.answer or {}).get("family", payload.model)


def format_undecodable_note(error: UndecodableError) -> str:
    """Return the seal's note for a recording that cannot be decoded."""
    return f"{error.cause}; it is sealed, and will be labelled no_speech"
