"""Protection methods, modelled by the output that the processor receives."""

import io
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import soundfile
import torch
from pyrage.x25519 import Identity

from speechbrain_privacy.audio import SAMPLE_RATE
from speechbrain_privacy.corpora.recordings import Recording
from speechbrain_privacy.crypto.spool import EncryptedSpool
from speechbrain_privacy.features.cache import FeatureCache
from speechbrain_privacy.formats.audio_source import AudioSource
from speechbrain_privacy.formats.payloads import NoisyPayload, TallyPayload
from speechbrain_privacy.formats.protected_file import RecordingMetadata
from speechbrain_privacy.formats.results import Result
from speechbrain_privacy.formats.seal import compute_padded_size
from speechbrain_privacy.formats.seal_reader import SealReader
from speechbrain_privacy.formats.waveforms import FULL_SCALE, render_payload
from speechbrain_privacy.pipelines import encryption_jobs
from speechbrain_privacy.taac.model import TAAC
from speechbrain_privacy.utils.files import hash_file

TrialFile = Sequence[Recording]
"""Recordings of one speaker, which are concatenated into a simulated file."""


def load_audio(file: TrialFile) -> np.ndarray:
    """Return the concatenated clear audio of ``file``."""
    sources = (recording.open_audio() for recording in file)
    blocks = [block for s in sources for block in s.read_clear_blocks()]
    return np.concatenate(blocks)


class ProtectionMethod:
    """The unprotected reference, and the base class of every method.

    The front end of the audited ``model`` also serves the attackers, through
    ``cache``. Subclasses pass the unprotected reference as ``clear``.
    """

    name = "Clear"
    has_audio = True
    is_randomized = False
    """Whether each output for the same file has new noise."""
    is_cached = False
    """Whether each recording is protected once, and its features are reused."""

    def __init__(
        self,
        model: TAAC,
        cache: FeatureCache,
        clear: ProtectionMethod | None = None,
    ) -> None:
        self.model, self.cache = model, cache
        self.clear = clear or self
        self._windows: dict[Recording, torch.Tensor] = {}

    def get_windows(self, recording: Recording) -> torch.Tensor:
        """Return a row for each window of ``recording``, before any noise."""
        if (rows := self._windows.get(recording)) is None:
            rows = self._windows[recording] = self._compute_windows(recording)
        return rows

    def compute_output(self, file: TrialFile) -> np.ndarray:
        """Return the [windows, size] output that the processor receives."""
        return self._concatenate_windows(file).numpy()

    def compute_expected_output(self, file: TrialFile) -> np.ndarray:
        """Return the output that an attacker expects from the clear audio."""
        return self.compute_output(file)

    def list_feature_sets(self) -> dict[str, ProtectionMethod]:
        """Return other features of the output, which are attacked too."""
        return {}

    def get_file_size(self, seconds: float) -> float:
        """Return the visible size in bytes for ``seconds`` of 16-bit audio."""
        return 2 * SAMPLE_RATE * seconds

    def protect_audio(self, audio: np.ndarray) -> np.ndarray:
        """Return the waveform that the processor receives for ``audio``."""
        return audio

    def round_trip_audio(self, audio: np.ndarray) -> np.ndarray | None:
        """Protect and restore ``audio``; return None if it is irreversible."""
        return audio

    def classify_file(self, file: TrialFile) -> Result | None:
        """Apply the model's head, or return None if a new one is needed."""
        return self.model.classify_features(self._concatenate_windows(file))

    def _concatenate_windows(self, file: TrialFile) -> torch.Tensor:
        return torch.cat([self.get_windows(recording) for recording in file])

    def _compute_windows(self, recording: Recording) -> torch.Tensor:
        return self.cache.get_features(recording).float()


class LabelOnlyMethod(ProtectionMethod):
    """Output only the predicted label: the minimum leakage of any method."""

    name = "Label only"
    has_audio = False

    def __init__(self, clear: ProtectionMethod) -> None:
        super().__init__(clear.model, clear.cache, clear)

    def get_file_size(self, seconds: float) -> float:
        """Return a constant, as the size is hidden."""
        return 1

    def compute_output(self, file: TrialFile) -> np.ndarray:
        """Return one row: the one-hot class, or the predicted value."""
        label = self.classify_file(file).label
        return self.model.task.encode_targets([label]).numpy()

    def classify_file(self, file: TrialFile) -> Result:
        """Classify the clear audio of ``file``."""
        sizes = [self.model.dfsd.width, self.model.dfsd.rest]
        branches = self._concatenate_windows(file).split(sizes, 1)
        return self.model.classify_clear(*branches)

    def _compute_windows(self, recording: Recording) -> torch.Tensor:
        features = self.clear.get_windows(recording)
        return torch.cat(self.model.split_features(features), 1)


class TAACMethod(ProtectionMethod):
    """The audited model's protection at one ``strength``."""

    is_randomized = True

    def __init__(self, clear: ProtectionMethod, strength: float) -> None:
        super().__init__(clear.model, clear.cache, clear)
        self.strength = strength
        self.name = f"Strength {strength:g}"

    def compute_output(self, file: TrialFile) -> np.ndarray:
        """Return noisy codes, exactly as ``read_codes`` would."""
        return self._create_payload(file).to_tensor().numpy()

    def sample_votes(self, file: TrialFile) -> np.ndarray:
        """Return the vote counts of a new tally for ``file``."""
        return cast(TallyPayload, self._create_payload(file)).votes

    def compute_expected_output(self, file: TrialFile) -> np.ndarray:
        """Return the noise-free code of ``file``."""
        code = self.model.compute_clean_code(self._concatenate_windows(file))
        return code[None].cpu().numpy()

    def get_file_size(self, seconds: float) -> float:
        """Return the padded size of the seal."""
        return compute_padded_size(round(super().get_file_size(seconds)))

    def protect_audio(self, audio: np.ndarray) -> np.ndarray:
        """Return the rendered waveform of a new payload for ``audio``."""
        blocks = render_payload(self._encode_audio(audio))
        return np.concatenate(list(blocks)) / np.float32(FULL_SCALE)

    def round_trip_audio(self, audio: np.ndarray) -> np.ndarray:
        """Write a protected file under a new key, and decrypt its seal."""
        identity = Identity.generate()
        wav_buffer, restored = io.BytesIO(), io.BytesIO()
        soundfile.write(wav_buffer, audio, SAMPLE_RATE, "FLOAT", format="WAV")
        original = EncryptedSpool(io.BytesIO(), "audio.wav")
        original.write(wav_buffer.getvalue())
        job = encryption_jobs.EncryptionJob(
            RecordingMetadata(original, hash_file(original)),
            Path(original.name),
            self.strength,
            False,
            [str(identity.to_public())],
        )
        encoded = encryption_jobs.encode_recording(job, self.model)
        payload = self.model.create_payload([encoded.rows], self.strength)
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "protected.wav")
            encryption_jobs.write_output(encoded, payload, path, False)
            SealReader(path, [identity]).read_original(restored.write)
        restored.seek(0)
        return soundfile.read(restored, dtype="float32")[0]

    def classify_file(self, file: TrialFile) -> Result:
        """Classify a new payload for ``file``."""
        return self.model.classify_payload(self._create_payload(file))

    def classify_audio(self, audio: np.ndarray) -> Result:
        """Classify a new payload for ``audio``."""
        return self.model.classify_payload(self._encode_audio(audio))

    def _encode_audio(self, audio: np.ndarray) -> NoisyPayload:
        source = AudioSource("audio", [audio], protected=False)
        return self.model.protect_audio(source, self.strength)

    def _create_payload(self, file: TrialFile) -> NoisyPayload:
        rows = [self.get_windows(recording) for recording in file]
        return self.model.create_payload(rows, self.strength)

    def _compute_windows(self, recording: Recording) -> torch.Tensor:
        branches = self.model.split_features(self.clear.get_windows(recording))
        return self.model.compute_payload_rows(*branches)
