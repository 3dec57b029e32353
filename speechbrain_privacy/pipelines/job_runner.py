"""Run the jobs of ``encrypt``, ``anonymize`` and ``reprotect``.

The steps are ``plan_jobs``, ``encode_recording``, ``create_payload``,
``write_output`` and ``commit_output``. The unit of work is a ``JobGroup``.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from speechbrain_privacy.crypto.keys import Keys, load_identities
from speechbrain_privacy.formats.audio_source import open_audio
from speechbrain_privacy.formats.ledger import PayloadLedger, open_ledger
from speechbrain_privacy.formats.payloads import Payload
from speechbrain_privacy.formats.protected_file import get_seal_path
from speechbrain_privacy.formats.seal_reader import SealReader
from speechbrain_privacy.pipelines.disclosure import validate_parent_directory
from speechbrain_privacy.pipelines.encryption_jobs import (
    EncodedRecording,
    EncryptionJob,
    encode_recording,
    get_model_family,
    resolve_participant,
    validate_target,
    write_output,
)
from speechbrain_privacy.pipelines.inputs import (
    BatchResult,
    InputFile,
    InputSet,
    track_progress,
)
from speechbrain_privacy.pipelines.options import OutputOptions
from speechbrain_privacy.pipelines.output_directory import (
    OutputDirectory,
    open_output_directory,
)
from speechbrain_privacy.pipelines.output_modes import (
    PayloadEncoder,
    get_payload_mode,
)
from speechbrain_privacy.utils import errors
from speechbrain_privacy.utils.hashing import compute_digest

_MAX_SHORT_FILE_BYTES = 1 << 20
_BATCH_SIZE = 64
EncoderLoader = Callable[[], PayloadEncoder]
Jobs = dict[InputFile, EncryptionJob]
Recordings = dict[InputFile, EncodedRecording]


class JobGroup(NamedTuple):
    """The jobs that share a payload: a single job, except in one release."""

    jobs: Jobs
    pending: list[InputFile]
    """The inputs that have no output yet."""
    payload: Payload | None = None
    """The payload of the group's existing outputs."""


def run_jobs(
    load_encoder: EncoderLoader,
    inputs: InputSet,
    destination: OutputOptions,
    create_job: Callable[[InputFile], EncryptionJob],
    group_keys: Mapping[InputFile, str],
    allows_speech: bool = False,
) -> BatchResult:
    """Write an output for each of ``inputs`` that does not have one.

    Inputs with the same value in ``group_keys`` share one payload.
    ``load_encoder`` is slow, and is called after ``destination`` is validated.
    With ``allows_speech``, it may contain anonymized files.
    """
    batch = inputs.result
    if inputs.is_file_output(destination.output):
        inputs.select_process_shard()
        for file in inputs.files:
            jobs = _assign_group_id({file: create_job(file)}, group_keys)
            run_single_job(load_encoder, file, jobs[file], destination)
            batch.done.append(file.path)
        return batch
    with open_output_directory(inputs, destination, allows_speech) as directory:
        encoder = load_encoder()
        inputs.select_process_shard(group_keys)
        members = defaultdict(list)
        for file in inputs.files:
            members[group_keys.get(file, file)].append(file)
        with open_ledger(encoder.family, encoder.fingerprint) as ledger:
            if encoder.adds_noise:
                outputs = directory.list_outputs()
                _register_outputs(ledger, outputs, destination.key)
            groups = []
            total = len(members)
            for files in track_progress(members.values(), "Checking", total):
                with batch.record_failure(files):
                    jobs = {file: create_job(file) for file in files}
                    jobs = _assign_group_id(jobs, group_keys)
                    group = plan_jobs(jobs, directory, encoder, ledger)
                    batch.earlier += [
                        file.path for file in files if file not in group.pending
                    ]
                    if group.pending:
                        groups.append(group)
            # Inode numbers reveal the order in which files are written.
            if not destination.keep_names:
                random.SystemRandom().shuffle(groups)
            _write_groups(groups, directory, encoder, ledger, batch)
        directory.reset_timestamps()
    return batch


def run_single_job(
    load_encoder: EncoderLoader,
    file: InputFile,
    job: EncryptionJob,
    destination: OutputOptions,
) -> Path:
    """Write the output of ``job`` to the file ``destination.output``."""
    _validate_group([job])
    target, key, _, overwrite = destination
    input_paths = file.path, get_seal_path(file.path)
    validate_target(target, job.detach, overwrite, key, *input_paths)
    validate_parent_directory(Path(target), file.path, key, job.keeps_speech)
    encoder = load_encoder()
    with open_ledger(encoder.family, encoder.fingerprint) as ledger:
        if encoder.adds_noise and Path(target).exists():
            _register_outputs(ledger, {Path(target): None}, key)
        group = JobGroup({file: job}, [file])
        recordings = {file: encode_recording(job, encoder)}
        payload = create_payload(group, recordings, encoder, ledger, overwrite)
        write_output(recordings[file], payload, target, overwrite)
    return Path(target)


def plan_jobs(
    jobs: Jobs,
    directory: OutputDirectory,
    encoder: PayloadEncoder,
    ledger: PayloadLedger,
) -> JobGroup:
    """Return which of ``jobs`` have no output, and the others' payload."""
    jobs = {file: directory.add_job(file, job) for file, job in jobs.items()}
    # An existing output's job ID includes the participant's segments.
    if any(directory.has_output(job, encoder.family) for job in jobs.values()):
        for file, job in jobs.items():
            jobs[file], _ = resolve_participant(job, lambda _: None)
    outputs = {
        file: path
        for file, job in jobs.items()
        if (path := directory.find_output(file, job, encoder.family))
    }
    payload = None
    if encoder.adds_noise and outputs:
        payload = open_audio(next(iter(outputs.values()))).read_payload()
        originals = [job.original for job in jobs.values()]
        ledger.register_payload(originals, payload, encoder.family)
    if directory.overwrite:
        return JobGroup(jobs, list(jobs))
    pending = [file for file in jobs if file not in outputs]
    return JobGroup(jobs, pending, payload)


def create_payload(
    group: JobGroup,
    recordings: Recordings,
    encoder: PayloadEncoder,
    ledger: PayloadLedger,
    overwrite: bool,
) -> Payload:
    """Return the payload that ``group`` already has, or else a new one."""
    if group.payload:
        return group.payload
    jobs = [
        recordings[file].job if file in recordings else job
        for file, job in group.jobs.items()
    ]
    strength = max(job.strength for job in jobs)
    rows = [recording.rows for recording in recordings.values()]
    new_payload = encoder.create_payload(rows, strength)
    if not encoder.adds_noise:
        return new_payload
    originals = [job.original for job in jobs]
    input_payload = jobs[0].input_payload
    if input_payload and input_payload.model == encoder.fingerprint:
        ledger.register_payload(originals, input_payload, encoder.family)
    renew = overwrite or input_payload is not None
    return ledger.get_or_store_payload(originals, strength, new_payload, renew)


def _register_outputs(
    ledger: PayloadLedger, hashes_by_path: Mapping[Path, str | None], key: Keys
) -> None:
    """Add to ``ledger`` the outputs of other users, machines or versions.

    Each value in ``hashes_by_path`` is the original's SHA-256, if known. If
    ``key`` does not open a seal, its payload is added with unknown options.
    """
    identities = load_identities(key, required=False)
    originals_by_release, payloads = defaultdict(list), {}
    for path, sha256 in hashes_by_path.items():
        if sha256 and ledger.has_payload(sha256):
            continue
        with suppress(errors.PrivacyError, OSError):  # Its job reports damage.
            payload = open_audio(path).read_payload()
            if not get_payload_mode(payload).has_strength:
                continue
            if sha256:
                ledger.register_unknown_payload(sha256, payload)
            seal = SealReader(path, identities)
            original = seal.read_original()
            release_id = original.group or original.sha256, payload.pack()
            payloads[release_id] = payload, get_model_family(seal, payload)
            originals_by_release[release_id].append(original)
    for release_id, originals in originals_by_release.items():
        ledger.register_payload(originals, *payloads[release_id])


def _write_groups(
    groups: Sequence[JobGroup],
    directory: OutputDirectory,
    encoder: PayloadEncoder,
    ledger: PayloadLedger,
    batch: BatchResult,
) -> None:
    """Write the pending outputs of ``groups``, and record them in ``batch``."""
    encoded = _encode_groups(groups, encoder, batch)
    for group, recordings in track_progress(encoded, "Writing", len(groups)):
        with batch.record_failure(group.pending):
            payload = create_payload(
                group, recordings, encoder, ledger, directory.overwrite
            )
            for file, recording in recordings.items():
                job = recording.job
                with (
                    batch.record_failure([file]),
                    directory.stage_output(file, job, encoder.family) as staged,
                ):
                    paths = write_output(
                        recording, payload, staged.temporary_path, False
                    )
                    directory.commit_output(staged, paths)
                    batch.done.append(file.path)


def _encode_groups(
    groups: Sequence[JobGroup], encoder: PayloadEncoder, batch: BatchResult
) -> Iterator[tuple[JobGroup, Recordings]]:
    """Yield each group and its recordings. Record failed groups in ``batch``.

    Short files are encoded concurrently, and each long file with all cores. A
    job that keeps speech is slow, so it is committed before the next starts.
    """
    from speechbrain_privacy.pipelines.concurrency import map_concurrently

    def encode_job(job: EncryptionJob) -> EncodedRecording | Exception:
        try:
            return encode_recording(job, encoder)
        except errors.FrontEndError:
            raise
        except (errors.PrivacyError, OSError) as error:
            return error

    for chunk in batched(groups, _BATCH_SIZE, strict=False):
        short_jobs = {
            file: group.jobs[file]
            for group in chunk
            for file in group.pending
            if not group.jobs[file].keeps_speech
            and file.path.is_file()
            and file.path.stat().st_size < _MAX_SHORT_FILE_BYTES
        }
        results = map_concurrently(encode_job, short_jobs)
        for group in chunk:
            recordings = {}
            with batch.record_failure(group.pending):
                for file in group.pending:
                    result = results.get(file) or encode_job(group.jobs[file])
                    if isinstance(result, Exception):
                        raise result
                    recordings[file] = result
                yield group, recordings


def _assign_group_id(jobs: Jobs, group_keys: Mapping[InputFile, str]) -> Jobs:
    """Return ``jobs``, with a common group ID if ``group_keys`` has them."""
    if not any(file in group_keys for file in jobs):
        return jobs
    group_id = _validate_group(list(jobs.values()))
    return {f: job.update_original(group=group_id) for f, job in jobs.items()}


def _validate_group(jobs: Sequence[EncryptionJob]) -> str:
    """Return the group ID of ``jobs``. Raise if any is in another group."""
    group_id = compute_digest(sorted(job.original.sha256 for job in jobs))
    for job in jobs:
        if job.original.group not in ("", group_id):
            raise errors.ProtectedFileError(
                f"{job.original.file}: shares its release with files that are "
                "not inputs, and separate releases would leak more; reprotect "
                "them together, or decrypt them and use encrypt --one-release"
            )
    return group_id
