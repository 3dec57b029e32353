"""Encrypt, classify and decrypt with a trained TAAC model."""

from pathlib import Path
from typing import Any

import torch

from speechbrain_privacy.crypto.keys import (
    Keys,
)
from speechbrain_privacy.formats import seal_reader
from speechbrain_privacy.formats.audio_source import open_audio
from speechbrain_privacy.formats.noise_strength import (
    DEFAULT_STRENGTH,
)
from speechbrain_privacy.inference.base import Classifier
from speechbrain_privacy.inference.batches import Lengths, Waveforms
from speechbrain_privacy.inference.encryptor import Encryptor
from speechbrain_privacy.pipelines import decryption, encryption, reprotection
from speechbrain_privacy.pipelines.inputs import BatchResult, Paths
from speechbrain_privacy.pipelines.options import OutputOptions
from speechbrain_privacy.pipelines.segment_options import SegmentOptions
from speechbrain_privacy.taac.model import TAAC
from speechbrain_privacy.taac.votes import LeakageBound
from speechbrain_privacy.tables.transcripts.loading import SegmentSource
from speechbrain_privacy.utils.files import Pathlike


class TAACClassifier(Classifier):
    """Protect recordings, and classify them with or without protection.

    Example
    -------
    >>> taac = TAACClassifier.from_hparams()
    >>> protected, lengths = taac.encrypt_batch(torch.zeros(1, 16000))
    >>> taac.classify_batch(protected, lengths)[3]
    ['no_speech']
    """

    MODEL = TAAC

    def encrypt(
        self,
        source: Pathlike,
        target: Pathlike,
        key: Keys,
        strength: float = DEFAULT_STRENGTH,
        detach: bool = False,
        overwrite: bool = False,
        segments: SegmentSource = None,
        speaker: str | None = None,
        channel: int | None = None,
        **segment_options: Any,
    ) -> Path:
        """Write a protected WAV file that contains the sealed original.

        Arguments
        ---------
        source : str or Path
            A recording in any format.
        target : str or Path
            The output WAV file.
        key : str, Path or a list of them
            Key files or ``age1...`` public keys. Each can open the seal.
        strength : float
            From 5 to 25. A higher value is more private and less accurate.
        detach : bool
            Write the seal to a separate ``.age`` file next to ``target``.
        overwrite : bool
            Replace ``target`` if it is a protected file, and only then.
        segments : str, Path or list of (start, end), optional
            A transcript, or times in seconds, that selects the speech to
            encode. The seal still contains the entire file.
        speaker : str, optional
            The participant's name in the transcript.
        channel : int, optional
            The participant's channel, counted from 1.
        **segment_options
            ``interviewer``, ``all_speakers``, ``table`` or ``embedder``.

        Returns
        -------
        Path
            The protected file.
        """
        destination = OutputOptions(target, key, overwrite=overwrite)
        options = SegmentOptions(segments, speaker, channel, **segment_options)
        return encryption.encrypt_file(
            self.model.require_usable_model,
            source,
            destination,
            strength,
            detach,
            options,
        )

    def encrypt_folder(
        self,
        source: Paths,
        target: Pathlike,
        key: Keys,
        strength: float = DEFAULT_STRENGTH,
        detach: bool = False,
        overwrite: bool = False,
        keep_names: bool = False,
        one_release: bool = False,
        **segment_options: Any,
    ) -> BatchResult:
        """Protect recordings under random names, or resume an earlier run.

        If a file fails, ``PrivacyError`` is raised after all are processed.

        Arguments
        ---------
        source : str, Path or a list of them
            Recordings, or directories of recordings.
        target : str or Path
            The output directory.
        key, strength, detach, overwrite
            As for ``encrypt``.
        keep_names : bool
            Keep the relative input paths, which the processor can read.
        one_release : bool
            Share one payload among the recordings of each speaker in
            ``table``, or among all recordings if there is no table.
        **segment_options
            The CLI's options that select speech, such as ``interviewer``.

        Returns
        -------
        BatchResult
        """
        output = OutputOptions(f"{target}/", key, keep_names, overwrite)
        return encryption.encrypt_files(
            self.model.require_usable_model,
            source,
            output,
            strength,
            detach,
            SegmentOptions(**segment_options),
            one_release,
        ).raise_for_failures()

    decrypt = staticmethod(seal_reader.decrypt)
    decrypt_folder = staticmethod(decryption.decrypt_folder)

    def reprotect(
        self,
        source: Pathlike,
        target: Pathlike,
        key: Keys,
        strength: float | None = None,
        overwrite: bool = False,
        drop_other_keys: bool = False,
    ) -> Path:
        """Decrypt a protected file, and protect its original with this model.

        The segments, channel, strength, seal location and keys are preserved.
        Files that share a release require ``reprotect_folder``.

        Arguments
        ---------
        source : str or Path
            A protected file from any model, with its seal.
        target : str or Path
            The output WAV file.
        key : str, Path or a list of them
            A key file that opens the seal, and any extra keys for the new seal.
        strength : float, optional
            Overrides the strength of ``source``.
        overwrite : bool
            Replace ``target`` if it is a protected file, and only then.
        drop_other_keys : bool
            Seal only to ``key``, without the old seal's other recipients.

        Returns
        -------
        Path
            The new protected file.
        """
        destination = OutputOptions(target, key, overwrite=overwrite)
        return reprotection.reprotect_file(
            self.model.require_usable_model,
            source,
            destination,
            strength,
            drop_other_keys,
        )

    def reprotect_folder(
        self,
        source: Paths,
        target: Pathlike,
        key: Keys,
        strength: float | None = None,
        overwrite: bool = False,
        keep_names: bool = False,
        drop_other_keys: bool = False,
    ) -> BatchResult:
        """Apply ``reprotect`` to many files; see ``encrypt_folder``."""
        output = OutputOptions(f"{target}/", key, keep_names, overwrite)
        return reprotection.reprotect_files(
            self.model.require_usable_model,
            source,
            output,
            strength,
            drop_other_keys=drop_other_keys,
        ).raise_for_failures()

    def read_codes(self, path: Pathlike) -> torch.Tensor:
        """Return the noisy code in the file at ``path``, as [rows, width]."""
        payload = self.model.read_payload(open_audio(path))
        return payload.to_tensor().to(self.device)

    def leakage(
        self, strength: float = DEFAULT_STRENGTH
    ) -> LeakageBound | None:
        """Return the maximal leakage of one file's tally at ``strength``.

        The result has ``bits``, ``factor`` and ``compute_file_factor``. It is
        None for the wide code, which has no proved bound.
        """
        return self.model.compute_leakage(strength)

    def encrypt_batch(
        self,
        wavs: Waveforms,
        wav_lens: Lengths = None,
        strength: float = DEFAULT_STRENGTH,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return protected waveforms and lengths; see ``Encryptor.forward``."""
        return Encryptor(self.model, strength)(wavs, wav_lens)
